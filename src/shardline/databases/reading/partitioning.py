"""Cutting a column into ranges. They are aligned to zero or to 1970, so they stay put as a window moves.

Values are counted in ticks: ones for a number, days since 1970 for a date, and microseconds for a timestamp.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pyarrow as pa

from shardline.databases.sql.columns import Column
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.statements import Value, time_as_text
from shardline.errors import SettingError
from shardline.spec.params import Params, fill, parse_shifted_time
from shardline.spec.partition import PartitionSettings, span

KEY = ("source", "partition")
MOST_RANGES = 10_000
_USUAL_RANGES = 8
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = timedelta(days=1)
_MICROSECOND = timedelta(microseconds=1)


class Partitioning:
    """The `partition` section, checked against its column."""

    def __init__(self, settings: PartitionSettings, params: Params, column: Column) -> None:
        self.column = column
        self._tick = _tick_of(column)
        self._start = self._point("start", settings.start, params, round_up=True)
        self._end = self._point("end", settings.end, params, round_up=True)
        # A day is before noon of that day, but is not closed by then.
        closed_before = self._point("closed_before", settings.closed_before, params, round_up=False)
        if self._start is not None and self._end is not None and self._end <= self._start:
            raise SettingError((*KEY, "end"), "must come after `start`, or the window holds no rows")

        if closed_before is not None:
            if self._tick:  # Whatever the settings say, rows can still arrive for a time that has not passed.
                now = (datetime.now(UTC) - _EPOCH) // self._tick
                closed_before = min(closed_before, now)
            closed_before -= self._length("lateness", settings.lateness, whole_ticks=False) or 0
        self._closed_before = closed_before
        self._every = self._length("every", settings.every, whole_ticks=True)

    @property
    def window(self) -> Range:
        return self._range(self._start, self._end)

    def cut(self, extremes: Callable[[], tuple[int, int] | None]) -> list[Range]:
        """Ranges that hold each row of the window once.

        `extremes` gives the least and the greatest value in ticks. It is asked only where the window has an open end.
        """
        edges = self._inner_edges(extremes)
        if edges and edges[-1] >= edges.start + MOST_RANGES * edges.step:
            first = time_as_text(self._value(edges[0]))
            last = time_as_text(self._value(edges[-1]))
            problem = f"cuts {first} to {last} into more than {MOST_RANGES:,} ranges"
            raise SettingError((*KEY, "every"), f"{problem}; widen it, or set `start` and `end`")
        ranges = [self._range(low, high) for low, high in pairwise([self._start, *edges, self._end])]
        return [*ranges, Range(null=True)]

    def _inner_edges(self, extremes: Callable[[], tuple[int, int] | None]) -> range:
        low = self._start
        high = self._end
        if low is None or high is None:
            least_and_greatest = extremes()
            if least_and_greatest is None:
                return range(0)
            least, greatest = least_and_greatest
            low = least if low is None else low
            high = greatest + 1 if high is None else high
        every = self._every or _usual_width(high - low)
        first_edge = (low // every + 1) * every
        return range(first_edge, high, every)

    def _point(self, name: str, text: str | None, params: Params, round_up: bool) -> int | None:
        """The setting `name` as a value of the column, in ticks."""
        if text is None:
            return None
        key = (*KEY, name)
        text = fill(text, params, key)
        if self._tick:
            since_epoch = parse_shifted_time(text, key) - _EPOCH
            return _divide_up(since_epoch, self._tick) if round_up else since_epoch // self._tick
        if not text.removeprefix("-").isdecimal():
            raise SettingError(key, f"must be a whole number for column {self.column.name!r}, not {text!r}")
        return int(text)

    def _length(self, name: str, text: str | None, whole_ticks: bool) -> int | None:
        """The setting `name` as a distance between values, in ticks."""
        if text is None:
            return None
        length = span(text)
        if self._tick is None:
            if isinstance(length, int):
                return length
            expected = "a number like 100000"
        else:
            if isinstance(length, timedelta) and not (whole_ticks and length % self._tick):
                return _divide_up(length, self._tick)
            expected = "whole days like 1d" if self._tick == _DAY else "a time like 6h"
        raise SettingError((*KEY, name), f"must be {expected} for column {self.column.name!r}, not {text!r}")

    def _range(self, low: int | None, high: int | None) -> Range:
        return Range(
            low=None if low is None else self._value(low),
            high=None if high is None else self._value(high),
            closed=high is not None and self._closed_before is not None and high <= self._closed_before,
        )

    def _value(self, ticks: int) -> Value:
        if self._tick is None:
            return ticks
        moment = (_EPOCH + ticks * self._tick).replace(tzinfo=None)
        return moment.date() if self._tick == _DAY else moment


def _tick_of(column: Column) -> timedelta | None:
    """The length of a tick, or None for a column of numbers."""
    if pa.types.is_date(column.type):
        return _DAY
    if pa.types.is_timestamp(column.type):
        return _MICROSECOND
    is_whole_decimal = pa.types.is_decimal(column.type) and column.type.scale == 0
    if pa.types.is_integer(column.type) or is_whole_decimal:
        return None
    problem = f"must be an integer, date or timestamp column, but is {column.sql_type or column.type}"
    raise SettingError((*KEY, "column"), problem)


def _usual_width(window_length: int) -> int:
    """A power of two, so that the width seldom changes as a table grows."""
    least_width = max(window_length - 1, 0) // _USUAL_RANGES
    return 2 ** least_width.bit_length()


def _divide_up(length: timedelta, tick: timedelta) -> int:
    ticks, remainder = divmod(length, tick)
    return ticks + 1 if remainder else ticks
