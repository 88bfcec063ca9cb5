"""Numbers in a column that must hold times."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.spec.sql import quoted
from shardline.tables.times import MICROSECONDS_PER_DAY


class Unit(NamedTuple):
    per_second: int
    least: float
    """Counts from this size on are taken to be in the unit."""
    most: float


MICROSECONDS = "microseconds"
# The sizes of seconds, milliseconds and nanoseconds reach from 1980 to 2200. Those of microseconds start above
# 21991231235959, which is a time written as digits, and end with the year 9999.
UNITS = {
    "seconds": Unit(1, 3.15e8, 7.26e9),
    "milliseconds": Unit(10**3, 3.15e11, 7.26e12),
    MICROSECONDS: Unit(10**6, 2.2e13, 2.54e17),
    "nanoseconds": Unit(10**9, 3.15e17, 7.26e18),
}
# Fewer days may be a year, and more a spreadsheet's date.
_DAYS = range(3_000, 40_000)
_MICROSECONDS_PER_SECOND = 10**6


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def units_shown(numbers: pa.Array) -> dict[str, NDArray[np.bool_]]:
    """Each unit that the size of some number suggests, and which numbers those are."""
    sizes = np.abs(numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    fitting = {name: (sizes >= unit.least) & (sizes < unit.most) for name, unit in UNITS.items()}
    return {name: fits for name, fits in fitting.items() if fits.any()}


def as_times(numbers: pa.Array, kind: pa.DataType, units: Collection[str]) -> pa.Array:
    """Counts since 1970 as dates or timestamps, and null for each whose size does not suggest one of the `units`.

    A time near 1970 has the size of one in a coarser unit. So a caller who allows several must see that a column
    shows only one.
    """
    exact = numbers if pa.types.is_integer(numbers.type) else numbers.cast(pa.float64(), safe=False)
    counts = exact.fill_null(1).to_numpy()  # No unit takes 1, so a null stays one.
    microseconds = np.zeros(len(numbers), np.int64)
    known = counts == 0
    for unit, fits in units_shown(numbers).items():
        if unit in units:
            per_second = UNITS[unit].per_second
            seconds, rest = np.divmod(counts[fits].astype(np.result_type(counts, np.int64)), per_second)
            fraction = np.round(rest * _MICROSECONDS_PER_SECOND / per_second)
            microseconds[fits] = seconds.astype(np.int64) * _MICROSECONDS_PER_SECOND + fraction.astype(np.int64)
            known |= fits
    if pa.types.is_date(kind) and pa.types.is_int32(numbers.type):  # That is how Arrow and Avro store a date.
        fits = (counts >= _DAYS.start) & (counts < _DAYS.stop)
        microseconds[fits] = counts[fits].astype(np.int64) * MICROSECONDS_PER_DAY
        known |= fits
    return pa.array(microseconds, pa.timestamp("us"), mask=~known).cast(kind)


def remedy(column: str) -> str:
    """How the user can say what unit a column's numbers have."""
    name = quoted(column, "duckdb")
    return (
        f"give its unit in `source.derive`: to_timestamp({name}) for seconds since 1970, epoch_ms({name}::bigint) for "
        f"milliseconds, make_timestamp({name}::bigint) for microseconds, or strptime({name}::text, '%Y%m%d')"
    )
