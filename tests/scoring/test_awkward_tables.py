"""However a join's table is written, `predict` gives the values that the join step did."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.data import read_splits

COUNTRIES = ["NA", "DE", "null", "FR"]
ROWS = pa.table(
    {
        "id": range(300),
        "country": COUNTRIES * 75,
        "shop": pa.array(list(range(6)) * 50, pa.int32()),
        "rate": [Decimal(row % 6) / 10 for row in range(300)],
        "at": pa.array(
            [dt.datetime(2026, 1, 2 + row % 20, row % 24) for row in range(300)], pa.timestamp("ms", "Europe/Paris")
        ),
        "y": np.random.default_rng(0).normal(size=300),
    }
)


def words(folder):
    (folder / "words.csv").write_text("country,number,word\nNA,1,NA\nDE,2,x\nnull,-9,y\nFR,4,\n")
    source = {"uri": str(folder / "words.csv"), "literal": ["country"], "null_values": ["-9"]}
    return {"source": source, "key": "country"}


def headless(folder):
    lines = [f"{shop};{shop},5;é{shop};0{shop + 1}/02/2026\n" for shop in range(6)]
    (folder / "headless.csv").write_text("".join(lines), encoding="cp1252")
    spelling = {"header": False, "day_first": True, "encoding": "cp1252", "decimal": ",", "delimiter": ";"}
    source = {"uri": str(folder / "headless.csv"), "columns": ["shop", "number", "text", "day"], **spelling}
    return {"source": source, "key": "shop"}


def typed(folder):
    columns = {
        "rate": [Decimal(row) / 10 for row in range(6)],
        "single": pa.array([0.1, 0.2, 0.3, None, 0.5, 0.6], pa.float32()),
        "list": [[1, 2]] * 6,
        "flag": [True, False] * 3,
        "byte": pa.array(range(6), pa.int8()),
        "word": ["NA", "", "null", "a", None, "b"],
        "length": [dt.timedelta(seconds=row) for row in range(6)],
        "price": [Decimal("1.25")] * 6,
    }
    pq.write_table(pa.table(columns), folder / "typed.parquet")
    return {"source": str(folder / "typed.parquet"), "key": "rate"}


def by_folder(folder):
    columns = {
        "shop": [row % 6 for row in range(50)],
        "day": [f"2026-01-{1 + row // 2:02d}" for row in range(50)],
        "sold": pa.array(range(50), pa.int16()),
        "word": ["NA", "a"] * 25,
    }
    pq.write_to_dataset(pa.table(columns), folder / "days", partition_cols=["day"])
    aggregates = {
        "sum": {"sum": "sold", "over": "9d"},
        "words": {"count": "word"},
        "last": {"last": "word"},
        "large": {"count": "*", "where": "sold // 2 > :least and word = 'NA'"},
        "latest": {"max": "day"},
        "since": {"since": "*"},
    }
    source = {"uri": str(folder / "days"), "where": "day < :end"}
    return {"source": source, "key": "shop", "time": "day", "at": "at", "delay": "1d", "aggregate": aggregates}


def rederived(folder):
    rows = [{"country": name.lower(), "nested": {"x": row}, "code": f"0{row}"} for row, name in enumerate(COUNTRIES)]
    (folder / "lower.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    derive = {"country": "upper(country)", "code": "code::INT * 2"}
    return {"source": {"uri": str(folder / "lower.jsonl"), "derive": derive}, "key": "country"}


def epochs(folder):
    lines = [f"{row % 6},{1_767_225_600 + row * 40_000},{row},\n" for row in range(50)]
    (folder / "epochs.csv").write_text("".join(["shop,time,level,blank\n", *lines]))
    source = {"uri": str(folder / "epochs.csv"), "derive": {"time": "to_timestamp(time)"}, "types": {"level": "float"}}
    return {"source": source, "key": "shop", "time": "time", "at": "at"}


@pytest.mark.slow
def test_the_joined_columns_are_those_of_training(train, predict, tmp_path):
    pq.write_table(ROWS, tmp_path / "rows.parquet")
    joins = {make.__name__: make(tmp_path) for make in (words, headless, typed, by_folder, rederived, epochs)}
    features = {"exclude": ["country", "shop", "rate", "at"]}
    run = train(tmp_path / "rows.parquet", joins=joins, features=features, params={"end": "2026-03-01", "least": 3})
    expected = pa.concat_tables(read_splits(run.steps["join"].uri).values()).sort_by("id")
    added = expected.drop_columns(ROWS.column_names)

    scored, done = predict(run.model, tmp_path / "rows.parquet", keep=added.column_names)
    del scored["value"]
    assert scored == added.to_pydict()
    assert done.warnings == []
