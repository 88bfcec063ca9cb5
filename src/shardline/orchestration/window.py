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


def check(pipeline: Pipeline, window: str | timedelta) -> None:
    length(window)
    if not is_used(pipeline):
        with pipeline.placing_errors():
            advice = "declare them as {start: 2026-01-01, end: 2026-02-01}, and use :start in SQL or {start} elsewhere"
            raise SettingError(("params",), f"a window needs the parameters `start` and `end`; {advice}")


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
