"""Every format that is both written and read gives back what it was given, and other libraries agree."""

import datetime as dt
import decimal
import json

import fastavro
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from support.formats import example, read
from support.stores import bucket, gcs, gcs_server, minio_server, s3  # noqa: F401

import shardline
from shardline import InputError
from shardline.formats.base import writers
from shardline.formats.rows import Rows
from shardline.formats.type_narrowing import with_lists
from shardline.store import files

# Each format once, but CSV with both of its delimiters.
EXTENSIONS = [name for name in writers() if name not in ("feather", "hdf5", "ndjson", "tfrecords")]
ARRAYS, TEXT = ("npz", "h5", "nc"), ("csv", "tsv")
TENSOR = pa.fixed_shape_tensor(pa.float32(), [2, 3])
SINGLES = st.floats(allow_nan=False, allow_infinity=False, width=32)
WORDS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8)
TIMES = st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1))
NAMES = st.text('abA1 _./%-é",', min_size=1, max_size=5).filter(lambda name: name == name.strip())
DECLARED = {
    pa.int64(): "int",
    pa.float64(): "float",
    pa.bool_(): "bool",
    pa.string(): "string",
    pa.date32(): "date",
    pa.timestamp("us"): "timestamp",
    pa.timestamp("us", "UTC"): "timestamptz",
}


def kinds(extension):
    """What the format is documented to hold."""
    limit = 2**53 if extension == "npz" else 2**63
    doubles = st.floats(allow_nan=False, allow_infinity=extension != "jsonl")
    found = {
        pa.int64(): st.integers(-limit, limit - 1),
        pa.float64(): SINGLES if extension == "tfrecord" else doubles,
        pa.bool_(): st.booleans(),
        pa.string(): WORDS,
        pa.date32(): st.dates(),
        pa.timestamp("us"): TIMES,
    }
    if extension != "npz":
        found[pa.timestamp("us", "UTC")] = TIMES
    if extension not in (*ARRAYS, *TEXT):
        found[pa.list_(pa.int64())] = st.lists(st.integers(-limit, limit - 1), min_size=2, max_size=4)
        found[pa.list_(pa.string())] = st.lists(WORDS, min_size=2, max_size=3)
    return found


@st.composite
def tables(draw, extension):
    count, choices = draw(st.integers(1, 6)), kinds(extension)
    columns = {"id": pa.array(range(count))}
    for name in draw(st.lists(NAMES, min_size=1, max_size=4, unique=True)):
        kind = draw(st.sampled_from(list(choices)))
        others = draw(st.lists(st.none() | choices[kind], min_size=count - 1, max_size=count - 1))
        columns[name] = pa.array(draw(st.permutations([draw(choices[kind]), *others])), kind)
    return pa.table(columns)


def write(table, path):
    rows = Rows(
        table.schema, len(table), lambda names: [table[:2].select(names), table[2:].select(names)], path.suffix[1:]
    )
    with files.open_to_write(str(path)) as sink:
        writers()[rows.extension]().write(sink, rows)
    return path


@pytest.mark.parametrize("extension", EXTENSIONS)
@settings(max_examples=15)
@given(data=st.data())
def test_a_table_survives(tmp_path_factory, extension, data):
    table, options = data.draw(tables(extension)), {}
    if extension in (*TEXT, "jsonl", "tfrecord"):  # These lack some types, which a pipeline file gives back.
        options["types"] = {field.name: DECLARED[field.type] for field in table.schema if field.type in DECLARED}
        options["literal"] = [field.name for field in table.schema if field.type == pa.string()]
    found = read(write(table, tmp_path_factory.mktemp("trip") / f"t.{extension}"), **options)
    assert found.to_pydict() == table.to_pydict()
    if extension != "tfrecord":
        assert found.column_names == table.column_names
    if extension not in ("npz", "orc"):
        assert [found.schema.field(name) for name in table.column_names] == list(table.schema)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_tensor_survives(tmp_path, extension):
    values = np.arange(24, dtype=np.float32).reshape(4, 2, 3) / 4
    table = pa.table({"id": range(4), "grid": pa.array(values.reshape(4, 6).tolist(), TENSOR)})
    found = read(write(table, tmp_path / f"t.{extension}"))
    cells = with_lists(found)["grid"].to_pylist()
    cells = list(map(json.loads, cells)) if extension in TEXT else cells
    assert cells == (values.reshape(4, 6) if extension == "tfrecord" else values).tolist()
    assert (found["grid"].type == TENSOR) == (extension in (*ARRAYS, "parquet", "arrow"))


