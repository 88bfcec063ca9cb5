"""New versions, rollbacks, canaries and changed tables, under a running server."""

import json
import os
import shutil
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from support.data import customers
from support.our_server import our_server, steady_requests
from support.programs import wait_until

import shardline
from shardline.serving.choosing import Chooser
from shardline.serving.following import Follower
from shardline.serving.metrics import Metrics
from shardline.serving.settings import Canary, ModelSettings
from shardline.store.repository import Version

QUICKLY = ("--poll", "50ms", "--refresh", "100ms")


def wait_for_version(replies, version):
    wait_until(lambda: any(reply.version == version for reply in replies), f"version {version}", 60)


def add_version(job, number, copy_of, age=timedelta(0), change=None):
    """Put a copy of a version in the repository, whole at once as publish does."""
    staged = shutil.copytree(job.models / str(copy_of), job.folder / "staged")
    record = json.loads((staged / "version.json").read_text())
    record |= {"number": number, "created": (datetime.now(UTC) - age).isoformat()}
    for path in (staged / "version.json", job.models / f"_shardline/{number}.json"):
        path.write_text(json.dumps(record))
    if change:
        change(staged)
    staged.rename(job.models / str(number))


def rename_a_class(folder):
    """Damages a version so that it still loads."""
    model = folder / "model.onnx"
    model.write_bytes(model.read_bytes().replace(b"yes", b"yet"))


def test_publishing_and_rolling_back_drop_no_request(job, rows, predicted):
    with our_server(job.folder, job.models, *QUICKLY) as server, steady_requests(server, rows[:3]) as replies:
        wait_for_version(replies, "2")
        job.run(customers(2000, seed=3))
        wait_for_version(replies, "3")
        shardline.rollback(job.file, to=1)
        wait_for_version(replies, "4")
        assert [server.metric("version_share", version=version) for version in "234"] == [0, 0, 1]

    answers = {(reply.version, reply.body) for reply in replies}
    by_version = {version: json.loads(body)["predictions"] for version, body in answers}
    assert len(answers) == 3
    assert (by_version["2"], by_version["4"]) == (predicted["2"][:3], predicted["1"][:3])
    assert by_version["3"] not in (by_version["2"], by_version["4"])
    assert "note: now serving version 4" in server.output


def test_a_damaged_version_or_a_lost_repository_leaves_the_old_version_serving(job, rows):
    def wait_for_failures():
        before = server.metric("load_failures_total", of="version")
        wait_until(lambda: server.metric("load_failures_total", of="version") > before + 2, "failures", 60)

    with our_server(job.folder, job.models, *QUICKLY) as server, steady_requests(server, rows[:1]) as replies:
        add_version(job, 3, copy_of=1, change=rename_a_class)
        wait_for_failures()
        job.models.rename(job.folder / "away")
        wait_for_failures()
        assert {reply.version for reply in replies} == {"2"}

        shutil.copy(job.folder / "away/1/model.onnx", job.folder / "away/3")
        (job.folder / "away").rename(job.models)
        wait_for_version(replies, "3")
    assert server.output.count("warning: cannot change to version 3, so serving version 2") == 1
    assert "3/model.onnx is damaged" in server.output
    assert server.output.count("warning: cannot look for a new version") == 1


def test_a_server_that_starts_on_a_damaged_version_serves_an_earlier_one_until_it_is_mended(job, rows, predicted):
    rename_a_class(job.models / "2")
    with our_server(job.folder, job.models, *QUICKLY) as server:
        assert server.predict(rows[:1]).json["predictions"] == predicted["1"][:1]
        shutil.copy(Version.open(str(job.models / "2")).artifacts["export"].uri + "/model.onnx", job.models / "2")
        wait_until(lambda: server.predict(rows[:1]).version == "2", "version 2", 60)
    assert server.output.count("warning: cannot change to version 2, so serving version 1") == 1


def served_at_start(uri):
    follower = Follower(ModelSettings(str(uri), {}, {}, poll=5, refresh=300), None, Metrics(shared=False))
    return [served.version for served in follower.served]


