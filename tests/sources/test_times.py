"""A stored time is read as that time, or refused. It never wraps round to another."""

import datetime as dt
import struct

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from shardline import InputError
from shardline.spec.split import SplitSettings
from shardline.tables.source import Batch, ReadLog
from shardline.tables.splitting import Splitter

JULIAN_1970 = 2_440_588
TOO_FAR = "column 't' of .* has a time more than 292,000 years from 1970"


def write_int96(path, day, nanoseconds=0, nested=False):
    """A file whose second time is that Julian day. Arrow writes 2000-01-01, and its bytes are replaced."""
    times = pa.array([dt.datetime(2024, 1, 1), dt.datetime(2000, 1, 1), None], pa.timestamp("us"))
    column = pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 1, 2, 3], times)], ["at"]) if nested else times
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False, "compression": "none"}
    pq.write_table(pa.table({"t": column, "n": [1, 2, 3]}), path, **options)
    written = struct.pack("<qi", 0, JULIAN_1970 + 10_957)
    assert written in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(written, struct.pack("<qi", nanoseconds, day)))
    return path


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("day", [-105_862_232, -1, 200_000_000])
def test_an_int96_that_microseconds_cannot_hold_is_refused(convert, tmp_path, day, nested):
    path = write_int96(tmp_path / "t", day, nested=nested)
    with pytest.raises(InputError, match=TOO_FAR):
        convert(path)
    assert convert(path, select=["n"]).to_pydict() == {"n": [1, 2, 3]}


@pytest.mark.parametrize(("nanoseconds", "notices"), [(5000, 0), (5001, 1)])
@pytest.mark.parametrize("days", [0, -1_000_000, 100_000_000])
def test_any_other_int96_is_its_time_and_lost_digits_are_told(convert, tmp_path, days, nanoseconds, notices):
    table = convert(write_int96(tmp_path / "t", JULIAN_1970 + days, nanoseconds))
    assert table["t"].cast(pa.int64())[1].as_py() == days * 86_400 * 10**6 + 5
    assert convert.result.notices == ["the INT96 times in 't' were cut to the microsecond"] * notices


@pytest.mark.parametrize(
    ("values", "settings"),
    [
        (pa.array([0, 2**62], pa.timestamp("s")), {}),
        (pa.array([86_400_000 * 2**33], pa.date64()), {}),
        (pa.array([[0, -(2**62)]], pa.list_(pa.timestamp("s"))), {}),
        (pa.array([2**62], pa.timestamp("ms")), {"types": {"t": "date"}}),
    ],
)
def test_a_time_that_would_overflow_its_new_type_is_refused(convert, tmp_path, values, settings):
    pyarrow.feather.write_feather(pa.table({"t": values}), tmp_path / "t")
    with pytest.raises(InputError, match=TOO_FAR):
        convert(tmp_path / "t", **settings)


def test_orc_and_avro_refuse_what_they_cannot_give(convert, tmp_path):
    pyarrow.orc.write_table(pa.table({"t": pa.array([dt.datetime(9999, 1, 1)], pa.timestamp("us"))}), tmp_path / "t")
    with pytest.raises(InputError, match="out of range"):
        convert(tmp_path / "t")
    for kind, value in (({"type": "long", "logicalType": "timestamp-millis"}, 2**60), (["long", "double"], 2**53 + 1)):
        with open(tmp_path / "a", "wb") as file:
            fastavro.writer(
                file, {"type": "record", "name": "r", "fields": [{"name": "t", "type": kind}]}, [{"t": value}]
            )
        with pytest.raises(InputError, match="not a readable Avro file"):
            convert(tmp_path / "a")


@pytest.mark.parametrize(
    ("kind", "count"), [("M8[D]", 2**33), ("M8[h]", 2**60), ("M8[Y]", 10**9), ("m8[D]", 2**60), ("M8[ps]", 1500)]
)
def test_an_array_of_times_that_no_column_holds_is_refused(convert, tmp_path, kind, count):
    np.save(tmp_path / "t.npy", np.array([0, count]).view(kind))
    with pytest.raises(InputError, match=f"its value {count} in .* is too far out or too fine"):
        convert(tmp_path / "t.npy")
    np.save(tmp_path / "t.npy", np.array([1000, "NaT"], kind))
    assert convert(tmp_path / "t.npy")[0].is_null().to_pylist() == [False, True]


@pytest.mark.parametrize(
    "values", [pa.array([-(2**31), 2**31 - 1], pa.date32()), pa.array([-(2**62), 2**63 - 1], pa.timestamp("ms"))]
)
def test_the_first_and_last_times_go_to_the_first_and_last_splits(values):
    table = pa.table({"t": values})
    splitter = Splitter.check(SplitSettings(time="t", validation="2025-01-01", test="2026-01-01"), {}, table.schema)
    assert splitter.assign(Batch.counted(table, 0), table, np.arange(2), ReadLog(0)).tolist() == [0, 2]
