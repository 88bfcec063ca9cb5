import datetime

import pyarrow.parquet as pq
import pytest
from shardline_example.fixed_width import FixedWidth

import shardline
from shardline.testing.formats import FileFormatContract

WIDTHS = {"city": 8, "n": 5, "x": 7}


class TestFixedWidth(FileFormatContract):
    format = FixedWidth
    settings = {"widths": WIDTHS}

    def save(self, table, path):
        with open(path, "w", encoding="utf-8") as file:
            for row in table.to_pylist():
                for name, width in WIDTHS.items():
                    file.write(("" if row[name] is None else str(row[name])).rjust(width))
                file.write("\n")

    def append_bad_row(self, path):
        with open(path, "a") as file:
            file.write("a line that is longer than all the columns\n")


def test_cells_are_typed_as_those_of_a_csv_file(tmp_path):
    (tmp_path / "in.fwf").write_text("007 1,52026-01-31\n012  NA2026-02-01\n")
    shardline.convert(tmp_path / "in.fwf", tmp_path / "out.parquet", set={"widths": {"id": 3, "kg": 4, "day": 10}})
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {
        "id": ["007", "012"],
        "kg": [1.5, None],
        "day": [datetime.date(2026, 1, 31), datetime.date(2026, 2, 1)],
    }


def test_the_widths_must_be_given(tmp_path):
    (tmp_path / "in.fwf").write_text("007\n")
    with pytest.raises(shardline.InputError, match=r"source\.widths: must be set"):
        shardline.convert(tmp_path / "in.fwf", tmp_path / "out.parquet")


def test_a_blank_line_is_no_row(tmp_path):
    (tmp_path / "in.fwf").write_text("007\n\n012\n\n")
    assert shardline.convert(tmp_path / "in.fwf", tmp_path / "out.parquet", set={"widths": {"id": 3}}).rows == 2
