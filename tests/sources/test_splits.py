import datetime as dt
import decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.data import customers, read_splits, write_csv

import shardline
from shardline.tables import row_hash


@pytest.fixture
def split_of(tmp_path):
    def run(source, **settings):
        pipeline = {"name": "s", "source": str(source), "label": "churned"}
        ingest = shardline.run(pipeline, root=tmp_path / "root", until="ingest", set=settings).steps["ingest"]
        tables = read_splits(ingest.uri)
        assert ingest.rows == {split: len(table) for split, table in tables.items()}
        return {key: split for split, table in tables.items() for key in table["customer_id"].to_pylist()}

    return run


def test_the_hash_never_changes():
    row = pa.table({"n": [5, None], "x": [0.25, -1.5], "text": ["größer", ""], "day": [dt.date(2026, 1, 31), None]})
    assert row_hash.of_row(row).tolist() == [8895382183894412707, 6640230906418977446]
    assert row_hash.of_key([row["text"], row["n"]]).tolist() == [5796469502419027275, 9100961877298847922]
    assert row_hash.of_key([pa.array([[1, 2], [2, 1]])]).tolist() == [7130115271196253139, 15067566567931231790]


@pytest.mark.parametrize(
    "spellings",
    [
        [5, 5.0, "5", "5.0", "+5", "005", decimal.Decimal("5.00")],
        [0.25, "0.25", ".25", "2.5e-1"],
        [9007199254740993, "9007199254740993"],
        [True, "true", "TRUE"],
        [dt.date(2026, 1, 31), dt.datetime(2026, 1, 31), "2026-01-31", "2026-01-31T01:00:00+01:00"],
    ],
)
def test_a_value_hashes_alike_in_every_type(spellings):
    assert len({row_hash.of_key([pa.array([value])])[0] for value in spellings}) == 1


def test_neighbouring_keys_are_spread_evenly():
    hashes = row_hash.of_key([pa.array(np.arange(100_000) + 2**62)])
    assert np.abs(np.bincount((hashes >> 60).astype(int)) / 6250 - 1).max() < 0.05


def test_a_rows_split_depends_on_that_row_alone(split_of, tmp_path):
    table = customers(3000)
    expected = split_of(write_csv(table, tmp_path / "a.csv"))
    assert np.allclose(np.unique(list(expected.values()), return_counts=True)[1] / 3000, [0.1, 0.8, 0.1], atol=0.02)

    assert split_of(tmp_path / "a.csv", **{"source.partition_size": "20KB", "beam.workers": 3}) == expected
    assert (
        split_of(tmp_path / "a.csv", **{"source.derive.extra": "age + 1", "source.types.region": "string"}) == expected
    )
    pq.write_table(table.select(table.column_names[::-1]), tmp_path / "a.parquet")
    assert split_of(tmp_path / "a.parquet") == expected
    with open(tmp_path / "a.csv", "a") as file:
        file.write("new,33.5,1,pro,007,2026-01-01,no,low,1\n")  # Widens two columns.
    assert split_of(tmp_path / "a.csv").items() > expected.items()


def test_rows_with_one_key_stay_together(split_of, tmp_path):
    table = customers(1000)
    found = split_of(write_csv(table, tmp_path / "a.csv"), **{"split.key": "age"})
    pairs = {
        (age, found[key]) for age, key in zip(table["age"].to_pylist(), table["customer_id"].to_pylist(), strict=True)
    }
    assert len(pairs) == len(table["age"].unique())
    assert len({split for _, split in pairs}) == 3


def test_split_by_time(split_of, tmp_path):
    table = customers(500)
    split = {"time": "joined", "validation": "2024-09-01", "test": "{cut}"}
    found = split_of(write_csv(table, tmp_path / "a.csv"), split=split, params={"cut": "2024-11-01T00:00:00Z"})
    for row in table.to_pylist():
        passed = (row["joined"] >= dt.datetime(2024, 9, 1)) + (row["joined"] >= dt.datetime(2024, 11, 1))
        assert found[row["customer_id"]] == ["train", "validation", "test"][passed]


def test_split_by_column(split_of, tmp_path):
    (tmp_path / "a.csv").write_text(
        "customer_id,churned,part\na,yes,train\nb,no,Train\nc,no,val\nd,no,test\ne,no,tset\n"
    )
    with pytest.raises(shardline.InputError, match="line 6: column 'part' has 'tset'"):
        split_of(tmp_path / "a.csv", split={"column": "part"})
    found = split_of(tmp_path / "a.csv", split={"column": "part"}, **{"source.max_bad_rows": 1})
    assert found == {"a": "train", "b": "train", "c": "validation", "d": "test"}


def test_a_row_hashes_alike_in_a_short_table_and_in_a_long_one():
    """Short columns of one type are hashed together."""
    columns = {
        "n": [1, None, 3],
        "x": [0.5, 2.0, None],
        "text": ["a", None, "7"],
        "encoded": pa.array(["b", "b", None]).dictionary_encode(),
        "list": [[1], None, []],
        "struct": [{"a": 1, "b": 2}, None, {"a": None, "b": 3}],
    }
    short = pa.table(
        {f"{name}{n}": pa.array(values).take([n, 1, 2]) for name, values in columns.items() for n in (0, 2)}
    )
    long = pa.concat_tables([short] * 3000)
    assert row_hash.of_row(short).tolist() == row_hash.of_row(long)[:3].tolist()
