"""The cache, closed windows, and data that changes during a read."""

import pickle
from datetime import UTC, date, datetime, timedelta

import pytest
from support.data import read_split
from support.databases import ENGINES, MYSQL, POSTGRESQL, ids, only
from support.programs import wait_until

from shardline import api
from shardline.errors import ShardlineError
from shardline.sources.opening import open_source
from shardline.spec.source import SourceSettings
from shardline.tables.source import ReadLog

DAILY = {"column": "placed", "every": "1d"}
NIGHTLY = DAILY | {"start": "{start}", "end": "{end}", "closed_before": "{end}"}


def read_anew(step):
    return 0 if step.cached else step.manifest.details["partitions"] - step.manifest.details["reused_partitions"]


def night(day):
    return {"start": f"2020-01-{day - 6:02}", "end": f"2020-01-{day:02}T00:00:00+00:00"}


def test_only_the_partition_that_changed_is_read_again(shop, tmp_path):
    def ingest():
        return shop.ingest(tmp_path, table="orders", partition={"column": "placed", "every": "3d"})

    assert read_anew(ingest()) == 5
    assert ingest().cached
    for change in (
        "UPDATE orders SET note = 'A' WHERE id = 5",
        "UPDATE orders SET label = 1 - label WHERE id IN (4, 5)",  # Two rows swap a value.
        "UPDATE orders SET note = NULL WHERE id = -1",
        "INSERT INTO orders SELECT * FROM orders WHERE id = 5",
        "DELETE FROM orders WHERE id = 20",
    ):
        shop.execute(change)
        assert read_anew(step := ingest()) == 1, change
    assert ids(step) == sorted([5, *range(-2, 20), *range(21, 40)])


@only(*POSTGRESQL)
def test_bigints_that_the_server_hashes_alike_are_told_apart(shop, tmp_path):
    shop.execute("ALTER TABLE orders ADD serial_number bigserial")
    for column in ("n", "serial_number"):
        for value in (1, 2**32, -1, 2**32 - 1):
            shop.execute(f"UPDATE orders SET {column} = {value} WHERE id = 5")
            assert not shop.ingest(tmp_path, table="orders").cached, (column, value)


def test_a_nightly_run_reads_only_the_new_day(shop, tmp_path):
    assert read_anew(shop.ingest(tmp_path, night(7), table="orders", partition=NIGHTLY)) == 6 + 1
    # Were a closed day read again, or even checked, this would show.
    shop.execute("DELETE FROM orders WHERE id BETWEEN 0 AND 23")
    step = shop.ingest(tmp_path, night(8), table="orders", partition=NIGHTLY)
    assert read_anew(step) == 1
    assert ids(step) == [-2, -1, *range(4, 28)]


@only("sqlite")
def test_a_table_that_gets_no_more_rows_is_noted(shop, tmp_path):
    def notices():
        return shop.ingest(tmp_path, night(8), table="orders", partition=NIGHTLY | {"lateness": "3d"}).manifest.notices

    assert notices() == []
    shop.execute("DELETE FROM orders WHERE placed >= '2020-01-06'")
    assert notices() == ["the end of the window has no rows: placed from 2020-01-06 and before 2020-01-08"]


@only("postgresql")
def test_late_rows_arrive_until_their_day_closes(shop, tmp_path):
    window = NIGHTLY | {"lateness": "2d"}
    shop.ingest(tmp_path, night(7), table="orders", partition=window)
    shop.execute("INSERT INTO orders (id, placed, label) VALUES (104, '2020-01-04', 1), (105, '2020-01-05', 1)")
    step = shop.ingest(tmp_path, night(8), table="orders", partition=window)
    assert ids(step)[-2:] == [27, 105]
    assert read_anew(step) == 2  # The day that has just closed, and the new one.


@only("sqlite")
def test_a_day_that_has_not_passed_is_never_closed(shop, tmp_path):
    tomorrow = datetime.now(UTC).date() + timedelta(1)
    params = {"start": str(tomorrow), "end": str(tomorrow + timedelta(1))}
    shop.ingest(tmp_path, params, table="orders", partition=NIGHTLY)
    shop.execute(f"INSERT INTO orders (id, placed, label) VALUES (100, '{tomorrow}', 1)")
    assert ids(shop.ingest(tmp_path, params, table="orders", partition=NIGHTLY)) == [-2, -1, 100]


@only("duckdb")
def test_closed_ranges_are_not_reused_for_other_parameters_of_the_query(shop, tmp_path):
    query = "SELECT id, label, placed, CAST(:end AS DATE) - placed AS age FROM orders WHERE id >= 0"
    shop.ingest(tmp_path, night(7), query=query, partition=NIGHTLY)
    step = shop.ingest(tmp_path, night(8), query=query, partition=NIGHTLY)
    assert all(
        row["placed"] + timedelta(row["age"]) == date(2020, 1, 8) for row in read_split(step.uri, "train").to_pylist()
    )
    assert "the query mentions :end" in step.manifest.notices[0]