def test_no_withdrawn_model_stands_in_at_the_start_and_nothing_for_a_named_version(job):
    shardline.rollback(job.file)
    rename_a_class(job.models / "3")
    assert served_at_start(job.models) == ["1"]
    with pytest.raises(shardline.InputError, match=r"3/model\.onnx is damaged"):
        served_at_start(job.models / "3")

    rename_a_class(job.models / "1")
    with pytest.raises(shardline.InputError, match=r"3/model\.onnx is damaged"):
        served_at_start(job.models)


def test_a_changed_table_is_read_again_and_a_lost_one_is_kept(job, rows):
    def is_matched():
        before = server.metric("unmatched_rows_total")
        server.predict([rows[0] | {"plan": "gold"}])
        return server.metric("unmatched_rows_total") == before

    with our_server(job.folder, job.models, *QUICKLY, "--set", "joins.plans.source.uri=plans.csv") as server:
        assert not is_matched()
        (job.folder / "new.csv").write_text("plan,price\ngold,50\nbasic,5\n")
        os.replace(job.folder / "new.csv", job.folder / "plans.csv")
        wait_until(is_matched, "the new table", 60)

        (job.folder / "plans.csv").unlink()
        wait_until(lambda: server.metric("load_failures_total", of="tables") > 2, "failures", 60)
        assert is_matched()

    # A table that is replaced in the middle of a read gives a warning too.
    since_the_new_table = server.output.rpartition("has read the table of plans again")[2]
    [warning] = [line for line in since_the_new_table.splitlines() if "warning: " in line]
    assert "cannot read the joins' tables again" in warning
    assert ". The model fills in columns from this table." in warning


def test_a_canary_gets_its_share_until_it_is_rolled_back(job, rows, predicted):
    with our_server(job.folder, job.models, *QUICKLY, "--canary", 0.25) as server:
        replies = [server.predict(rows[:1]) for _ in range(300)]
        assert 35 < Counter(reply.version for reply in replies)["2"] < 120  # Over five standard deviations.
        assert all(reply.json["predictions"] == predicted[reply.version][:1] for reply in replies)

        keys = [{"Shardline-Routing-Key": f"user-{number}"} for number in range(40)]
        versions = [server.predict(rows[:1], key).version for key in keys]
        assert set(versions) == {"1", "2"}
        assert [server.predict(rows[:1], key).version for key in keys] == versions

        sample = (job.models / "1/sample_request_v2.json").read_bytes()
        for version in "121212":
            assert server.ask(f"/v2/models/churn/versions/{version}/infer", sample).json["model_version"] == version

        shardline.rollback(job.file)
        wait_until(lambda: server.metric("version_share", version="3") == 1, "the rollback", 60)
        assert {server.predict(rows[:1], key).version for key in keys} == {"3"}


@pytest.mark.parametrize(
    ("hours", "stable", "shares"),
    [
        (None, None, {"5": 0.25, "4": 0.75}),
        (0.5, None, {"5": 1}),
        (1.5, None, {"5": 0.25, "4": 0.75}),
        (2.5, None, {"5": 0.25, "3": 0.75}),
        (None, 2, {"5": 0.25, "2": 0.75}),
        (0.5, 2, {"5": 1}),
        (None, 5, {"5": 1}),
    ],
)
def test_the_stable_version_is_the_last_whose_trial_is_over(job, hours, stable, shares):
    for number, age in ((3, 24), (4, 2), (5, 1)):
        add_version(job, number, copy_of=1, age=timedelta(hours=age))
    choices = Chooser(str(job.models), Canary(0.25, hours and hours * 3600, stable)).choose()
    assert {choice.version: choice.share for choice in choices} == shares


def test_a_withdrawn_model_is_never_the_stable_one(job):
    shardline.rollback(job.file)
    add_version(job, 4, copy_of=1)
    choices = Chooser(str(job.models), Canary(0.25, 3600, None)).choose()
    assert [choice.version for choice in choices] == ["4", "3"]


def test_the_series_of_old_versions_are_not_kept_for_ever():
    metrics = Metrics(shared=False)
    for night in range(1, 11):
        metrics.show_versions({str(night): 1})
    versions = {sample.labels.get("version") for family in metrics.collect() for sample in family.samples}
    assert versions == {None, "7", "8", "9", "10"}
