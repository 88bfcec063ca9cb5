"""From NumPy's values to Arrow's."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_ARROW_UNITS = ("s", "ms", "us", "ns")


def to_arrow(values: NDArray[Any], missing: NDArray[np.bool_] | None = None, encoding: str = "utf-8") -> pa.Array:
    """One dimension of them. NaN, NaT and empty text are missing. What no column can hold is a ValueError."""
    kind, size = values.dtype.kind, values.dtype.itemsize
    if kind == "U" and np.frombuffer(values.tobytes(), f"{values.dtype.str[0]}u4").max(initial=0) > sys.maxunicode:
        raise ValueError("its text is damaged")
    if kind in "SUO":
        texts = [_text(value, encoding) for value in values.tolist()]
        return pa.array(texts, pa.string(), mask=missing)
    if kind not in "biufmM":
        raise ValueError(f"its type is {values.dtype}")
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if kind == "f":
        values = values.astype(np.float32 if size <= 4 else np.float64, copy=False)
        missing = np.isnan(values) if missing is None else missing | np.isnan(values)
    if kind in "mM":
        values = _in_arrow_unit(values)
        missing = np.isnat(values) if missing is None else missing | np.isnat(values)
    return pa.array(values, mask=missing if missing is not None and missing.any() else None)


def _in_arrow_unit(times: NDArray[Any]) -> NDArray[Any]:
    """Times or durations in a unit that Arrow has. NumPy's conversion wraps round and truncates without a word."""
    unit, step = np.datetime_data(times.dtype)
    if unit in _ARROW_UNITS and step == 1:
        return times
    if unit not in _ARROW_UNITS:
        is_date = times.dtype.kind == "M" and unit in "YMWD"
        unit = "D" if is_date else "ns" if unit in ("ps", "fs", "as") else "s"
    converted = times.astype(f"{times.dtype.kind}8[{unit}]")
    counts = times.view(np.int64)
    # A duration in months has no exact length.
    is_vague = times.dtype.kind == "m" and np.datetime_data(times.dtype)[0] in "YM"
    changed = np.zeros(len(times), bool) if is_vague else converted.astype(times.dtype).view(np.int64) != counts
    if unit == "D":
        changed |= np.abs(converted.view(np.int64)) >= 2**31
    if changed.any():
        raise ValueError(f"its value {counts[changed][0]} in {times.dtype} is too far out or too fine for a column")
    return converted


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
    """Parquet cannot hold a tensor with no elements, so that is a list."""
    if not shape:
        return element
    if math.prod(shape):
        return pa.fixed_shape_tensor(element, list(shape))
    return pa.list_(tensor_type(element, [0] * (len(shape) - 1)))


def tensors(values: pa.Array, shape: Sequence[int]) -> pa.Array:
    if not shape:
        return values
    storage = pa.FixedSizeListArray.from_arrays(values, math.prod(shape))
    return pa.ExtensionArray.from_storage(tensor_type(values.type, shape), storage)
