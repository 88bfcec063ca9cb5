"""Numbers in a column that must hold times."""

import numpy as np
import pyarrow as pa

from shardline.spec.sql import quoted

# Seconds from 1970 to 1980, and to 2200. No number lies between them in two units, nor does one like 202601310800.
_LEAST, _MOST = 315_532_800, 7_258_118_400
_PER_SECOND = (1, 10**3, 10**6, 10**9)
# Fewer days may be a year, and more a spreadsheet's date.
_DAYS = range(3_000, 40_000)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def as_times(numbers: pa.Array, kind: pa.DataType) -> pa.Array:
    """Counts since 1970 as dates or timestamps, and null for each number whose size does not show its unit."""
    sizes = np.abs(numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    exact = numbers if pa.types.is_integer(numbers.type) else numbers.cast(pa.float64(), safe=False)
    counts = exact.fill_null(0).to_numpy()
    microseconds = np.zeros(len(numbers), np.int64)
    known = sizes == 0
    for per_second in _PER_SECOND:
        fits = (sizes >= _LEAST * per_second) & (sizes < _MOST * per_second)
        seconds, rest = np.divmod(counts[fits].astype(np.result_type(counts, np.int64)), per_second)
        microseconds[fits] = seconds * 10**6 + np.round(rest * 10**6 / per_second).astype(np.int64)
        known |= fits
    if pa.types.is_date(kind) and pa.types.is_int32(numbers.type):  # That is how Arrow and Avro store a date.
        fits = (counts >= _DAYS.start) & (counts < _DAYS.stop)
        microseconds[fits] = counts[fits].astype(np.int64) * 86_400 * 10**6
        known |= fits
    return pa.array(microseconds, pa.timestamp("us"), mask=~known).cast(kind)


def remedy(column: str) -> str:
    name = quoted(column, "duckdb")
    return (
        f"give its unit in `source.derive`: to_timestamp({name}) for seconds since 1970, epoch_ms({name}::bigint) for "
        f"milliseconds, or strptime({name}::text, '%Y%m%d') for 20260131"
    )