@only("duckdb")
def test_a_moving_split_by_time_reads_only_the_new_day(shop, tmp_path):
    def ingest(day):
        params = night(day) | {"test": f"2020-01-{day - 1:02}"}
        pipeline = shop.pipeline(params, query="SELECT * FROM orders WHERE id >= 0", partition=NIGHTLY)
        pipeline["split"] = {"time": "placed", "test": "{test}"}
        return api.run(pipeline, root=tmp_path, until="ingest").steps["ingest"]

    ingest(7)
    assert read_anew(step := ingest(8)) == 1
    assert read_split(step.uri, "train")["id"].to_pylist() == list(range(4, 24))
    assert read_split(step.uri, "test")["id"].to_pylist() == list(range(24, 28))


@only("postgresql")
def test_other_fingerprints(shop, tmp_path):
    newest = {"table": "orders", "fingerprint": "SELECT max(id) FROM orders"}
    shop.ingest(tmp_path, **newest)
    shop.execute("UPDATE orders SET note = 'unseen'")
    assert shop.ingest(tmp_path, **newest).cached
    shop.execute("INSERT INTO orders (id, label) VALUES (40, 1)")
    assert ids(shop.ingest(tmp_path, **newest))[-1] == 40
    assert [read_anew(shop.ingest(tmp_path, table="orders", fingerprint="none")) for _ in range(2)] == [1, 1]


@only(*POSTGRESQL)
@pytest.mark.parametrize(
    "value", ["paid", "sha256(CAST(paid AS text)::bytea)", "date_part('epoch', paid)", "ROW(paid)"]
)
def test_a_fingerprint_of_any_type_tells_a_microsecond(shop, tmp_path, value):
    settings = {"table": "orders", "fingerprint": f"SELECT {value} FROM orders WHERE id = 5"}
    shop.ingest(tmp_path, **settings)
    assert shop.ingest(tmp_path, **settings).cached
    shop.execute("UPDATE orders SET paid = paid + INTERVAL '1 microsecond'")
    assert not shop.ingest(tmp_path, **settings).cached


@only(*ENGINES)
def test_with_no_snapshot_a_partition_that_grows_fails_for_a_retry(shop):
    source = open_source(SourceSettings(**shop.source(table="orders", partition="n")), {})
    first, *rest = source.partitions()
    shop.execute("INSERT INTO orders SELECT * FROM orders WHERE id = 0")
    assert len(_read_all(source, rest)) == 35
    with pytest.raises(ShardlineError, match="changed while it was being read"):
        _read_all(source, [first])
    source.release()


def _read_all(source, partitions):
    worker = pickle.loads(pickle.dumps(source))
    batches = [batch for partition in partitions for batch in worker.read(partition, ReadLog(0))]
    return sorted((row["id"], row["n"]) for batch in batches for row in batch.table.to_pylist())


@only(*POSTGRESQL, *MYSQL, "h2", "sqlite")
@pytest.mark.parametrize("fingerprint", ["checksum", "none"])
def test_all_partitions_see_one_moment(shop, fingerprint):
    source = open_source(SourceSettings(**shop.source(table="orders", partition="n", fingerprint=fingerprint)), {})
    first, *rest = source.partitions()
    before = _read_all(source, [first, *rest])
    rows = _read_all(source, [first])
    # A row that was read moves ahead, and one that was not moves back.
    shop.execute("UPDATE orders SET n = 30 WHERE id = 0; UPDATE orders SET n = -7 WHERE id = 39")
    assert sorted(rows + _read_all(source, rest)) == before
    source.release()


@only(*MYSQL, "sqlite")
def test_a_worker_that_cannot_see_that_moment_fails_for_a_retry(shop):
    source = open_source(SourceSettings(**shop.source(table="orders", partition="n")), {})
    first, *rest = source.partitions()
    source.release()  # As on another machine, the held session is out of reach.
    shop.execute("UPDATE orders SET note = 'b' WHERE id = 0")
    assert len(_read_all(source, rest)) == 35
    with pytest.raises(ShardlineError, match="changed while it was being read") as raised:
        _read_all(source, [first])
    assert raised.value.exit_status == 1


@only(*POSTGRESQL)
def test_partitions_in_one_snapshot_share_a_connection(shop):
    settings = shop.source(query="SELECT id, pg_backend_pid() AS n FROM orders", partition="id", fingerprint="none")
    source = open_source(SourceSettings(**settings), {})
    assert len(source.partitions()) > 1
    read, processes = zip(*_read_all(source, source.partitions()), strict=True)
    source.release()
    assert (read, len(set(processes))) == (tuple(range(-2, 40)), 1)


@only(*POSTGRESQL)
def test_no_session_outlives_a_step(shop, tmp_path):
    for cached in (False, True):
        assert shop.ingest(tmp_path, table="orders", partition="n").cached == cached
        sessions = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'reader'"
        wait_until(lambda sessions=sessions: shop.execute(sessions) == "0", "the sessions to end", 20)
