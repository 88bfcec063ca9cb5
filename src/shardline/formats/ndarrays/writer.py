"""npz, HDF5 and NetCDF-4: an array for each column, with the rows along its first dimension.

A missing float is NaN, and missing text is empty. Columns are written one after another, in bounded memory.
"""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.formats.fitting import cannot_hold
from shardline.formats.ndarrays import cf
from shardline.formats.writing import Rows
from shardline.store.files import Writer

_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


@dataclass(frozen=True)
class _Column:
    rows: Rows
    name: str
    format: str
    kind: pa.DataType
    """That of the elements."""
    shape: tuple[int, ...]

    @classmethod
    def of(cls, rows: Rows, field: pa.Field, format: str) -> "_Column":
        kind, shape = field.type, [rows.count]
        if isinstance(kind, pa.FixedShapeTensorType):
            kind, shape = kind.value_type, shape + kind.shape
        while pa.types.is_fixed_size_list(kind):
            kind, shape = kind.value_type, [*shape, kind.list_size]
        if pa.types.is_list(kind) and len(shape) == 1:
            lengths = (table[0].combine_chunks().value_lengths() for table in rows.tables([field.name]))
            found = {length for some in lengths for length in some.unique().to_pylist()}
            if len(found) != 1 or not all(found):
                raise cannot_hold(format, field.name, "lists of different lengths")
            kind, shape = kind.value_type, [*shape, *found]
        if pa.types.is_decimal(kind):
            rows.note(field.name, "written as float64, which keeps about 16 digits")
            kind = pa.float64()
        kind = pa.string() if pa.types.is_time(kind) else kind
        if not (pa.types.is_primitive(kind) or pa.types.is_string(kind)):
            raise cannot_hold(format, field.name, field.type)
        return cls(rows, field.name, format, kind, tuple(shape))

    def pieces(self) -> Iterator[pa.Array]:
        """The elements, in row-major order."""
        for table in self.rows.tables([self.name]):
            values = arrays.whole(table[0])
            values = values.storage if isinstance(values, pa.ExtensionArray) else values
            while arrays.is_list(values.type):
                values = values.flatten()
            values = values.cast(self.kind, safe=False)
            if pa.types.is_string(self.kind) and pc.match_substring(values, "\0").true_count:
                raise cannot_hold(self.format, self.name, "text with a NUL character")
            yield values.fill_null("") if pa.types.is_string(self.kind) else values

    @property
    def has_nulls(self) -> bool:
        return any(values.null_count for values in self.pieces())


def write_npz(sink: Writer, rows: Rows) -> None:
    with zipfile.ZipFile(sink, "w") as archive:  # type: ignore[call-overload]
        for field in rows.schema:
            column = _Column.of(rows, field, "npz")
            dtype = _numpy_type(column)
            with archive.open(zipfile.ZipInfo(f"{field.name}.npy"), "w", force_zip64=True) as member:
                header = {"descr": dtype.str, "fortran_order": False, "shape": column.shape}
                npy_format.write_array_header_1_0(member, header)
                for values in column.pieces():
                    member.write(_to_numpy(column, values, dtype).tobytes())


def _numpy_type(column: _Column) -> np.dtype[Any]:
    if pa.types.is_string(column.kind):
        return np.dtype(f"U{max([1, *(pc.max(pc.utf8_length(values)).as_py() for values in column.pieces())])}")
    dtype: np.dtype[Any] = pa.array([], column.kind).to_numpy(zero_copy_only=False).dtype
    if dtype.kind in "biu" and column.has_nulls:
        column.rows.note(column.name, "written as float64, so that NaN can stand for a missing value")
        return np.dtype(np.float64)
    return dtype


def _to_numpy(column: _Column, values: pa.Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    try:
        values = values.cast(pa.float64()) if dtype == np.float64 else values
    except pa.ArrowInvalid:
        raise cannot_hold(column.format, column.name, "both missing values and integers beyond 2^53") from None
    return np.asarray(values.to_numpy(zero_copy_only=False), dtype)


def write_hdf5(sink: Writer, rows: Rows, netcdf: bool = False) -> None:
    """Times, booleans and missing integers are described by attributes, as the CF conventions and xarray do it."""
    import h5py

    from shardline.formats.ndarrays.writing import array_file

    # HDF5 goes back to mend what it has written, which an object store does not allow.
    with tempfile.TemporaryFile() as draft:
        with array_file(draft, rows.schema.names, netcdf) as file:
            for field in rows.schema:
                column = _Column.of(rows, field, "NetCDF" if netcdf else "HDF5")
                stored, attributes = _described(column, netcdf)
                dtype = h5py.string_dtype() if pa.types.is_string(stored) else stored.to_pandas_dtype()
                dataset, row = file.create(field.name, column.shape, dtype, attributes), 0
                for values in column.pieces():
                    values = values.cast(stored)
                    values = values.fill_null(attributes["_FillValue"]) if "_FillValue" in attributes else values
                    block = values.to_numpy(zero_copy_only=False).reshape(-1, *column.shape[1:])
                    dataset[row : row + len(block)] = block
                    row += len(block)
        draft.seek(0)
        shutil.copyfileobj(draft, sink, 2**23)


def write_netcdf(sink: Writer, rows: Rows) -> None:
    write_hdf5(sink, rows, netcdf=True)


def _described(column: _Column, netcdf: bool) -> tuple[pa.DataType, dict[str, Any]]:
    """The type to store, and the attributes that give it its meaning."""
    kind, since = column.kind, " since 1970-01-01 00:00:00"
    if pa.types.is_string(kind):
        return kind, {}
    if pa.types.is_floating(kind):
        return kind, {"_FillValue": np.nan} if netcdf else {}
    attributes: dict[str, Any] = {}
    if pa.types.is_boolean(kind):
        if not netcdf and not column.has_nulls:
            return kind, {}
        kind, attributes = pa.int8(), {"dtype": "bool"}
    elif pa.types.is_duration(kind):
        kind, attributes = pa.int64(), {"units": _UNITS[kind.unit]}
    elif pa.types.is_date(kind):
        kind, attributes = pa.int32(), {"units": f"days{since}", cf.TIME_TYPE: "date"}
    elif pa.types.is_timestamp(kind):
        zoned = {cf.TIME_TYPE: "timestamptz"} if kind.tz else {}
        kind, attributes = pa.int64(), {"units": _UNITS[kind.unit] + since, **zoned}
    if since in attributes.get("units", ""):
        attributes["calendar"] = "proleptic_gregorian"
    return kind, attributes | _fill(column, kind, netcdf)


def _fill(column: _Column, stored: pa.DataType, netcdf: bool) -> dict[str, int]:
    """An integer that the column does not hold, if it has missing values or holds NetCDF's default for them."""
    info = np.iinfo(stored.to_pandas_dtype())
    default = int(cf.DEFAULT_FILLS.get(info.dtype.str[1:], info.min))
    unused = dict.fromkeys([default, *range(info.min, info.min + 128), *range(info.max, info.max - 128, -1)])
    needed = False
    for values in column.pieces():
        values = values.cast(stored)
        for used in values.filter(pc.is_in(values, pa.array(list(unused), stored))).unique().to_pylist():
            del unused[used]
        needed |= bool(values.null_count)
    if not needed and (default in unused or not netcdf or info.bits == 8):
        return {}
    if not unused:
        raise cannot_hold(column.format, column.name, "no number to spare for its missing values")
    return {"_FillValue": next(iter(unused))}
