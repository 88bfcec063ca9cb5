import datetime as dt

import h5py
import netCDF4
import numpy as np
import pyarrow as pa
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from support.formats import npy_bytes, read

from shardline import InputError

KINDS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"]


def stored(path, values, format="NETCDF4", **attributes):
    """A file of the one variable `v`, which holds exactly these values."""
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.createDimension("n", len(values))
        variable = file.createVariable("v", values.dtype, ("n",), fill_value=attributes.pop("_FillValue", None))
        variable.setncatts(attributes)
        variable.set_auto_maskandscale(False)
        variable[:] = values
    return path


def weather(days=3, first=0):
    random = np.random.default_rng(first)
    return xarray.Dataset(
        {
            "air": (("time", "lat", "lon"), random.random((days, 2, 4), np.float32)),
            "wind": (("lon", "time", "lat"), random.random((4, days, 2))),
            "land": (("lat", "lon"), random.integers(0, 2, (2, 4), np.int32)),
            "storm": ("time", random.integers(0, 2, days, np.int32)),
            "lat_bounds": (("lat", "ends"), [[0.0, 1], [1, 2]]),
        },
        {
            "time": np.datetime64("2026-01-01", "ns") + np.arange(first, first + days).astype("m8[D]"),
            "lat": ("lat", [0.5, 1.5], {"bounds": "lat_bounds"}),
            "height": 2.0,
        },
    )


def tensors(column):
    return column.combine_chunks().to_numpy_ndarray()


@pytest.mark.parametrize("format", KINDS)
@settings(max_examples=6)
@given(size=st.integers(1, 400), unlimited=st.booleans())
def test_a_row_is_a_grid_cell_as_in_xarray_wherever_the_file_is_split(tmp_path_factory, format, size, unlimited):
    path, data = tmp_path_factory.mktemp("grid") / "t.nc", weather().drop_vars("wind" if unlimited else [])
    data.to_netcdf(path, format=format, engine="netcdf4", unlimited_dims=["time"] * unlimited)
    expected = data.drop_vars("lat_bounds").to_dataframe(["time", "lat", "lon"]).reset_index()
    assert read(path, partition_size=size).to_pydict() == pa.table(expected).to_pydict()


def test_with_a_sample_dimension_the_others_form_a_tensor(convert, tmp_path):
    (folder := tmp_path / "days").mkdir()
    parts = [weather(3, 0), weather(2, 3)]
    parts[1]["air"] = parts[1]["air"].astype(np.float64) / 3
    for index, part in enumerate(parts):
        part.to_netcdf(folder / f"{index}.nc", format=KINDS[-index], engine="netcdf4")
    table = convert(folder, sample_dimension="time")
    assert set(table.column_names) == {"time", "height", "air", "wind", "storm"}
    assert table["air"].type == pa.fixed_shape_tensor(pa.float64(), [2, 4])
    np.testing.assert_array_equal(tensors(table["air"]), np.concatenate([part["air"] for part in parts]))
    np.testing.assert_array_equal(tensors(table["wind"])[:3], parts[0]["wind"].transpose("time", ...))
    assert convert.result.notices == ["left out 'land': not along time; `source.variables` names what to read"]

    cells = convert(folder / "0.nc", sample_dimension=["lat", "lon"], variables=["air"])
    np.testing.assert_array_equal(tensors(cells["air"]), parts[0]["air"].values.reshape(3, 8).T)
    assert tensors(convert(folder, sample_dimension=[], variables="land")["land"]).shape == (2, 2, 4)
    with pytest.raises(
        InputError, match=r"'air' is a double tensor of shape \[2, 4\] in .*1.nc, but .* \[3, 4\] in .*0.nc"
    ):
        convert(folder, sample_dimension="lat")


def test_rows_are_never_multiplied(convert, tmp_path):
    weather().to_netcdf(path := tmp_path / "t.nc")
    with pytest.raises(InputError, match="'lat_bounds' is not on the grid of 'air'"):
        convert(path, variables=["air", "lat_bounds"])
    with pytest.raises(InputError, match="did you mean 'time'"):
        convert(path, sample_dimension="times")
    with pytest.raises(InputError, match="did you mean 'air'"):
        convert(path, variables="airs")


I1, I2, F4 = np.int8, np.int16, np.float32


