"""From a run's scheduled time to the `start` and `end` parameters of its pipeline file."""

import re
from datetime import UTC, datetime, timedelta

from shardline.errors import InputError, SettingError
from shardline.spec.pipeline import Pipeline
from shardline.spec.units import length_of_time

NAMES = ("start", "end")
_SHORTEST_DAY = timedelta(hours=23)  # When the clocks go forward.
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_USE_OF_A_NAME = re.compile(r"[:{](start|end)\b")
_HOW_TO_USE = 'write :start and :end in `source.query`, or "{start}" and "{end}" in `source.uri` or `source.partition`'


def length(window: str | timedelta) -> timedelta:
    parsed = length_of_time(window) if isinstance(window, str) else window
    if not isinstance(parsed, timedelta) or parsed <= timedelta(0):
        raise InputError(f"{str(window)!r} is not the length of a window; write one like 90m, 12h, 30d or 4w")
    return parsed


def declared(pipeline: Pipeline) -> list[str]:
    """Those of `start` and `end` that are among the pipeline's parameters."""
    return [name for name in NAMES if name in pipeline.params]


def check(pipeline: Pipeline, window: str | timedelta, overrides: str = "") -> None:
    """Refuse a window that would limit nothing. `overrides` is the text of any settings that a run will replace."""
    length(window)
    with pipeline.placing_errors():
        if not declared(pipeline):
            problem = "a window needs the parameters `start` and `end`"
            remedy = f"declare them as {{start: 2026-01-01, end: 2026-02-01}}, and {_HOW_TO_USE}"
            raise SettingError(("params",), f"{problem}; {remedy}")
        if not _USE_OF_A_NAME.search(f"{pipeline.portable()} {overrides}"):
            problem = f"{pipeline.name} never uses its parameters `start` and `end`, so the window would limit nothing"
            raise SettingError(("params",), f"{problem}; {_HOW_TO_USE}")


def params(pipeline: Pipeline, start: datetime, end: datetime) -> dict[str, str]:
    """The values of those of `start` and `end` that the pipeline declares.

    One whose default is a date gets a date, in the zone of the times given, unless the window is less than a day.
    """
    times = {"start": start, "end": end}
    spans_a_day = end - start >= _SHORTEST_DAY
    values = {}
    for name in declared(pipeline):
        if spans_a_day and _DATE.fullmatch(str(pipeline.params[name])):
            values[name] = times[name].date().isoformat()
        else:
            values[name] = times[name].astimezone(UTC).isoformat(timespec="seconds")
    return values
