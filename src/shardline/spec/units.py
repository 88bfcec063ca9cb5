"""Sizes and lengths of time. Every setting that takes one spells it in the same way."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from shardline.spec.numbers import DIGITS

_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
# No date may lie so far back that a calendar lacks it.
_LONGEST_SECONDS = 1000 * 365 * _SECONDS["d"]
_AMOUNT = re.compile(rf"(?P<number>{DIGITS})\s*(?P<unit>[a-z]*)")


def _amount(text: str, units: Mapping[str, float]) -> float | None:
    """A number with a unit, in the smallest of `units`. None if the text is no such thing."""
    match = _AMOUNT.fullmatch(text.strip())
    if match is None or match["unit"] not in units:
        return None
    return float(match["number"]) * units[match["unit"]]


def length_of_time(text: str) -> timedelta | None:
    """None unless it is a number with a unit, like 30min or 2w."""
    seconds = _amount(text, _SECONDS)
    if seconds is None or seconds > _LONGEST_SECONDS:
        return None
    return timedelta(seconds=seconds)


def _as_bytes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    size = _amount(value.lower(), _BYTES)
    if size is None:
        raise ValueError(f"{value!r} is not a size; write one like 64MB or 512KiB")
    return int(size)


def _as_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    seconds = _amount(value, {**_SECONDS, "": 1, "ms": 0.001})
    if seconds is None:
        raise ValueError(f"{value!r} is not a duration; write one like 90s, 10m or 6h")
    return seconds


Size = Annotated[int, BeforeValidator(_as_bytes, json_schema_input_type=int | str), Field(gt=0)]
"""In bytes."""
Duration = Annotated[float, BeforeValidator(_as_seconds, json_schema_input_type=float | str), Field(gt=0)]
"""In seconds."""
