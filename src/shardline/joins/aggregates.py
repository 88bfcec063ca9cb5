"""The functions of `aggregate`: which columns each takes, what type it gives, and its value for many windows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.joins import folds
from shardline.joins.folds import Floats, Windows
from shardline.joins.timeline import Integers
from shardline.spec.joins import Function

MICROSECONDS_PER_SECOND = 1e6


@dataclass(frozen=True)
class Frame:
    """Their rows that have a value and meet the condition, in the order of the timeline, and our windows on them."""

    values: pa.Array
    times: Integers
    windows: Windows
    at: Integers
    """For each window, when its prediction is made."""

    @cached_property
    def numbers(self) -> Floats:
        values = self.values if self.values.type == pa.float64() else self.values.cast(pa.float64(), safe=False)
        return values.to_numpy()

    @cached_property
    def sums(self) -> Floats:
        return folds.sums(self.numbers, self.windows)

    @cached_property
    def latest(self) -> pa.Array:
        """The place of each window's last row, or a null."""
        return pa.array(self.windows.ends - 1, mask=self.windows.counts == 0)

    def floats(self, results: Floats, fewest: int = 1) -> pa.Array:
        """The results, missing where a window has too few values or its infinities cancel."""
        return pa.array(results, mask=(self.windows.counts < fewest) | np.isnan(results))


def _count(frame: Frame) -> pa.Array:
    return pa.array(frame.windows.counts)


def _sum(frame: Frame) -> pa.Array:
    return frame.floats(frame.sums)


def _mean(frame: Frame) -> pa.Array:
    return frame.floats(frame.sums / frame.windows.counts)


def _std(frame: Frame) -> pa.Array:
    variances = folds.squared_deviations(frame.numbers, frame.windows) / (frame.windows.counts - 1)
    return frame.floats(np.sqrt(variances), fewest=2)


def _extreme(choose: np.ufunc, frame: Frame) -> pa.Array:
    is_decimal = pa.types.is_decimal(frame.values.type)
    values = frame.numbers if is_decimal else frame.values.to_numpy(zero_copy_only=False)
    extremes = folds.extremes(values, frame.windows, choose)
    return pa.array(extremes, _ordered_type(frame.values.type), mask=frame.windows.counts == 0)


def _last(frame: Frame) -> pa.Array:
    return frame.values.take(frame.latest)


def _distinct(frame: Frame) -> pa.Array:
    values = frame.values
    if pa.types.is_floating(values.type):
        values = pc.add(values, 0.0)  # Adding 0 turns -0 into 0.
    codes = values.dictionary_encode().indices.to_numpy()
    return pa.array(folds.distinct_counts(codes.astype(np.int64), frame.windows))


def _since(frame: Frame) -> pa.Array:
    microseconds = pc.subtract(pa.array(frame.at), pa.array(frame.times).take(frame.latest))
    return pc.divide(microseconds.cast(pa.float64(), safe=False), MICROSECONDS_PER_SECOND)


def _is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def _is_ordered(kind: pa.DataType) -> bool:
    tests = (_is_number, pa.types.is_timestamp, pa.types.is_date, pa.types.is_duration)
    return any(test(kind) for test in tests)


def _is_scalar(kind: pa.DataType) -> bool:
    return not arrays.is_compound(kind)


def _ordered_type(kind: pa.DataType) -> pa.DataType:
    return pa.float64() if pa.types.is_decimal(kind) else kind


@dataclass(frozen=True)
class Aggregate:
    compute: Callable[[Frame], pa.Array]
    result_type: Callable[[pa.DataType], pa.DataType]
    """From the type of its column."""
    accepts: Callable[[pa.DataType], bool] = lambda kind: True
    needs: str = ""
    """What it accepts, in words."""
    is_count: bool = False
    """Whether it is 0 over no rows, rather than missing."""


AGGREGATES: dict[Function, Aggregate] = {
    "count": Aggregate(_count, lambda kind: pa.int64(), is_count=True),
    "sum": Aggregate(_sum, lambda kind: pa.float64(), _is_number, "numbers"),
    "mean": Aggregate(_mean, lambda kind: pa.float64(), _is_number, "numbers"),
    "min": Aggregate(partial(_extreme, np.minimum), _ordered_type, _is_ordered, "numbers or times"),
    "max": Aggregate(partial(_extreme, np.maximum), _ordered_type, _is_ordered, "numbers or times"),
    "std": Aggregate(_std, lambda kind: pa.float64(), _is_number, "numbers"),
    "last": Aggregate(_last, lambda kind: kind),
    "distinct": Aggregate(_distinct, lambda kind: pa.int64(), _is_scalar, "single values", is_count=True),
    "since": Aggregate(_since, lambda kind: pa.float64()),
}
