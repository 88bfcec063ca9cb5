"""What awkward frames become, as pyarrow reads it from the file that `convert` writes."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import shardline

NOON = datetime.datetime(2026, 1, 1, 12, tzinfo=datetime.UTC)


def objects(*cells):
    return pd.Series(list(cells), dtype=object)


@pytest.fixture
def converted(tmp_path):
    def convert(frame, **settings):
        return pq.read_table(shardline.convert(frame, tmp_path / "rows.parquet", set=settings).uri).to_pydict()

    return convert


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_columns_of_pandas(converted):
    cases = {
        "category": (pd.Categorical(["b", None], ["z", "b"]), ["b", None]),
        "bins": (pd.cut([1, np.nan], [0, 2]), ["(0, 2]", None]),
        "nullable": (pd.array([2**60 + 1, None], "Int64"), [2**60 + 1, None]),
        "nan": ([np.nan, 1.5], [None, 1.5]),
        "flags": (objects(True, np.nan), [True, None]),
        "words": (objects("NA", pd.NA), ["NA", None]),
        "numbers": (objects(1, 2.5), [1.0, 2.5]),
        "zoned": (pd.to_datetime(["2026-01-01 21:00", None]).tz_localize("Asia/Tokyo"), [NOON, None]),
        "month": (pd.PeriodIndex(["2026-03", None], freq="M"), [datetime.datetime(2026, 3, 1), None]),
        "money": (objects(Decimal("1.25"), Decimal("NaN")), [Decimal("1.25"), None]),
        "lists": (objects([1, 2], np.nan), [[1, 2], None]),
        "sets": (objects(set("cab"), set()), [["a", "b", "c"], []]),
        "arrays": (objects(np.ones(1, "f4"), np.zeros(2)), [[1.0], [0.0, 0.0]]),
        "tensors": (objects(None, np.arange(4).reshape(2, 2).T), [[None] * 4, [0, 2, 1, 3]]),
        "sparse": (pd.arrays.SparseArray([0, 3]), [0, 3]),
        "big-endian": (np.array([1, 2], ">i4"), [1, 2]),
    }
    frame = pd.DataFrame({name: given for name, (given, _) in cases.items()})
    assert converted(frame) == {name: expected for name, (_, expected) in cases.items()}


def test_mixed_objects_become_text_that_can_be_typed(converted):
    day = datetime.date(2026, 1, 1)
    frame = pd.DataFrame({"a": objects(1, "?", None), "b": objects(True, 1.5, 2), "c": objects(day, NOON, None)})
    with pytest.warns(UserWarning, match="'a', 'b', 'c' fit no single column type") as caught:
        rows = converted(frame, types={"a": "int"}, null_values=["?"])
    assert rows == {"a": [1, None, None], "b": ["True", "1.5", "2"], "c": [str(day), str(NOON), None]}
    assert __file__ in [warning.filename for warning in caught]


def test_indexes_and_names(converted):
    index = pd.MultiIndex.from_tuples([("x", 7, 1)], names=["shop", None, 0])
    frame = pd.DataFrame([[1, 2, 3, 4]], index, pd.Index([0, ("price", "mean"), "a", "a"], tupleize_cols=False))
    with pytest.warns(UserWarning, match="read as 'a_2'"):
        assert converted(frame) == {"shop": ["x"], "0": [1], "price_mean": [2], "a": [3], "a_2": [4]}


def test_the_columns_of_polars_and_arrow(converted):
    lazy = pl.LazyFrame({"enum": ["a", None], "tags": [["x"], None]}, {"enum": pl.Enum(["b", "a"]), "tags": None})
    assert converted(lazy) == {"enum": ["a", None], "tags": [["x"], None]}
    table = pa.table({"view": pa.array(["a", None], pa.string_view()), "runs": pc.run_end_encode(pa.array([1, 1]))})
    assert converted(table.to_reader(max_chunksize=1)) == {"view": ["a", None], "runs": [1, 1]}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.Series([1]), "this Series is one column"),
        (pl.Series([1]), "this Series is one column"),
        (pd.DataFrame(), "the frame has no columns"),
        (np.ones((2, 2)), "found a value of type ndarray"),
        (pl.DataFrame({"a": [object()]}), "column 'a' of the frame is Object"),
        (pl.DataFrame({"a": [1]}, {"a": pl.Int128}), "column 'a' of the frame is Int128"),
        (pd.DataFrame({"a": [{}]}), "column 'a' of the frame is struct<>"),
    ],
)
def test_what_is_no_source(converted, source, message):
    with pytest.raises(shardline.InputError, match=message):
        converted(source)


def test_an_arrow_table_loads_no_other_frame_library(tmp_path):
    """pyarrow imports pandas where it finds it, so this process has none."""
    program = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "polars"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import pyarrow, shardline
print(shardline.load({"name": "a", "source": pyarrow.table({"y": [1]}), "label": "y"}).source.uri)
"""
    uri = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert pq.read_table(uri.strip()).to_pydict() == {"y": [1]}
