import pyarrow as pa
import pyarrow.csv
import pytest

from shardline.errors import InputError
from shardline.sample.files import write_sample


def test_the_daily_files_hold_the_orders_of_their_days(tmp_path):
    write_sample(tmp_path)
    days = {file.stem: pyarrow.csv.read_csv(file) for file in sorted(tmp_path.glob("days/*.csv"))}
    assert pa.concat_tables(days.values()).equals(pyarrow.csv.read_csv(tmp_path / "orders.csv"))
    for day, orders in days.items():
        assert {str(placed.date()) for placed in orders["placed"].to_pylist()} == {day}


def test_it_can_be_written_twice(tmp_path):
    assert write_sample(tmp_path) == write_sample(tmp_path)


def test_a_file_of_the_users_stops_it_before_anything_is_written(tmp_path):
    (tmp_path / "tickets.csv").write_text("mine")
    with pytest.raises(InputError, match="tickets.csv is there already"):
        write_sample(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["tickets.csv"]
    assert (tmp_path / "tickets.csv").read_text() == "mine"
