"""Warnings for where the types of `time` and `at` suggest that rows become visible too soon."""

from collections.abc import Iterator

import pyarrow as pa

from shardline.joins.checking import Side
from shardline.joins.join import MICROSECONDS_PER_DAY, Join, as_times
from shardline.spec.sql import quoted


def time_warnings(join: Join, ours: Side, theirs: Side) -> Iterator[str]:
    at = join.settings.at
    time = join.settings.time
    if at is None or time is None or at in ours.unseen or time in theirs.unseen:
        return

    if join.delay < MICROSECONDS_PER_DAY and _holds_days(theirs, time) and not _holds_days(ours, at):
        problem = f"{time!r} holds whole days, so a row is visible from the start of its day"
        remedy = f"set `joins.{join.name}.delay: 1d`"
        if _has_zone(ours, at):
            remedy += ", or longer by the hours that its days end after UTC's"
        yield f"{join.name}: {problem}; if it tells of the whole day, {remedy}"

    # A date of theirs is covered above, by its delay.
    if _has_zone(ours, at) != _has_zone(theirs, time) and not pa.types.is_date(theirs.type_of(time)):
        bare = time if _has_zone(ours, at) else at
        problem = f"of {at!r} and {time!r}, only {bare!r} has no time zone, and was taken for UTC"
        remedy = f"timezone('America/New_York', {quoted(bare, 'duckdb')}::TIMESTAMP)"
        yield f"{join.name}: {problem}; if it is local time, `derive` can say so, as in {remedy}"


def _has_zone(side: Side, column: str) -> bool:
    return getattr(side.type_of(column), "tz", None) is not None


def _holds_days(side: Side, column: str) -> bool:
    """Whether its first values are all dates, or midnights, as pandas saves dates."""
    examples = side.examples(column)
    return len(examples) > 0 and not (as_times(examples) % MICROSECONDS_PER_DAY).any()
