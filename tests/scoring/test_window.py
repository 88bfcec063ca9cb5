"""`predict` scores every row, unless it is told otherwise."""

import datetime as dt
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli, formats

DAYS = [dt.date(2026, 1, 1) + dt.timedelta(days=row % 60) for row in range(600)]
ROWS = pa.table({"day": DAYS, "x": [row % 7 for row in range(600)], "y": [row % 7 * 1.5 for row in range(600)]})
JANUARY = {"start": "2026-01-01", "end": "2026-02-01"}
WINDOW = "day >= :start and day < :end"


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    path = tmp_path_factory.mktemp("window") / "orders.csv"
    formats.csv(ROWS, path)
    return path


@pytest.fixture(scope="module")
def windowed(train, orders):
    return train(orders, {"where": WINDOW}, params=JANUARY, predict={"uri": str(orders)})


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("window") / "shop.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE orders (day DATE, x INTEGER, y REAL)")
        rows = [(str(row["day"]), row["x"], row["y"]) for row in ROWS.to_pylist()]
        connection.executemany("INSERT INTO orders VALUES (?, ?, ?)", rows)
    return path


def test_the_training_window_does_not_filter_a_batch(windowed, orders, predict):
    assert windowed.steps["ingest"].manifest.dropped["filtered"] == 290
    assert windowed.steps["predict"].rows == {"predictions": 600}
    _, done = predict(windowed.model, orders)
    assert (done.rows, done.dropped["filtered"]) == (600, 0)
    assert f"the `where` of training was not applied, since it is a window: {WINDOW}" in done.notices


def test_a_model_without_joins_says_nothing_of_them(windowed):
    assert '"joins"' not in Path(windowed.model, "model.json").read_text()


def test_parameters_or_a_where_narrow_a_batch(windowed, orders, predict):
    scored, done = predict(windowed.model, orders, keep=["day"], params={"start": "2026-02-10", "end": "2026-02-12"})
    assert set(scored["day"]) == {dt.date(2026, 2, 10), dt.date(2026, 2, 11)}
    assert not any("where" in warning for warning in done.warnings)
    _, done = predict(windowed.model, orders, set={"where": "x = 3"})
    assert (done.rows, done.warnings) == (86, [])


def test_a_parameter_that_is_left_at_its_training_value_is_a_warning(windowed, orders, predict):
    scored, done = predict(windowed.model, orders, params={"start": "2026-02-10"})
    assert scored == {"value": []}
    assert done.warnings == ["`where` was applied with end = 2026-02-01, as in training; `--param` gives others"]


@pytest.mark.slow
def test_a_where_with_no_parameter_still_applies_and_its_count_is_a_warning(train, orders, predict, tmp_path):
    model = train(orders, {"where": "x > 0"}).model
    done = cli.shardline("predict", model, orders, tmp_path / "out.csv")
    warning = "warning: the `where` of training left out 86 of 600 rows: x > 0; `--set where=null` scores them all"
    assert warning in done.stderr
    assert done.stderr.count("left out") == 1
    assert predict(model, orders, set={"where": None})[1].rows == 600

    pq.write_to_dataset(ROWS, tmp_path / "folders", ["x"])
    assert "left out 86 of 600 rows" in predict(model, tmp_path / "folders")[1].warnings[0]

    formats.csv(pa.table({"day": DAYS[:2], "x": [0, 0]}), tmp_path / "none.csv")
    scored, done = predict(model, tmp_path / "none.csv", keep=["x"])
    assert scored == {"x": [], "value": []}
    assert "left out 2 of 2 rows" in done.warnings[0]


def test_a_database_s_window_does_not_filter_a_batch(train, database, predict):
    partition = {"column": "day", "every": "30d", "start": "{start}", "end": "{end}"}
    run = train(f"sqlite:///{database}", {"table": "orders", "partition": partition}, params=JANUARY)
    assert sum(run.steps["ingest"].rows.values()) == 310
    assert predict(run.model, f"sqlite:///{database}")[1].rows == 600
    assert predict(run.model, f"sqlite:///{database}", params={"start": "2026-03-01"})[1].rows == 10
    _, done = predict(run.model, f"sqlite:///{database}", params={"start": "2027-01-01", "end": "2027-02-01"})
    assert done.rows == 0
    assert "orders has no rows" in done.warnings[0]


@pytest.mark.slow
def test_a_window_inside_a_query_is_a_warning(train, database, predict):
    run = train(f"sqlite:///{database}", {"query": f"SELECT * FROM orders WHERE {WINDOW}"}, params=JANUARY)
    _, done = predict(run.model, f"sqlite:///{database}")
    assert "the query of training was run with its start = 2026-01-01, end = 2026-02-01" in done.warnings[0]
    assert predict(run.model, f"sqlite:///{database}", set={"table": "orders"})[1].rows == 600
