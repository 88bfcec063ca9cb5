"""The join step's artifact, what it counts, and what a later night reuses."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.data import read_splits
from support.joins import added_columns, checked_join, join_pipeline, run_join

import shardline
from shardline.errors import ShardlineError
from shardline.joins import cells
from shardline.joins.cells import Cells
from shardline.store import files
from shardline.store.details import JoinDetails

START = datetime(2026, 1, 1, tzinfo=UTC)
HOUR = 3600 * 10**6
TIMED = {"key": "k", "time": "t", "at": "t"}


def events(rows, seed, first_hour=0, hours=24, hot_share=0.0):
    random = np.random.default_rng(seed)
    times = int(START.timestamp()) * 10**6 + random.integers(first_hour * HOUR, (first_hour + hours) * HOUR, rows)
    keys = np.where(random.random(rows) < hot_share, -1, random.integers(0, 50, rows))
    return pa.table({"k": keys, "t": pa.array(times, pa.timestamp("us", "UTC")), "v": random.normal(size=rows)})


def write_day(folder, day, seed=0):
    folder.mkdir(exist_ok=True)
    table = events(200, 100 * seed + day, first_hour=24 * day)
    pq.write_table(table.append_column("y", [np.arange(200) % 2]), folder / f"{day:02d}.parquet")


def night(folder, number, root="root"):
    """Eight days of a table that is joined to itself."""
    history = {"source": str(folder / "days"), **TIMED, "aggregate": {"mean": {"mean": "v", "over": "2d"}}}
    pipeline = {
        "name": "shop",
        "params": {"start": f"2026-01-{number + 3:02d}", "end": f"2026-01-{number + 11:02d}"},
        "source": {"uri": str(folder / "days"), "where": "t >= :start and t < :end"},
        "label": "y",
        "split": {"time": "t", "validation": "{end} - 2d", "test": "{end} - 1d"},
        "joins": {"j": history},
    }
    return shardline.run(pipeline, root=folder / root, until="join").steps["join"]


def checksums(result):
    return {file.path: file.xxh128 for file in result.manifest.files}


def test_a_night_joins_only_the_days_that_are_new_or_can_see_a_change(tmp_path):
    for day in range(10):
        write_day(tmp_path / "days", day)
    assert night(tmp_path, 0).manifest.details["reused_partitions"] == 0
    assert night(tmp_path, 0).cached

    write_day(tmp_path / "days", 10)
    assert night(tmp_path, 1).manifest.summary.endswith("7 of 8 partitions reused")

    write_day(tmp_path / "days", 11)
    write_day(tmp_path / "days", 5, seed=1)  # It is seen by itself and by the two days after it.
    third = night(tmp_path, 2)
    assert third.manifest.details["reused_partitions"] == 4
    from_scratch = night(tmp_path, 2, root="other")
    assert checksums(third) == checksums(from_scratch)
    assert third.manifest.details["joins"]["j"]["splits"] == from_scratch.manifest.details["joins"]["j"]["splits"]


def test_every_row_stays_in_its_split_and_its_place(tmp_path):
    ours = pa.concat_tables([events(300, seed=1)] * 2)
    pipeline = join_pipeline(tmp_path, ours, events(100, seed=2), TIMED, files=3) | {"split": {"key": "k"}}
    steps = shardline.run(pipeline, until="join").steps
    assert steps["join"].rows == steps["ingest"].rows
    joined = read_splits(steps["join"].uri)
    for split, table in read_splits(steps["ingest"].uri).items():
        assert len(table)
        assert joined[split].drop_columns(["j_t", "j_v"]) == table


def test_matches_and_their_ages_are_counted(tmp_path):
    ours = {"k": [1, 1, 1, 1, 2, None], "t": [START + timedelta(hours=hour) for hour in (1, 2, 3, 9, 1, 1)]}
    result = run_join(tmp_path, ours, {"k": [1], "t": [START], "v": [1]}, files=2, **TIMED, max_age="5h")
    matches = result.manifest.details_as(JoinDetails).joins["j"].whole
    assert (matches.rows, matches.matched, matches.without_key) == (6, 3, 1)
    assert (matches.ages.min, matches.ages.median, matches.ages.max) == (3600, 7200, 10800)
    assert result.manifest.summary == "2 columns added; matched j 50.0%"


def test_a_condition_takes_parameters_and_a_new_value_redoes_the_join(tmp_path):
    theirs = {"k": [1, 1, 1], "t": [START] * 3, "v": [1, 2, 3]}
    join = TIMED | {"aggregate": {"large": {"count": "*", "where": "V > :least"}}}
    pipeline = join_pipeline(tmp_path, {"k": [1, 2], "t": [START + timedelta(1)] * 2}, theirs, join)
    for least, expected in [(1, 2), (2, 1)]:
        result = shardline.run(pipeline | {"params": {"least": least}}, until="join").steps["join"]
        assert added_columns(result) == {"large": [expected, 0]}


def test_the_label_may_come_from_a_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
        database.execute("CREATE TABLE returns (k INTEGER, returned INTEGER)")
        database.executemany("INSERT INTO returns VALUES (?, ?)", [(key, key % 2) for key in range(40)])
    join = {"source": {"uri": f"sqlite:///{tmp_path}/shop.db", "table": "returns"}, "key": "k"}
    ours = events(300, seed=1)
    run = shardline.run(join_pipeline(tmp_path, ours, {"k": [1]}, join) | {"label": "j_returned"}, until="transform")
    assert run.steps["transform"].manifest.dropped == {"unlabelled": (ours["k"].to_numpy() >= 40).sum()}


@pytest.mark.parametrize("aggregate", [{}, {"v": {"mean": "v", "over": "1h"}}], ids=["as-of", "window"])
def test_a_hot_key_is_cut_into_cells_and_gives_what_duckdb_does(tmp_path, monkeypatch, aggregate):
    monkeypatch.setattr(cells, "MOST_ROWS", 4000)
    ours = events(6000, seed=1, hot_share=0.5)
    theirs = events(6000, seed=2, hot_share=0.5)
    actual = added_columns(run_join(tmp_path, ours, theirs, files=3, **TIMED, aggregate=aggregate))["v"]

    database = duckdb.connect()
    database.register("ours", ours.append_column("id", [np.arange(len(ours))]))
    database.register("theirs", theirs)
    visible = "ours.k = theirs.k AND theirs.t < ours.t"
    if aggregate:
        rows = f"LEFT JOIN theirs ON {visible} AND epoch_us(theirs.t) >= epoch_us(ours.t) - {HOUR}"
    else:
        rows = f"ASOF LEFT JOIN theirs ON {visible}"
    expected = database.sql(f"SELECT avg(theirs.v) FROM ours {rows} GROUP BY id ORDER BY id").fetchall()
    np.testing.assert_allclose(np.array(actual, float), np.array(expected, float)[:, 0], atol=1e-12)


@pytest.mark.parametrize("settings", [TIMED, TIMED | {"aggregate": {"n": {"count": "*", "over": "30m"}}}])
def test_no_cell_is_overfilled_by_a_key_with_a_third_of_all_rows(settings):
    table = events(150_000, seed=1, hot_share=1 / 3)
    join = checked_join(table, table, settings)
    ours = join.prepare_ours(table)
    theirs = join.prepare_theirs(table)
    share = cells.sampled_share(20_000)
    layout = Cells.plan(join, [cells.draw(join, ours, share, 0)], [cells.draw(join, theirs, share, 1)], 20_000)

    sizes = np.zeros(layout.count, int)
    for cell, rows in [*layout.divide(ours, are_ours=True), *layout.divide(theirs, are_ours=False)]:
        sizes[cell] += len(rows)
    assert sizes[layout.hashed :].max() < 25_000  # The key has 100,000.
    assert sizes.max() < 50_000  # The other keys have 4,000 each, and fall into cells by chance.
    assert sizes.sum() < 1.03 * 300_000


def test_ties_of_a_hot_key_do_not_overfill_a_cell():
    table = pa.table({"k": [1] * 5000, "t": [START] * 5000, "v": range(5000)})
    join = checked_join(table, table, TIMED)
    theirs = join.prepare_theirs(table)
    layout = Cells.plan(join, [], [cells.draw(join, theirs, cells.sampled_share(1000), 0)], 1000)
    assert {tuple(rows["value v"].to_pylist()) for _, rows in layout.divide(theirs, are_ours=False)} == {(4999,)}


def test_parts_that_a_join_makes_wide_are_cut(tmp_path, any_route, monkeypatch):
    monkeypatch.setattr(cells, "MOST_VALUES", 1000)
    embeddings = pa.FixedSizeListArray.from_arrays(np.arange(300.0), 100)
    result = run_join(tmp_path, {"k": np.arange(30) % 3}, {"k": range(3), "e": embeddings}, key="k")
    assert max(file.rows for file in result.manifest.files) == 9
    assert added_columns(result)["e"] == embeddings.to_pylist() * 10


def test_columns_and_types_that_show_late_in_their_table_are_joined(tmp_path):
    early = '{"k": 0, "t": "2025-12-31T01:00:00Z", "v": null}\n' * 30_000
    (tmp_path / "theirs.jsonl").write_text(early + '{"k": 1, "t": "2025-12-31T01:00:00Z", "v": 7, "late": "x"}\n')
    ours = {"k": [0, 1], "t": [START] * 2}
    join = TIMED | {"source": str(tmp_path / "theirs.jsonl")}
    assert added_columns(run_join(tmp_path, ours, {"k": [0]}, **join))["late"] == [None, "x"]
    counted = run_join(tmp_path, ours, {"k": [0]}, **join, aggregate={"large": {"count": "*", "where": "v > 1"}})
    assert added_columns(counted) == {"large": [0, 1]}


def test_a_retry_joins_only_the_parts_that_were_not_written(tmp_path, any_route):
    pipeline = join_pipeline(tmp_path, events(30, seed=1), events(60, seed=2), TIMED, files=3)
    open_to_write = files.open_to_write

    def failing_on_the_last_part(uri):
        if "/join/" in uri and uri.endswith("train/part-00002-of-00003.parquet"):
            raise ShardlineError("the store is down")
        return open_to_write(uri)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "open_to_write", failing_on_the_last_part)
        with pytest.raises(ShardlineError, match="the store is down"):
            shardline.run(pipeline, until="join")
    retried = shardline.run(pipeline, until="join").steps["join"]
    assert retried.manifest.details["reused_partitions"] == 2
    assert checksums(retried) == checksums(shardline.run(pipeline, root=tmp_path / "other", until="join").steps["join"])
