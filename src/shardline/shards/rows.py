"""Transformed rows as NumPy arrays by name, and as the Arrow tables in which they travel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.tasks.label import Field

Rows = dict[str, NDArray[Any]]


def count(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def take(rows: Rows, which: slice | NDArray[Any]) -> Rows:
    """Some of the rows, by a slice or by an array of their places."""
    if isinstance(which, slice):
        return {name: values[which] for name, values in rows.items()}
    return {name: values.take(which, axis=0) for name, values in rows.items()}


def cells_per_row(fields: Sequence[Field]) -> int:
    return sum(field.width for field in fields)


def narrowest_dtype(field: Field) -> np.dtype[Any]:
    """The smallest type that holds all of a field's values."""
    if field.size is None or field.lowest < 0:
        return np.dtype(field.dtype)
    return np.min_scalar_type(field.size - 1)


def to_table(rows: Rows, fields: Sequence[Field]) -> pa.Table:
    """A field with a shape becomes one flat list per row."""
    columns = []
    for field in fields:
        flat = pa.array(rows[field.name].reshape(-1))
        columns.append(pa.FixedSizeListArray.from_arrays(flat, field.width) if field.shape else flat)
    return pa.table(columns, [field.name for field in fields])


def from_table(table: pa.Table, fields: Sequence[Field]) -> Rows:
    rows = {}
    for field in fields:
        column = arrays.whole(table[field.name])
        flat = column.flatten() if field.shape else column
        rows[field.name] = flat.to_numpy().reshape(-1, *field.shape)
    return rows
