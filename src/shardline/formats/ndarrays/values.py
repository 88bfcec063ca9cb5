"""From NumPy's values to Arrow's."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_ARROW_UNITS = ("s", "ms", "us", "ns")
_DATE_UNITS = ("Y", "M", "W", "D")
_FINER_UNITS = ("ps", "fs", "as")


def to_arrow(values: NDArray[Any], missing: NDArray[np.bool_] | None = None, encoding: str = "utf-8") -> pa.Array:
    """Values of one dimension. NaN, NaT and empty text are missing. What no column can hold is a ValueError."""
    kind = values.dtype.kind
    if kind == "U":
        _check_code_points(values)
    if kind in "SUO":
        texts = [_text(value, encoding) for value in values.tolist()]
        return pa.array(texts, pa.string(), mask=missing)
    if kind not in "biufmM":
        raise ValueError(f"its type is {values.dtype}")

    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if missing is None:
        missing = np.zeros(len(values), bool)
    if kind == "f":
        values = values.astype(np.float32 if values.itemsize <= 4 else np.float64, copy=False)
        missing = missing | np.isnan(values)
    if kind in "mM":
        values = _in_arrow_unit(values)
        missing = missing | np.isnat(values)
    return pa.array(values, mask=missing if missing.any() else None)


def _check_code_points(texts: NDArray[np.str_]) -> None:
    """Refuse what is no character. NumPy would make a broken `str` of it."""
    byte_order = texts.dtype.str[0]
    code_points = np.frombuffer(texts.tobytes(), f"{byte_order}u4")
    if code_points.max(initial=0) > sys.maxunicode:
        raise ValueError("its text is damaged")


def _in_arrow_unit(times: NDArray[Any]) -> NDArray[Any]:
    """Times or durations in a unit that Arrow has. NumPy's conversion wraps round and truncates without a word."""
    stored_unit, step = np.datetime_data(times.dtype)
    if stored_unit in _ARROW_UNITS and step == 1:
        return times
    is_duration = times.dtype.kind == "m"
    unit = _nearest_unit(stored_unit, is_duration)
    converted = times.astype(f"{times.dtype.kind}8[{unit}]")
    if is_duration and stored_unit in ("Y", "M"):
        return converted  # It has no exact length to check.

    counts = times.view(np.int64)
    changed = converted.astype(times.dtype).view(np.int64) != counts
    if unit == "D":
        changed |= np.abs(converted.view(np.int64)) > np.iinfo(np.int32).max
    if changed.any():
        raise ValueError(f"its value {counts[changed][0]} in {times.dtype} is too far out or too fine for a column")
    return converted


def _nearest_unit(unit: str, is_duration: bool) -> str:
    if unit in _ARROW_UNITS:
        return unit
    if unit in _DATE_UNITS and not is_duration:
        return "D"
    return "ns" if unit in _FINER_UNITS else "s"


def _text(value: Any, encoding: str) -> str | None:
    if isinstance(value, bytes):
        try:
            value = value.decode(encoding)
        except UnicodeError:
            raise ValueError(f"{value[:40]!r} is not {encoding} text; set `source.encoding`") from None
    return value.rstrip("\0") or None


def arrow_type(dtype: np.dtype[Any]) -> pa.DataType:
    return to_arrow(np.empty(0, dtype)).type


def tensor_type(element: pa.DataType, shape: Sequence[int]) -> pa.DataType:
    """The type of arrays of this shape. Parquet cannot hold a tensor with no elements, so that is a list."""
    if not shape:
        return element
    if math.prod(shape):
        return pa.fixed_shape_tensor(element, list(shape))
    return pa.list_(tensor_type(element, [0] * (len(shape) - 1)))


def tensors(values: pa.Array, shape: Sequence[int]) -> pa.Array:
    """Elements in row-major order as a column of arrays of this shape."""
    if not shape:
        return values
    storage = pa.FixedSizeListArray.from_arrays(values, math.prod(shape))
    return pa.ExtensionArray.from_storage(tensor_type(values.type, shape), storage)
