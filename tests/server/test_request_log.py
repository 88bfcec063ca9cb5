"""The log of requests: what it holds, who can read it, and what happens when its store fails."""

import json
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import fsspec
import pyarrow.parquet as pq
import pytest
from support.our_server import logged, our_server, steady_requests
from support.programs import free_port, wait_until
from support.stores import minio, s3_bucket

import shardline
from shardline.errors import ShardlineError
from shardline.serving.log_writer import Entry, LogWriter
from shardline.serving.metrics import Metrics
from shardline.serving.settings import LogSettings

SPELLINGS = [
    {"age": 30, "customer_id": 17, "extra": {"a": 1}},
    {"age": "30", "customer_id": "c17", "extra": [1, "b"]},
    {"age": None, "customer_id": None, "extra": 10**30},
    {"age": 30.0, "joined": "2024-01-31", "plan": "gold"},
]


@pytest.fixture(scope="module")
def log(two_nights, rows, tmp_path_factory):
    """The folder of a log, after requests of every kind."""
    folder = tmp_path_factory.mktemp("logging")
    sample = json.loads((two_nights.models / "2/sample_request_v2.json").read_text())
    with our_server(folder, two_nights.models, "--log", "log", "--log-every", "50ms") as server:
        server.predict(rows, {"X-Request-Id": "batch"})
        for spelling in SPELLINGS:
            before = server.metric("logged_rows_total")
            server.predict([rows[0] | spelling], {"X-Request-Id": "spelled"})
            wait_until(lambda before=before: server.metric("logged_rows_total") > before, "a file")
        server.ask("/predict", {"rows": [rows[0] | {"age": "old"}]})
        server.ask("/v2/models/churn/infer", sample | {"id": "tensors"})
    return folder / "log"


def lines_of(log, request):
    return [line for line in logged(log) if line["served_request"] == request]


def test_a_line_has_the_row_as_sent_its_joined_values_and_its_prediction(log, rows, predicted):
    prices = {"basic": 5, "plus": 9, "pro": 20}
    lines = lines_of(log, "batch")
    assert len(logged(log)) == len(rows) + len(SPELLINGS) + 2
    for index, (line, row) in enumerate(zip(lines, rows, strict=True)):
        served = {"served_request": "batch", "served_row": index, "served_version": "2"}
        added = {"plans_price": prices.get(row["plan"]), "served_prediction": predicted["2"][index]}
        time = datetime.fromisoformat(line.pop("served_at"))
        assert line == row | served | added | {"served_derived.decade": None}
    assert (log / f"served_on={time.date()}").is_dir()


def test_the_log_is_a_source_that_gives_the_same_predictions_again(log, two_nights, tmp_path):
    keep = ["served_prediction.probabilities"]
    shardline.predict(two_nights.models, log, tmp_path / "again.parquet", keep=keep)
    again = pq.read_table(tmp_path / "again.parquet")
    assert len(again) == len(logged(log))
    assert again["probabilities"].to_pylist() == again[keep[0]].to_pylist()


def test_monitor_reads_the_log_whatever_one_client_has_sent(two_nights, rows, tmp_path):
    """Alone, `true` is a number. Among other clients' numbers in quotes, it is a bad row."""
    with our_server(tmp_path, two_nights.models, "--log", "log") as server:
        server.predict(rows)
        for spelling in [*SPELLINGS, {"age": True}]:
            server.predict([rows[0] | spelling])
    findings = shardline.monitor(two_nights.models, tmp_path / "log", report=None)
    assert (findings.rows, findings.dropped["rejected"]) == (len(rows) + len(SPELLINGS), 1)


def test_the_exports_tensors_are_logged_as_columns(log, rows):
    real, missing = lines_of(log, "tensors")
    assert {missing[name] for name in ("age", "visits per week", "plan", "joined", "served_derived.decade")} == {None}
    joined = f"{datetime.fromisoformat(real['joined']):%Y-%m-%d %H:%M:%S}"
    (row,) = [row for row in rows if row["joined"] == joined]
    assert (real["age"], real["plan"]) == (int(row["age"]), row["plan"])


