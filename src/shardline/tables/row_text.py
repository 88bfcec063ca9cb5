"""Rows and values as JSON text, which is how a rejected row is shown."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.tables import utf8


def as_json(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)


def row_text(table: pa.Table, index: int | np.integer[Any]) -> str:
    """One row as a JSON object."""
    row = table.slice(index, 1)
    values = [python_value(column[0]) for column in row.columns]
    return as_json(dict(zip(row.column_names, values, strict=True)))


def python_value(value: pa.Scalar) -> Any:
    """The value as Python has it. A time past 9999, or finer than a microsecond, is the number that stores it."""
    try:
        return _as_py(value)
    except (OverflowError, ValueError):
        return getattr(value, "value", None)


def _as_py(value: pa.Scalar) -> Any:
    try:
        return value.as_py()
    except UnicodeDecodeError:
        return utf8.escaped(value)
