"""How many of our rows a join matched, and how old the matches were, in a form that parts can add up."""

from collections.abc import Sequence

import pyarrow as pa
from pydantic import BaseModel

from shardline.compute import arrays
from shardline.joins.aggregates import MICROSECONDS_PER_SECOND
from shardline.store.details import Ages, Matches
from shardline.tensors.statistics import Bins, Sketch


class _AgeSketch(Sketch):
    BINS = 256


_SKETCH = _AgeSketch([])
_SKETCH_SCHEMA = pa.schema({"low": pa.float64(), "high": pa.float64(), "count": pa.int64(), "shift": pa.int8()})


class MatchCounts(BaseModel):
    """Of one join in one part."""

    rows: int
    matched: int
    without_key: int
    ages: dict[str, list[int | float]]
    """The columns of a sketch of the seconds."""

    @classmethod
    def of(cls, ours: pa.Table, ages: pa.ChunkedArray) -> "MatchCounts":
        """`ours` has the columns that the join reads, and `ages` is the `AGE` of the same rows."""
        seconds = arrays.whole(ages.drop_null()).to_numpy() / MICROSECONDS_PER_SECOND
        return cls(
            rows=len(ours),
            matched=len(seconds),
            without_key=len(ours) - len(ours.drop_null()),
            ages=_SKETCH.summarise(seconds).to_pydict(),
        )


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
