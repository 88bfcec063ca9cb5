import datetime as dt
import decimal
import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import shardline
from shardline import InputError

TABLE = pa.table(
    {
        "n": pa.array([1, 2, None], pa.int32()),
        "x": [0.5, None, -1e300],
        "text": ["NA", "", None],
        "money": [decimal.Decimal("12345678901234567890.12"), None, decimal.Decimal("0.01")],
        "when": pa.array([dt.datetime(2026, 1, 1, 8), None, dt.datetime(1500, 1, 1)], pa.timestamp("us")),
        "tags": [["a", "b"], [], None],
        "point": [{"x": 1}, None, {"x": None}],
    }
)


def test_types_and_values_survive(convert, tmp_path):
    pq.write_table(TABLE, tmp_path / "t.parquet")
    assert convert(tmp_path / "t.parquet").to_pydict() == TABLE.to_pydict()
    assert convert(gzip.compress((tmp_path / "t.parquet").read_bytes()), "t.gz").to_pydict() == TABLE.to_pydict()


def test_the_texts_of_a_large_row_group_survive(convert, tmp_path, monkeypatch):
    """Those that repeat are read as codes, and each batch then has entries that none of its rows uses."""
    monkeypatch.setattr("shardline.formats.typed_files._MOST_ROWS_PER_BATCH", 7000)
    words = ["early", "", None, "é"] * 2500 + ["late", "gone"] * 5000
    columns = {"tags": [["a"]] * 20_000, "word": words, "id": [f"user-{row}" for row in range(20_000)]}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    expected = columns | {"word": [None if word == "gone" else word for word in words]}
    assert convert(tmp_path / "t.parquet", null_values=["gone"]).to_pydict() == expected


def test_a_folder_gives_every_row_once(convert, tmp_path):
    folder = tmp_path / "parts"
    folder.mkdir()
    pq.write_table(
        pa.table({"a": pa.array(range(1000), pa.int32()), "b": pa.nulls(1000)}), folder / "0", row_group_size=7
    )
    pq.write_table(pa.table({"other": pa.array([], pa.int8())}), folder / "1")
    pq.write_table(pa.table({"b": [1.5], "a": [1000]}), folder / "2")
    (folder / "_SUCCESS").touch()
    table = convert(folder, partition_size="1KB")
    assert table["a"].to_pylist() == list(range(1001))
    assert table["b"].to_pylist() == [None] * 1000 + [1.5]


def test_old_timestamps_do_not_wrap(convert, tmp_path):
    times = pa.array([dt.datetime(1500, 1, 1), dt.datetime(9999, 1, 1)], pa.timestamp("us"))
    pq.write_table(pa.table({"t": times}), tmp_path / "t", use_deprecated_int96_timestamps=True, store_schema=False)
    assert convert(tmp_path / "t")["t"].to_pylist() == times.to_pylist()


def test_settings_apply_as_they_do_to_text(convert, tmp_path):
    table = pa.table({"x": [float("nan"), -999, 1], "zip": [1, 2, 3], "n": ["1", "?", "x"]})
    pq.write_table(table, tmp_path / "t")
    found = convert(tmp_path / "t", null_values=["?", -999], types={"zip": "string", "n": "int"}, max_bad_rows=1)
    assert found.to_pydict() == {"x": [None, None], "zip": ["1", "2"], "n": [1, None]}
    with pytest.raises(InputError, match="row 3: column 'n' has 'x'"):
        convert(tmp_path / "t", null_values="?", types={"n": "int"})


def test_a_tensor_that_is_stored_transposed_comes_in_its_own_order(convert, tmp_path):
    values = np.arange(48.0).reshape(2, 2, 3, 4)
    stored = pa.FixedShapeTensorArray.from_numpy_ndarray(values.swapaxes(1, 3))
    assert stored.type.permutation == [2, 1, 0]
    pq.write_table(pa.table({"t": stored}), tmp_path / "t")
    found = convert(tmp_path / "t")["t"].combine_chunks()
    assert found.type.permutation is None
    np.testing.assert_array_equal(found.to_numpy_ndarray(), values.swapaxes(1, 3))


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ({"a": "x", "b": b"y"}, pa.struct({"a": pa.string_view(), "b": pa.binary_view()})),
        (["x"], pa.list_(pa.string_view(), 1)),
        ([("x", "y")], pa.map_(pa.string_view(), pa.string_view())),
        ([{"a": "x"}], pa.large_list(pa.struct({"a": pa.string_view()}))),
    ],
)
def test_rows_with_nested_views_can_be_filtered(convert, tmp_path, value, kind):
    feather.write_feather(pa.table({"n": [1, 2], "nested": pa.array([value, value], kind)}), tmp_path / "t")
    assert convert(tmp_path / "t", where="n > 1").to_pydict() == {"n": [2], "nested": [value]}


def test_a_cut_file_is_named(convert, tmp_path):
    pq.write_table(TABLE, tmp_path / "t")
    with pytest.raises(InputError, match="cut.parquet is not a readable Parquet file"):
        convert((tmp_path / "t").read_bytes()[:-30], "cut.parquet")


def test_convert_writes_each_format(convert, tmp_path):
    table = pa.table({"n": [1, None], "text": [' a,"b"\n', "ü"], "day": [dt.date(2026, 1, 1), None]})
    pq.write_table(table, tmp_path / "t")
    for out in ("t.csv", "t.jsonl", "folder/"):
        shardline.convert(tmp_path / "t", f"{tmp_path}/{out}")
    assert convert(tmp_path / "t.csv") == pq.read_table(tmp_path / "folder") == table
    lines = [json.loads(line) for line in (tmp_path / "t.jsonl").read_text().splitlines()]
    assert lines == [{"n": 1, "text": ' a,"b"\n', "day": "2026-01-01"}, {"n": None, "text": "ü", "day": None}]
    with pytest.raises(InputError, match="is a folder with files in it"):
        shardline.convert(tmp_path / "t", tmp_path / "folder")
