"""Rows and values as JSON text, which is how a rejected row is shown."""

import json
from typing import Any

import numpy as np
import pyarrow as pa


def as_json(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)


def row_text(table: pa.Table, index: int | np.integer[Any]) -> str:
    """One row as a JSON object."""
    row = table.slice(index, 1)
    values = [python_value(column[0]) for column in row.columns]
    return as_json(dict(zip(row.column_names, values, strict=True)))


def json_values(column: pa.Array) -> list[Any]:
    """The values as JSON has them. Times, decimals and the like are text."""
    is_plain = pa.types.is_integer(column.type) or column.type in (pa.float64(), pa.string(), pa.bool_())
    values: list[Any] = column.to_pylist() if is_plain else json.loads(as_json(list(map(python_value, column))))
    return values


def python_value(value: pa.Scalar) -> Any:
    """The value as Python has it. Python has no year past 9999, so such a time is the number that stores it."""
    try:
        return value.as_py()
    except OverflowError:
        return getattr(value, "value", None)
