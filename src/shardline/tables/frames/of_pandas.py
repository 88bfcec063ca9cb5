"""pandas' frames as Arrow tables, and back. `pa.Table.from_pandas` refuses many frames, and changes others silently."""

import datetime
from collections.abc import Hashable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shardline.tables.column_names import listed

# Values of one kind can share an Arrow type. The order matters, as a bool is an int and a datetime is a date.
_KINDS: dict[str, tuple[type, ...]] = {
    "text": (str,),
    "bytes": (bytes,),
    "bool": (bool, np.bool_),
    "number": (int, float, np.integer, np.floating),
    "decimal": (Decimal,),
    "timestamp": (datetime.datetime, np.datetime64),
    "date": (datetime.date,),
    "time": (datetime.time,),
    "duration": (datetime.timedelta, np.timedelta64),
    "list": (list, tuple, np.ndarray),
    "set": (set, frozenset),
    "struct": (dict,),
}


def to_table(frame: pd.DataFrame) -> tuple[pa.Table, list[str]]:
    """The index's named levels and the columns, and a warning of those that could only become text."""
    names = []
    columns = []
    as_text = []
    for name, series in _columns(frame):
        values = _to_array(series)
        if values is None:
            values = _to_text(series)
            as_text.append(name)
        names.append(name)
        columns.append(values)

    warnings = []
    if as_text:
        remedy = "`source.types` can give them a type"
        warnings.append(f"the values in {listed(as_text)} fit no single column type, and are read as text; {remedy}")
    return pa.Table.from_arrays(columns, names), warnings


def from_table(table: pa.Table, index: pd.Index) -> pd.DataFrame:
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count:  # As floats, long ones would lose digits.
            frame[name] = pd.arrays.ArrowExtensionArray(column)
    frame.index = index
    return frame


def with_columns_of(frame: pd.DataFrame, result: pd.DataFrame, places: Mapping[int, int]) -> pd.DataFrame:
    """Put columns of `frame` into `result`, with their dtypes. `places` maps the result's to those in `to_table`."""
    columns = [series for _, series in _columns(frame)]
    for place, own_place in places.items():
        result[result.columns[place]] = columns[own_place].set_axis(result.index)
    return result


def _columns(frame: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """A level with no name only numbers the rows, and one with a column's name is taken for a copy of that."""
    names = [_name(label) for label in frame.columns]
    numbered = frame.index.set_names(range(frame.index.nlevels))  # Else a level that is named 0 passes for the first.
    for level, label in enumerate(frame.index.names):
        if label is not None and _name(label) not in names:
            yield _name(label), pd.Series(numbered.get_level_values(level))
    for place, name in enumerate(names):
        yield name, frame.iloc[:, place]


def _name(label: Hashable) -> str:
    """The levels of a name are joined, so that ("price", "mean") is price_mean."""
    if isinstance(label, tuple):
        return "_".join(str(part) for part in label if part != "")
    return str(label)


def _to_array(series: pd.Series) -> pa.Array | None:
    """None if no Arrow type holds all the values as they are."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _from_categorical(series)
    if isinstance(dtype, pd.SparseDtype):
        return _to_array(series.sparse.to_dense())
    if isinstance(dtype, pd.PeriodDtype):
        return _to_array(series.dt.start_time)
    if isinstance(dtype, pd.IntervalDtype):
        return _to_text(series)
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        return _to_array(series.astype(dtype.newbyteorder()))
    try:
        if pd.api.types.is_object_dtype(dtype):
            return _from_objects(series)
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return None


def _from_categorical(series: pd.Series) -> pa.Array | None:
    categories = _to_array(pd.Series(series.cat.categories))
    if categories is None:
        return None
    codes = series.cat.codes.to_numpy()
    return categories.take(pa.array(codes, mask=codes < 0))


def _from_objects(series: pd.Series) -> pa.Array | None:
    """Left to itself, Arrow would make a number of True beside 1.5, and drop the time of a datetime beside a date."""
    is_missing = series.isna().to_numpy()
    cells = np.where(is_missing, None, series.to_numpy())
    present = cells[~is_missing]
    kinds = {_kind(cell_type) for cell_type in set(map(type, present))}
    if len(kinds) > 1 or None in kinds:
        return None
    if kinds == {"set"}:  # A set's order changes from one process to the next, and the cache would miss.
        return pa.array([None if cell is None else sorted(cell) for cell in cells])
    if kinds == {"list"} and any(isinstance(cell, np.ndarray) and cell.ndim > 1 for cell in present):
        return _from_tensors(present).take(pa.array(np.cumsum(~is_missing) - 1, mask=is_missing))
    return pa.array(cells, from_pandas=True)


def _kind(cell_type: type) -> str | None:
    return next((kind for kind, types in _KINDS.items() if issubclass(cell_type, types)), None)


def _from_tensors(cells: Any) -> pa.Array:
    """Arrays of several dimensions, as tensors if they have one shape, and else as lists within lists."""
    if len({np.shape(cell) for cell in cells}) == 1:
        return pa.FixedShapeTensorArray.from_numpy_ndarray(np.ascontiguousarray(np.stack(cells)))
    return pa.array([np.asarray(cell).tolist() for cell in cells])


def _to_text(series: pd.Series) -> pa.Array:
    texts = [str(cell).encode(errors="backslashreplace") for cell in series]
    return pa.array(texts, pa.string(), mask=series.isna().to_numpy())