def entry(time=None):
    return Entry(time or datetime.now(UTC), 1, b'{"a":1}\n')


def test_replicas_share_a_log_and_each_day_has_its_folder(tmp_path):
    before_midnight = datetime(2026, 1, 31, 23, 59, 59, tzinfo=UTC)
    writers = [LogWriter(LogSettings(str(tmp_path), 60, 1000), Metrics(shared=False)) for _ in range(2)]
    for writer in writers:
        writer.add(entry(before_midnight))
        writer.add(entry(before_midnight + timedelta(seconds=2)))
        writer.close()
    days = sorted(path.parent.name for path in tmp_path.glob("*/*"))
    assert days == ["served_on=2026-01-31"] * 2 + ["served_on=2026-02-01"] * 2


def test_a_log_of_a_later_release_is_not_written_to(tmp_path):
    (tmp_path / "_request_log.json").write_text('{"format_version": 2}')
    with pytest.raises(ShardlineError, match="format version 2"):
        LogWriter(LogSettings(str(tmp_path), 60, 1000), Metrics(shared=False))


def test_a_file_cannot_be_a_log(tmp_path):
    (tmp_path / "rows.csv").touch()
    with pytest.raises(ShardlineError, match="--log: cannot use .* choose another folder"):
        LogWriter(LogSettings(str(tmp_path / "rows.csv"), 60, 1000), Metrics(shared=False))


def test_rows_wait_while_the_log_cannot_be_written_and_those_that_do_not_fit_are_counted(two_nights, rows, tmp_path):
    log = tmp_path / "log"

    def block():
        log.rename(tmp_path / "away")
        log.touch()

    with our_server(tmp_path, two_nights.models, "--log", log, "--log-every", "50ms", "--log-buffer", "10kB") as server:
        block()
        for row in rows[:50]:
            server.predict([row])
        wait_until(lambda: server.metric("log_failures_total") > 2, "failures")
        dropped = server.metric("dropped_log_rows_total")
        assert 0 < dropped < 50

        log.unlink()
        (tmp_path / "away").rename(log)
        wait_until(lambda: server.metric("logged_rows_total") == 50 - dropped, "the rows that waited")
        assert len(logged(log)) == 50 - dropped

        block()
        server.predict(rows[:3])
        assert server.stop() == 1
    assert server.output.count("warning: the log's buffer is full") == 1
    assert f"{dropped:.0f} rows did not fit" in server.output
    assert server.output.endswith(f"error: 3 rows could not be written to the log at {log}\n")


@pytest.mark.slow
def test_an_object_store_that_goes_down_and_comes_back_costs_no_request_and_no_row(job, rows, tmp_path):
    port = free_port()
    with ExitStack() as stack:
        store, environment = stack.enter_context(minio(tmp_path, port))
        bucket = stack.enter_context(s3_bucket(environment | {"AWS_MAX_ATTEMPTS": "1"}))
        client = fsspec.filesystem("s3")
        client.put(str(job.models), f"{bucket}/churn", recursive=True)
        flags = ["--poll", "200ms", "--log", f"{bucket}/log", "--log-every", "200ms"]
        server = stack.enter_context(our_server(tmp_path, f"{bucket}/churn", *flags))

        with steady_requests(server, rows[:1], clients=1) as replies:
            store.kill()
            wait_until(lambda: server.metric("load_failures_total") and server.metric("log_failures_total"), "failures")
            stack.enter_context(minio(tmp_path, port))
            shardline.rollback(job.file, set={"publish.uri": bucket})
            wait_until(lambda: replies[-1].version == "3", "the rollback")
        assert server.stop() == 0
        client.get(f"{bucket}/log", str(tmp_path / "copy"), recursive=True)
    sent = sorted(reply.headers["X-Request-Id"] for reply in replies)
    assert sorted(line["served_request"] for line in logged(tmp_path / "copy")) == sent
