"""Where a task's rows lie in the window and among the splits, as far as an earlier read of them tells.

A task's result is stored under its placement, and not under the parameters and split times of its run. So it serves
every run that places the same rows alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from shardline.sources.reader import Reader, Tally
from shardline.spec.params import Param
from shardline.tables.arrow_types import table_from_text, table_text
from shardline.tables.window import Verdict


class Ranges(BaseModel):
    """The least and greatest values in a task's rows, before `where` has left any out."""

    model_config = ConfigDict(defer_build=True)

    bounds: str | None
    """`Window.bounds_of` each batch, as `table_text`. None if there is no window, or they are not known."""
    times: tuple[int, int] | None
    """Those of the split's time column in microseconds, if it has any value."""
    assumed: dict[str, Param]
    """The parameters by which the source left rows unread. The ranges hold only while these keep their values."""

    @classmethod
    def of(cls, reader: Reader, tallies: Sequence[Tally], assumed: dict[str, Param]) -> Self:
        bounds = None
        if reader.window:
            tables = [table for tally in tallies for table in tally.bounds]
            tables = tables or [reader.window.bounds_of(reader.expressions.schema.empty_table())]
            if all(table is not None for table in tables):
                bounds = table_text(pa.concat_tables(tables))
        times = [time for tally in tallies for time in tally.times]
        return cls(bounds=bounds, times=(min(times), max(times)) if times else None, assumed=assumed)


@dataclass(frozen=True)
class Placement:
    identity: Any
    """All that the window and the split times decide about the rows, as plain data."""
    is_outside: bool = False
    """No row is in the window."""
    first_output: int = 0
    """The output whose file comes first in the result. If all rows go to one split, it is that one."""

    def ordered(self, outputs: Sequence[str]) -> list[str]:
        """The outputs in the order of the result's files."""
        first = outputs[self.first_output]
        return [first, *(output for output in outputs if output != first)]


def place(reader: Reader, ranges_by_task: Sequence[Ranges | None]) -> list[Placement]:
    """The placement of each task. One whose ranges are unknown depends on every parameter and split time."""
    usable = {index: ranges for index, ranges in enumerate(ranges_by_task) if ranges and _holds(ranges, reader)}
    verdicts = {}
    if reader.window:
        bounds = {index: table_from_text(ranges.bounds) for index, ranges in usable.items() if ranges.bounds}
        verdicts = dict(zip(bounds, reader.window.judge(list(bounds.values())), strict=True))

    no_verdict = Verdict(is_outside=False, values=reader.window_values)
    placements = []
    for index in range(len(ranges_by_task)):
        if index in usable:
            placements.append(_placement(reader, usable[index], verdicts.get(index, no_verdict)))
        else:
            placements.append(Placement(["unknown", reader.window_values, reader.split_starts]))
    return placements


def _holds(ranges: Ranges, reader: Reader) -> bool:
    return ranges.assumed.items() <= reader.window_values.items()


def _placement(reader: Reader, ranges: Ranges, verdict: Verdict) -> Placement:
    if verdict.is_outside:
        return Placement(["outside", ranges.assumed], is_outside=True)
    values = ranges.assumed | verdict.values
    if ranges.times is None:
        return Placement([values])
    low, high = ranges.times
    first_split = sum(start <= low for start in reader.split_starts)
    cuts = [start for start in reader.split_starts if low < start <= high]
    if cuts:
        return Placement([values, first_split, cuts])
    return Placement([values], first_output=first_split)
