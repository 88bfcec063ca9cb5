"""The `source.partition` section: ranges of a column, by which a database is read."""

import re
from datetime import timedelta
from typing import Any, Self

from pydantic import field_validator, model_validator

from shardline.spec.base import Problem, Section, Text
from shardline.spec.units import length_of_time


def span(text: str) -> int | timedelta:
    """Read `100000` as a number, and `6h` as a length of time."""
    if re.fullmatch(r"\d{1,18}", text):
        return int(text)
    length = length_of_time(text)
    if length is None:
        raise ValueError(f"{text!r} is not a whole number, nor a length of time like 30min, 6h, 1d or 2w")
    return length


class PartitionSettings(Section):
    """Read a database in parallel, by ranges of one column. Rows in which it is NULL are one more partition."""

    column: Text
    """An integer, date or timestamp column of the result. It should have an index."""
    every: Text | None = None
    """The width of a range: a number, or a time like `6h` or `1d`. If not set, there are about eight ranges."""
    start: Text | None = None
    """Read only rows from this value on. `{name}` is a parameter, and a time may be shifted: `{end} - 90d`."""
    end: Text | None = None
    """Read only rows before this value. `{name}` is a parameter."""
    closed_before: Text | None = None
    """Rows before this value never change, so their ranges are read once and not checked again."""
    lateness: Text | None = None
    """How late rows may arrive, like `2d`. Ranges this close to `closed_before` are still checked."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    @field_validator("every", "lateness")
    @classmethod
    def _check_span(cls, text: str | None) -> str | None:
        if text is not None and not span(text):
            raise ValueError("must be more than zero")
        return text

    @model_validator(mode="after")
    def _check_closing(self) -> Self:
        if self.closed_before is not None and self.every is None:
            raise Problem(("every",), "is required with `closed_before`, so that ranges stay the same between runs")
        if self.lateness is not None and self.closed_before is None:
            raise Problem(("lateness",), "has no effect without `closed_before`")
        return self
