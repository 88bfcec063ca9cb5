"""Rows as npz, HDF5 or NetCDF-4: an array for each column, with the rows along its first dimension.

A missing float is NaN, and missing text is empty. Columns are written one after another, in bounded memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.formats.ndarrays import array_files
from shardline.formats.ndarrays.array_files import Array
from shardline.formats.ndarrays.attributes import DEFAULT_FILLS, TIME_TYPE
from shardline.formats.rows import Rows
from shardline.formats.type_narrowing import cannot_hold
from shardline.store.files import Writer

_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_EPOCH = "1970-01-01 00:00:00"
_CALENDAR = "proleptic_gregorian"
# How many integers at each end of a type's range are tried as the mark of a missing value.
_FILL_CANDIDATES = 128


def write_npz(sink: Writer, rows: Rows) -> None:
    columns = (_Column.of(rows, field, "npz") for field in rows.schema)
    array_files.write_npz(sink, map(_numpy_array, columns))


def write_hdf5(sink: Writer, rows: Rows, netcdf: bool) -> None:
    """Times, booleans and missing integers are described by attributes, as the CF conventions and xarray do it."""
    columns = (_Column.of(rows, field, "NetCDF" if netcdf else "HDF5") for field in rows.schema)
    datasets = (_hdf5_array(column, netcdf) for column in columns)
    array_files.write_hdf5(sink, datasets, rows.schema.names, netcdf=netcdf)


@dataclass(frozen=True)
class _Column:
    """A column that has the shape of an array."""

    rows: Rows
    name: str
    format: str
    element_type: pa.DataType
    shape: tuple[int, ...]

    @classmethod
    def of(cls, rows: Rows, field: pa.Field, format: str) -> "_Column":
        kind = field.type
        shape = [rows.count]
        if isinstance(kind, pa.FixedShapeTensorType):
            shape += kind.shape
            kind = kind.value_type
        while pa.types.is_fixed_size_list(kind):
            shape.append(kind.list_size)
            kind = kind.value_type
        if pa.types.is_list(kind) and len(shape) == 1:
            shape.append(_only_length(rows, field.name, format))
            kind = kind.value_type

        if pa.types.is_decimal(kind):
            rows.note(field.name, "written as float64, which keeps about 16 digits")
            kind = pa.float64()
        if pa.types.is_time(kind):
            kind = pa.string()
        if not (pa.types.is_primitive(kind) or pa.types.is_string(kind)):
            raise cannot_hold(format, field.name, field.type)
        return cls(rows, field.name, format, kind, tuple(shape))

    def elements(self) -> Iterator[pa.Array]:
        """The elements in row-major order, some rows at a time. Each call reads the column again."""
        for table in self.rows.tables([self.name]):
            values = arrays.whole(table[0])
            if isinstance(values, pa.ExtensionArray):
                values = values.storage
            while arrays.is_list(values.type):
                values = values.flatten()
            values = values.cast(self.element_type, safe=False)
            if pa.types.is_string(self.element_type):
                if pc.match_substring(values, "\0").true_count:
                    raise cannot_hold(self.format, self.name, "text with a NUL character")
                values = values.fill_null("")
            yield values

    def has_nulls(self) -> bool:
        return any(values.null_count for values in self.elements())


def _only_length(rows: Rows, name: str, format: str) -> int:
    """The length that all of a column's lists have."""
    lengths = set()
    for table in rows.tables([name]):
        lengths.update(table[0].combine_chunks().value_lengths().unique().to_pylist())
    if len(lengths) != 1 or not all(lengths):
        raise cannot_hold(format, name, "lists of different lengths")
    return int(lengths.pop())


def _numpy_array(column: _Column) -> Array:
    dtype = _numpy_type(column)
    blocks = (_to_numpy(column, values, dtype) for values in column.elements())
    return Array(column.name, column.shape, dtype, blocks)


def _numpy_type(column: _Column) -> np.dtype[Any]:
    if pa.types.is_string(column.element_type):
        longest = [pc.max(pc.utf8_length(values)).as_py() for values in column.elements()]
        return np.dtype(f"U{max([1, *longest])}")
    dtype: np.dtype[Any] = pa.array([], column.element_type).to_numpy(zero_copy_only=False).dtype
    if dtype.kind in "biu" and column.has_nulls():
        column.rows.note(column.name, "written as float64, so that NaN can stand for a missing value")
        return np.dtype(np.float64)
    return dtype


def _to_numpy(column: _Column, values: pa.Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype == np.float64:
        try:
            values = values.cast(pa.float64())
        except pa.ArrowInvalid:
            raise cannot_hold(column.format, column.name, "both missing values and integers beyond 2^53") from None
    return np.asarray(values.to_numpy(zero_copy_only=False), dtype)


def _hdf5_array(column: _Column, netcdf: bool) -> Array:
    import h5py

    stored, attributes = _stored_type(column, netcdf)
    fill = _fill_value(column, stored, netcdf)
    if fill is not None:
        attributes["_FillValue"] = fill

    def blocks() -> Iterator[NDArray[Any]]:
        for values in column.elements():
            values = values.cast(stored)
            if fill is not None:
                values = values.fill_null(fill)
            yield values.to_numpy(zero_copy_only=False)

    dtype = h5py.string_dtype() if pa.types.is_string(stored) else np.dtype(stored.to_pandas_dtype())
    return Array(column.name, column.shape, dtype, blocks(), attributes)


def _stored_type(column: _Column, netcdf: bool) -> tuple[pa.DataType, dict[str, Any]]:
    """The type to store, and the attributes that give it its meaning."""
    kind = column.element_type
    if pa.types.is_boolean(kind) and (netcdf or column.has_nulls()):
        return pa.int8(), {"dtype": "bool"}
    if pa.types.is_duration(kind):
        return pa.int64(), {"units": _UNITS[kind.unit]}
    if pa.types.is_date(kind):
        return pa.int32(), {"units": f"days since {_EPOCH}", TIME_TYPE: "date", "calendar": _CALENDAR}
    if pa.types.is_timestamp(kind):
        zoned = {TIME_TYPE: "timestamptz"} if kind.tz else {}
        return pa.int64(), {"units": f"{_UNITS[kind.unit]} since {_EPOCH}", **zoned, "calendar": _CALENDAR}
    return kind, {}


def _fill_value(column: _Column, stored: pa.DataType, netcdf: bool) -> float | None:
    """The number that marks a missing value, if the column needs one.

    In NetCDF, integers also need one if they hold the default mark, which readers would otherwise take for missing.
    """
    if pa.types.is_floating(stored):
        return np.nan if netcdf else None
    if not pa.types.is_integer(stored):
        return None
    info = np.iinfo(stored.to_pandas_dtype())
    default = int(DEFAULT_FILLS.get(info.dtype.str[1:], info.min))
    lowest = range(info.min, info.min + _FILL_CANDIDATES)
    highest = range(info.max, info.max - _FILL_CANDIDATES, -1)
    unused = dict.fromkeys([default, *lowest, *highest])
    has_nulls = False
    for values in column.elements():
        values = values.cast(stored)
        is_candidate = pc.is_in(values, pa.array(list(unused), stored))
        for number in values.filter(is_candidate).unique().to_pylist():
            del unused[number]
        has_nulls |= values.null_count > 0

    holds_default = netcdf and info.bits > 8 and default not in unused
    if not has_nulls and not holds_default:
        return None
    if not unused:
        raise cannot_hold(column.format, column.name, "no number to spare for its missing values")
    return next(iter(unused))
