"""Cutting a column into ranges. They are aligned to zero or to 1970, so they stay put as a window moves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pyarrow as pa

from shardline.databases.columns import Column
from shardline.databases.statements import Value, as_text
from shardline.errors import SettingError
from shardline.spec.params import Params, fill, parse_time
from shardline.spec.partition import PartitionSettings, span

KEY = ("source", "partition")
BOUNDS = ("shardline_low", "shardline_high")
"""The names under which the ends of a range are bound."""
_USUAL, _MOST = 8, 10_000
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


@dataclass(frozen=True)
class Range:
    """The rows from `low` to just before `high`, or those that are NULL."""

    low: Value | None = None
    high: Value | None = None
    null: bool = False
    closed: bool = False

    def condition(self, column: str, bound: Callable[[str], str], suffix: str = "") -> tuple[str, dict[str, Value]]:
        """The SQL and its values, whose names end in `suffix`. `bound` makes a value compare with the column."""
        comparisons = []
        values: dict[str, Value] = {}
        for name, operator, value in zip(BOUNDS, (">=", "<"), (self.low, self.high), strict=True):
            if value is not None:
                comparisons.append(f"{column} {operator} {bound(f':{name}{suffix}')}")
                values[name + suffix] = value
        if comparisons:
            return " AND ".join(comparisons), values
        return f"{column} IS NULL" if self.null else f"{column} IS NOT NULL", values

    def __str__(self) -> str:
        bounds = (("from", self.low), ("before", self.high))
        text = " and ".join(f"{word} {as_text(value)}" for word, value in bounds if value is not None)
        return text or ("NULL" if self.null else "not NULL")


def spanning(ranges: Sequence[Range]) -> list[Range]:
    """One range from the first of these to the last, and that of NULLs if it is among them."""
    valued = [within for within in ranges if not within.null]
    nulls = [within for within in ranges if within.null]
    if not valued:
        return nulls
    return [Range(valued[0].low, valued[-1].high), *nulls]


@dataclass(frozen=True)
class Ranges:
    """The `partition` section, checked against its column. Values are counted in days, microseconds or ones."""

    column: Column
    unit: timedelta | None
    every: int | None
    start: int | None
    end: int | None
    closed_before: int | None

    @classmethod
    def check(cls, settings: PartitionSettings, params: Params, column: Column) -> "Ranges":
        kind, unit = column.type, None
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            unit = timedelta(days=1) if pa.types.is_date(kind) else _MICROSECOND
        elif not (pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0)):
            problem = f"must be an integer, date or timestamp column, but is {column.sql_type or kind}"
            raise SettingError((*KEY, "column"), problem)

        def width(name: str) -> int | None:
            if (text := getattr(settings, name)) is None:
                return None
            length = span(text)
            if isinstance(length, int) and unit is None:
                return length
            if isinstance(length, timedelta) and unit and not (name == "every" and length % unit):
                return -(-length // unit)
            like = "a number like 100000" if unit is None else "whole days like 1d" if unit.days else "a time like 6h"
            raise SettingError((*KEY, name), f"must be {like} for column {column.name!r}, not {text!r}")

        def point(name: str) -> int | None:
            if (text := getattr(settings, name)) is None:
                return None
            text = fill(text, params, (*KEY, name))
            if unit:  # A day is before noon of that day, but is not closed by then.
                since = parse_time(text, (*KEY, name)) - _EPOCH
                return since // unit if name == "closed_before" else -(-since // unit)
            if not text.removeprefix("-").isdecimal():
                raise SettingError((*KEY, name), f"must be a whole number for column {column.name!r}, not {text!r}")
            return int(text)

        start, end, closed = point("start"), point("end"), point("closed_before")
        if start is not None and end is not None and end <= start:
            raise SettingError((*KEY, "end"), "must come after `start`, or the window holds no rows")
        if closed is not None:
            # Whatever the settings say, rows can still arrive for a time that has not passed.
            closed = min(closed, (datetime.now(UTC) - _EPOCH) // unit) if unit else closed
            closed -= width("lateness") or 0
        return cls(column, unit, width("every"), start, end, closed)

    def cut(self, extremes: Callable[[], tuple[int, int] | None]) -> list[Range]:
        """Ranges that hold each row of the window once. `extremes` is asked only where the window has an open end."""
        low, high = self.start, self.end
        if (low is None or high is None) and (found := extremes()):
            low, high = found[0] if low is None else low, found[1] + 1 if high is None else high
        edges = range(0)
        if low is not None and high is not None:
            every = self.every or 1 << (max(high - low - 1, 0) // _USUAL).bit_length()
            edges = range((low // every + 1) * every, high, every)
        if edges[_MOST:]:
            values = f"{as_text(self._value(edges[0]))} to {as_text(self._value(edges[-1]))}"
            problem = f"cuts {values} into more than {_MOST:,} ranges; widen it, or set `start` and `end`"
            raise SettingError((*KEY, "every"), problem)
        return [self._range(*pair) for pair in pairwise([self.start, *edges, self.end])] + [Range(null=True)]

    def times(self, within: Range) -> tuple[str, int, int] | None:
        """For `Partition.times`."""
        if self.unit is None or within.low is None or within.high is None:
            return None
        low, high = (parse_time(str(edge), KEY) - _EPOCH for edge in (within.low, within.high))
        return self.column.name, low // _MICROSECOND, high // _MICROSECOND

    @property
    def window(self) -> Range:
        return self._range(self.start, self.end)

    def _range(self, low: int | None, high: int | None) -> Range:
        closed = high is not None and self.closed_before is not None and high <= self.closed_before
        return Range(
            None if low is None else self._value(low), None if high is None else self._value(high), closed=closed
        )

    def _value(self, count: int) -> Value:
        if self.unit is None:
            return count
        moment = (_EPOCH + count * self.unit).replace(tzinfo=None)
        return moment.date() if self.unit.days else moment