@pytest.mark.parametrize("extension", [one for one in EXTENSIONS if one not in ("jsonl", "tfrecord")])
def test_a_table_with_no_rows_keeps_its_columns(tmp_path, extension):
    table = pa.schema({"a": pa.int64(), "b": pa.string()}).empty_table()
    assert read(write(table, tmp_path / f"t.{extension}")).to_pydict() == {"a": [], "b": []}


MIXED = pa.table(
    {
        "n": [1, None, -(2**40)],
        "a/b": [0.5, None, 2.0],
        "text": ["é", None, "two\nlines"],
        "when": pa.array([dt.datetime(2026, 1, 1, 8), None, dt.datetime(1900, 1, 1)], pa.timestamp("us")),
        "ok": [True, False, True],
        "grid": pa.array([[1.0] * 6] * 3, TENSOR),
    }
)


def test_other_libraries_read_what_is_written(tmp_path):
    import tensorflow as tf

    with xarray.open_dataset(write(MIXED, tmp_path / "t.nc"), engine="netcdf4") as found:
        assert found["grid"].dims == ("row", "grid_1", "grid_2")
        np.testing.assert_array_equal(found["n"], [1, np.nan, -(2**40)])
        np.testing.assert_array_equal(found["when"], MIXED["when"].to_numpy())
        assert (found["ok"].values.tolist(), found["text"].values.tolist()) == ([1, 0, 1], ["é", "", "two\nlines"])
    with h5py.File(write(MIXED, tmp_path / "t.h5")) as found:
        assert (found["ok"].dtype, found["grid"].shape, found["a%2Fb"][2]) == (bool, (3, 2, 3), 2)
    with np.load(write(MIXED, tmp_path / "t.npz")) as found:
        np.testing.assert_array_equal(found["when"], MIXED["when"].to_numpy())
    with open(write(MIXED, tmp_path / "t.avro"), "rb") as file:
        assert [(row["when"], row["a_b"]) for row in fastavro.reader(file)][2] == (dt.datetime(1900, 1, 1), 2)
    records = tf.data.TFRecordDataset(write(MIXED, tmp_path / "t.tfrecord")).as_numpy_iterator()
    _, missing, last = map(tf.train.Example.FromString, records)
    assert missing == example({"ok": 0, "grid": [1.0] * 6})
    when = "1900-01-01 00:00:00.000000"
    assert last == example({"n": -(2**40), "a/b": 2.0, "text": "two\nlines", "when": when, "ok": 1, "grid": [1.0] * 6})


@pytest.mark.parametrize(
    ("extension", "column", "message"),
    [
        ("npz", [2**60 + 1, None], "integers beyond 2\\^53"),
        ("nc", [[1], [1, 2]], "lists of different lengths"),
        ("h5", ["a\0b"], "NUL"),
        ("tfrecord", [[1, None]], "missing value within a list"),
        ("tfrecord", [1e300], "too large for float32"),
        ("jsonl", [[np.inf]], "infinity"),
        ("orc", [dt.datetime(9999, 1, 1)], "out of bounds"),
        ("avro", pa.array([2**63], pa.uint64()), "uint64"),
        ("csv", [b"\xff"], "binary"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_leaves_no_file(tmp_path, extension, column, message):
    with pytest.raises(InputError, match=f"cannot hold column 'x'.*{message}"):
        write(pa.table({"x": column}), tmp_path / f"t.{extension}")
    assert list(tmp_path.iterdir()) == []


def test_what_a_format_changes_is_told(tmp_path):
    pq.write_table(pa.table({"x": [0.1], "y": [0.5], "cost": [decimal.Decimal("1.25")]}), tmp_path / "t")
    assert shardline.convert(tmp_path / "t", tmp_path / "t.tfrecord").notices == [
        "'x': rounded to float32, the only float that tf.Example has"
    ]
    assert "'cost': written as float64" in shardline.convert(tmp_path / "t", tmp_path / "t.nc").notices[0]


@pytest.mark.slow
def test_every_format_goes_to_an_object_store_and_back(bucket, tmp_path):  # noqa: F811
    pq.write_table(table := pa.table({"n": [1, 2], "text": ["a", "b"]}), tmp_path / "t")
    for extension in EXTENSIONS:
        shardline.convert(tmp_path / "t", f"{bucket}/t.{extension}")
        assert read(f"{bucket}/t.{extension}").to_pydict() == table.to_pydict()
