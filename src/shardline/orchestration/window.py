"""From a run's scheduled time to the `start` and `end` parameters of its pipeline file."""

import re
from datetime import UTC, datetime, timedelta

from shardline.errors import InputError, SettingError
from shardline.spec.pipeline import Pipeline
from shardline.spec.units import length_of_time

NAMES = ("start", "end")
_SHORTEST_DAY = timedelta(hours=23)  # When the clocks go forward.


def length(window: str | timedelta) -> timedelta:
    found = length_of_time(window) if isinstance(window, str) else window
    if not isinstance(found, timedelta) or found <= timedelta(0):
        raise InputError(f"{str(window)!r} is not the length of a window; write one like 90m, 12h, 30d or 4w")
    return found


def is_used(pipeline: Pipeline) -> bool:
    return any(name in pipeline.params for name in NAMES)


def check(pipeline: Pipeline, window: str | timedelta, overrides: str = "") -> None:
    """`overrides` is the text of any settings that a run will replace."""
    length(window)
    use = 'write :start and :end in `source.query`, or "{start}" and "{end}" in `source.uri` or `source.partition`'
    with pipeline.placing_errors():
        if not is_used(pipeline):
            declare = "declare them as {start: 2026-01-01, end: 2026-02-01}"
            raise SettingError(("params",), f"a window needs the parameters `start` and `end`; {declare}, and {use}")
        if not re.search(rf"[:{{]({'|'.join(NAMES)})\b", f"{pipeline.portable()} {overrides}"):
            problem = f"{pipeline.name} never uses its parameters `start` and `end`, so the window would limit nothing"
            raise SettingError(("params",), f"{problem}; {use}")


def params(pipeline: Pipeline, start: datetime, end: datetime) -> dict[str, str]:
    """Those of `start` and `end` that the pipeline declares.

    One whose default is a date gets a date, in the zone of the times given, unless the window is less than a day.
    """
    found = {}
    for name, time in zip(NAMES, (start, end), strict=True):
        if name in pipeline.params:
            by_day = re.fullmatch(r"\d{4}-\d\d-\d\d", str(pipeline.params[name])) and end - start >= _SHORTEST_DAY
            found[name] = time.date().isoformat() if by_day else time.astimezone(UTC).isoformat(timespec="seconds")
    return found
