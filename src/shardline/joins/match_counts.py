"""How many of our rows a join matched, and how old the matches were, in a form that parts can add up."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from shardline.compute import arrays
from shardline.joins.aggregates import MICROSECONDS_PER_SECOND
from shardline.joins.join import MICROSECONDS_PER_DAY, as_times
from shardline.store.details import Ages, Matches
from shardline.tensors.statistics import Bins, Sketch


class _AgeSketch(Sketch):
    BINS = 256


_LAST_DAYS = 2
_SKETCH = _AgeSketch([])
_SKETCH_SCHEMA = pa.schema({"low": pa.float64(), "high": pa.float64(), "count": pa.int64(), "shift": pa.int8()})


class MatchCounts(BaseModel):
    """Of one join in some rows of one part."""

    rows: int
    matched: int
    without_key: int
    ages: dict[str, list[int | float]]
    """The columns of a sketch of the seconds."""
    day: int | None
    """If these are the rows of one of the part's last days, its number since 1970."""


def of_part(ours: pa.Table, ages: pa.ChunkedArray, times: pa.ChunkedArray | None) -> list[MatchCounts]:
    """The counts of each of the part's last days by `times`, and those of its other rows.

    `ours` has the columns that the join reads, and `ages` is the `AGE` of the same rows.
    """
    has_key = np.ones(len(ours), bool)
    for column in ours.columns:
        if column.null_count:
            has_key &= arrays.is_valid(column)

    counts = []
    for day, is_counted in _rows_by_day(times, len(ours)).items():
        seconds = arrays.whole(ages.filter(is_counted).drop_null()).to_numpy() / MICROSECONDS_PER_SECOND
        counts.append(
            MatchCounts(
                rows=np.count_nonzero(is_counted),
                matched=len(seconds),
                without_key=np.count_nonzero(is_counted & ~has_key),
                ages=_SKETCH.summarise(seconds).to_pydict(),
                day=day,
            )
        )
    return counts


def _rows_by_day(times: pa.ChunkedArray | None, rows: int) -> dict[int | None, NDArray[np.bool_]]:
    """A mask for each of the last days, and under None one for all other rows."""
    masks: dict[int | None, NDArray[np.bool_]] = {None: np.ones(rows, bool)}
    if times is None or times.null_count == rows:  # A column with no value may have any type.
        return masks
    has_time = arrays.is_valid(times)
    days = as_times(times) // MICROSECONDS_PER_DAY
    last_day = int(days[has_time].max())
    for day in range(last_day, last_day - _LAST_DAYS, -1):
        masks[day] = has_time & (days == day)
        masks[None] &= ~masks[day]
    return masks


def total_of_last_days(parts: Sequence[MatchCounts], has_time: bool) -> Matches | None:
    """None if no row has a time."""
    last_day = max((part.day for part in parts if part.day is not None), default=None)
    if last_day is None:
        return None
    return total([part for part in parts if part.day is not None and part.day > last_day - _LAST_DAYS], has_time)


def total(parts: Sequence[MatchCounts], has_time: bool) -> Matches:
    matched = sum(part.matched for part in parts)
    return Matches(
        rows=sum(part.rows for part in parts),
        matched=matched,
        without_key=sum(part.without_key for part in parts),
        ages=_ages(parts) if has_time and matched else None,
    )


def _ages(parts: Sequence[MatchCounts]) -> Ages:
    sketch = _SKETCH.merge(pa.concat_tables(pa.table(part.ages, _SKETCH_SCHEMA) for part in parts))
    least, median, p95, most = Bins.of(sketch).quantiles([0, 0.5, 0.95, 1]).tolist()
    return Ages(min=least, median=median, p95=p95, max=most)