@pytest.mark.parametrize("format", ["NETCDF3_64BIT_DATA", "NETCDF4"])
@pytest.mark.parametrize(
    ("values", "attributes", "expected"),
    [
        (I2([-99, 4, 0]), {"_FillValue": -99, "scale_factor": F4(0.5), "add_offset": F4(-99)}, [None, -97, -99]),
        (I1([-1, -2, 1]), {"_FillValue": -1, "_Unsigned": "true", "scale_factor": 2.0}, [None, 508, 2]),
        (np.uint8([255, 254, 1]), {"_FillValue": 255, "_Unsigned": "false"}, [None, -2, 1]),
        (F4([1e20, -9, 1]), {"missing_value": [1e20, -9.0]}, [None, None, 1]),
        (F4([9.969209968386869e36, np.nan, 1]), {}, [None, None, 1]),
        (I2([-1, 5, 11]), {"valid_range": I2([0, 10]), "scale_factor": 100.0}, [None, 500, None]),
        (I2([-1, 5, 11]), {"valid_range": F4([0, 1000]), "scale_factor": 100.0}, [None, 500, None]),
        (np.int64([2**62 + 1, -1]), {"_FillValue": -1}, [2**62 + 1, None]),
        (I2([3, 40]), {"units": "days"}, [3, 40]),
        (I2([3]), {"units": "months since 2000-01-01"}, [3]),
        (np.array([1 / 3]), {"units": "days since 2026-1-1 0:0:0 +01:00"}, [dt.datetime(2026, 1, 1, 7)]),
        (np.array([17067072.0]), {"units": "hours since 1-1-1 00:00:0.0"}, [dt.datetime(1948, 1, 1)]),
        (
            I2([59, -1]),
            {"units": "days since 2024-01-01", "calendar": "noleap", "_FillValue": -1},
            [dt.datetime(2024, 3, 1), None],
        ),
        (I2([59]), {"units": "days since 2024-01-01", "calendar": "360_day"}, ["2024-02-30 00:00:00"]),
    ],
)
def test_values_are_decoded_by_the_cf_conventions(tmp_path, format, values, attributes, expected):
    assert read(stored(tmp_path / "t.nc", values, format, **attributes))["v"].to_pylist() == expected


def test_values_outside_the_valid_range_are_counted(convert, tmp_path):
    convert(stored(tmp_path / "t.nc", I2([1, 50, 60]), valid_max=I2(10)))
    assert convert.result.notices == ["'v' has 2 values outside its valid range, read as missing"]


def test_groups_strings_and_records_that_were_never_written(tmp_path):
    with netCDF4.Dataset(tmp_path / "t.nc", "w") as file:
        file.createDimension("station", None)
        file.createDimension("letters", 4)
        file.createVariable("station", "S1", ("station", "letters"))[:] = (
            np.array([b"ab", b"cdef"]).view("S1").reshape(2, 4)
        )
        file.createVariable("place", str, ("station",))[:] = np.array(["é", ""], object)
        file.createGroup("sea").createVariable("depth", "f4", ("station",))[:1] = [5]
    assert read(tmp_path / "t.nc").to_pydict() == {
        "station": ["ab", "cdef"],
        "place": ["é", None],
        "sea/depth": [5, None],
    }


@pytest.mark.parametrize("order", ["C", "F"])
def test_big_endian_arrays_give_the_same_values(tmp_path, order):
    matrix = np.arange(12, dtype=">f8").reshape(4, 3).copy(order)
    (tmp_path / "t.npy").write_bytes(npy_bytes(matrix))
    expected = {"a": [0, 3, 6, 9], "b": [1, 4, 7, 10], "c": [2, 5, 8, 11]}
    assert read(tmp_path / "t.npy", columns=list("abc"), partition_size=50).to_pydict() == expected
    np.savez(tmp_path / "t.npz", x=matrix, y=np.arange(4, dtype=">i2"))
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.update({"x": matrix, "y": np.arange(4, dtype=">i2")})
    for name in ("t.npz", "t.h5"):
        table = read(tmp_path / name, partition_size=50)
        assert (tensors(table["x"]).tolist(), table["y"].to_pylist()) == (matrix.tolist(), [0, 1, 2, 3])


def test_arrays_of_another_length_are_left_out_with_a_notice(convert, tmp_path):
    days = np.array(["2026-01-31", "NaT", "1500-01-01"], "M8[D]")
    np.savez(path := tmp_path / "t.npz", x=np.ones((3, 2, 2)), day=days, x_test=np.ones((2, 2, 2)), version=1)
    assert convert(path)["day"].to_pylist() == [dt.date(2026, 1, 31), None, dt.date(1500, 1, 1)]
    assert "left out 'x_test', 'version'" in convert.result.notices[0]
    assert convert(path, variables=["x_test", "version"])["version"].to_pylist() == [1, 1]
    with pytest.raises(InputError, match="'x' has 3 rows, and 'x_test' has 2"):
        convert(path, variables=["x", "x_test"])


def test_a_table_of_records_in_hdf5(tmp_path):
    records = np.array([(1, b"a", [1, 2]), (2, b"", [3, np.nan])], [("n", ">u2"), ("s", "S3"), ("xy", "f2", 2)])
    with h5py.File(tmp_path / "t.h5", "w", userblock_size=512) as file:
        file["group/table"] = records
        file["alias"] = h5py.SoftLink("/group/table")
    assert read(tmp_path / "t.h5").to_pydict() == {"n": [1, 2], "s": ["a", None], "xy": [[1, 2], [3, None]]}
