"""Casting a column of numbers at once, if it is spelled so plainly that no rule of `cells` has anything to say."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

LARGEST_EXACT_FLOAT = 2.0**53
_ZERO = ord("0")
_NINE = ord("9")
_MINUS = ord("-")


def cast(cells: pa.Array, to: pa.DataType) -> pa.Array | None:
    """The cells as int64 or float64. None unless each is null, or digits with at most a minus and a point."""
    if cells.type != pa.string() or cells.null_count == len(cells):
        return None
    _, offset_buffer, data_buffer = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[cells.offset : cells.offset + len(cells) + 1]
    data = np.frombuffer(data_buffer or b"", np.uint8)[: offsets[-1]]
    # Between a minus and a nine lie a point, a slash and the digits. The cast refuses a slash.
    characters = data[offsets[0] :]
    if not len(characters) or characters.min() < _MINUS or characters.max() > _NINE:
        return None
    if _has_leading_zero(data, offsets):
        return None
    try:
        numbers = cells.cast(to)
    except pa.ArrowInvalid:
        return None
    may_be_rounded = pa.types.is_floating(to) and pc.max(pc.abs(numbers)).as_py() >= LARGEST_EXACT_FLOAT
    return None if may_be_rounded else numbers


def _has_leading_zero(data: NDArray[np.uint8], offsets: NDArray[np.int32]) -> bool:
    """Whether a cell has a zero and another digit at its start, or after its minus. That marks a code."""
    starts = offsets[:-1].astype(np.intp)
    starts += data.take(starts, mode="clip") == _MINUS
    at_zero = np.flatnonzero(data.take(starts, mode="clip") == _ZERO)
    seconds = starts[at_zero] + 1
    is_within_cell = seconds < offsets[at_zero + 1]
    return bool((data[seconds[is_within_cell]] >= _ZERO).any())
