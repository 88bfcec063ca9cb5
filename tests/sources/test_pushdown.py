import datetime as dt

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardline
from shardline import InputError

START = dt.datetime(2026, 1, 1)
TABLE = pa.table(
    {
        "n": range(100),
        "x": [None if n < 10 else float("nan") if n % 9 == 0 else n / 2 for n in range(100)],
        "Code": [str(n) for n in range(100)],
        "at": pa.array([START + dt.timedelta(hours=n) for n in range(100)], pa.timestamp("ns")),
        "day": [(START + dt.timedelta(hours=n)).date() for n in range(100)],
        "region": [["a/b", None][n % 2] for n in range(100)],
    }
)


@pytest.mark.parametrize(
    ("where", "unread"),
    [
        ("n >= 35 AND 60 > n", 70),
        ("n BETWEEN 10 AND :last", 80),
        ("n IN (5, 95) AND x IS NOT NULL", 80),
        ("x = 20", 80),
        ('"at" < :noon', 80),
        ("day > DATE '2026-01-04' - 1", 70),
        ("code = '55'", 80),
        ("code = 5", 0),
        ("n < 5 OR n > 95", 0),
        ("n > x + 40", 0),
        ("NOT n > 5", 0),
    ],
)
def test_row_groups_are_ruled_out_and_the_rows_stay_the_same(tmp_path, where, unread):
    pq.write_table(TABLE, tmp_path / "t", row_group_size=10)
    params = {"last": 29, "noon": "2026-01-01 12:00"}
    done = shardline.convert(tmp_path / "t", tmp_path / "out.parquet", set={"where": where}, params=params)
    rows = duckdb.from_arrow(TABLE).project("* REPLACE (nullif(x, 'nan') AS x)")
    expected = [
        n for n, *_ in rows.filter(where.replace(":last", "29").replace(":noon", "'2026-01-01 12:00'")).fetchall()
    ]
    assert pq.read_table(done.uri)["n"].to_pylist() == expected
    assert done.dropped["filtered"] == 100 - len(expected)
    assert done.notices == [f"`where` ruled out {unread} rows by the files' statistics, unread"] * bool(unread)


def test_a_column_that_is_changed_first_rules_nothing_out(convert, tmp_path):
    pq.write_table(TABLE, tmp_path / "t", row_group_size=10)
    assert len(convert(tmp_path / "t", derive={"n": "-n"}, where="n < -89")) == 10
    assert len(convert(tmp_path / "t", types={"n": "string"}, where="n > '9'")) == 10
    assert len(convert(tmp_path / "t", types={"Code": "int"}, where="code > 89")) == 10


def test_columns_that_are_not_selected_are_not_read(convert, tmp_path):
    pq.write_table(TABLE, path := tmp_path / "t", use_dictionary=False)
    start, data = pq.read_metadata(path).row_group(0).column(1).data_page_offset, bytearray(path.read_bytes())
    data[start : start + 20] = b"\xff" * 20
    assert convert(bytes(data), select=["n", "day"]).to_pydict() == TABLE.select(["n", "day"]).to_pydict()
    with pytest.raises(InputError, match="not a readable Parquet"):
        convert(bytes(data))


def test_hive_folders_are_columns_and_those_ruled_out_are_never_opened(convert, tmp_path):
    pq.write_to_dataset(TABLE.select(["n", "day", "region"]), folder := tmp_path / "table", ["day", "region"])
    assert convert(folder).sort_by("n") == TABLE.select(["n", "day", "region"])
    for path in folder.glob("day=2026-01-01/*/*"):
        path.write_bytes(b"\x1f\x8b damaged")
    table = convert(folder, where="day > '2026-01-01' AND region LIKE 'a%' AND n < 30")
    assert table["n"].to_pylist() == [24, 26, 28]
    assert "`where` ruled out 6 files by folder name, unread" in convert.result.notices
    assert len(convert(folder, where="day > '2026-01-04'")) == 4


def test_a_column_of_the_files_outranks_a_folder_of_its_name(convert, tmp_path):
    (folder := tmp_path / "table/n=0").mkdir(parents=True)
    pq.write_table(TABLE, folder / "0")
    assert convert(folder.parent, where="n > 97")["n"].to_pylist() == [98, 99]
