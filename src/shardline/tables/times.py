"""Times as microseconds since 1970. Those too far out for 64 bits would wrap round to other times."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.errors import InputError
from shardline.tables import limits

MICROSECONDS_PER_DAY = 86_400 * 10**6
_MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1}
_LARGEST = 2**63 - 2


def check_range(where: object, name: str, column: arrays.Column) -> None:
    """Refuse a column with a time, at any depth, that 64 bits of microseconds cannot hold."""
    for leaf in arrays.leaves(arrays.whole(column)):
        values = leaf.dictionary if pa.types.is_dictionary(leaf.type) else leaf
        is_coarse = pa.types.is_timestamp(values.type) and values.type.unit in ("s", "ms")
        if not (is_coarse or pa.types.is_date64(values.type)):
            continue
        largest = _LARGEST // _MICROSECONDS[_unit(values.type)]
        ends = pc.min_max(values.view(pa.int64())).as_py().values()
        if any(end is not None and abs(end) > largest for end in ends):
            problem = f"has a time more than {limits.YEARS:,} years from 1970, which is the limit"
            raise InputError(f"column {name!r} of {where} {problem}; mend it, or list the others in `source.select`")


def microseconds(column: arrays.Column) -> NDArray[np.int64]:
    """Dates or times as microseconds since 1970, which saturate where they would wrap. A null is 0."""
    values = arrays.whole(column)
    if pa.types.is_date32(values.type):
        values = values.cast(pa.timestamp("s"))
    unit = _unit(values.type)
    numbers = values.view(pa.int64())
    counts = (numbers.fill_null(0) if numbers.null_count else numbers).to_numpy()
    if unit == "ns":
        return counts // 1000
    largest = _LARGEST // _MICROSECONDS[unit]
    return saturated(counts, largest) * _MICROSECONDS[unit]


def saturated(counts: NDArray[np.int64], largest: int) -> NDArray[np.int64]:
    """As `np.clip` within ±largest, which takes longer to check its arguments than to clip a few values."""
    return np.minimum(np.maximum(counts, -largest), largest)


def _unit(kind: pa.DataType) -> str:
    """What a timestamp or a date64 counts."""
    return "ms" if pa.types.is_date64(kind) else str(kind.unit)
