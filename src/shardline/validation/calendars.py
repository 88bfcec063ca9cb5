"""Recognising times that are stored as numbers or as text."""

import re
from collections.abc import Sequence

import numpy as np

from shardline.tensors.backends.arrow import Array
from shardline.validation.profile import Summary

# The rest may be stand-ins for a missing time, such as 0 or "unknown".
_LEAST_SHARE = 0.8
_SECONDS_AT_1990 = 631_152_000
_SECONDS_AT_2100 = 4_102_444_800
_UNITS_PER_SECOND = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_DIGITS_AFTER_MONTH = {"yyyymm": 0, "yyyymmdd": 2, "yyyymmddhh": 4, "yyyymmddhhmm": 6, "yyyymmddhhmmss": 8}

# A small number says nothing by itself, so the parts of a date are known by how their column's name ends.
_RANGES_OF_PARTS = {
    r"year|yr": (1900, 2100),
    r"quarter|qtr": (1, 4),
    r"month|mon|mnth|month of year": (0, 12),
    r"week|wk|woy|week of year|weekofyear": (0, 53),
    r"weekday|wday|dow|day of week|dayofweek|week day": (0, 7),
    r"day|dom|mday|day of month|dayofmonth": (0, 31),
    r"doy|yday|day of year|dayofyear": (1, 366),
    r"weekend|holiday|workday|workingday|working day|business day": (0, 1),
    r"yyyyww|yearweek|week": (190001, 210053),
    r"date|dt|ds|day": (10_000, 80_000),  # Days since 1970, or a spreadsheet's since 1900.
}
# As in "visits per week", which is no week.
_RATE = re.compile(r"\b(per|last|past|next|this|each|a)\b")

_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
)
_WEEKDAY = "(mon|fri|sun)(day)?|tue(s|sday)?|wed(nesday)?|thu(rs?|rsday)?|sat(urday)?|weekday|weekend"
_YEAR = r"(?<!\d)(19|20)\d\d"
_TEXT_PATTERNS = {
    "year first": rf".*{_YEAR}([-/._]?(0[1-9]|1[0-2])[-/._]?[0-3]\d.*|[-/._](0?[1-9]|1[0-2])(\D.*)?)",
    "year and month": rf"{_YEAR}m?(0[1-9]|1[0-2])",
    "year last": rf"([0-3]?\d[-/.])?[0-3]?\d[-/.]{_YEAR}(\D.*)?|[0-3]?\d/[0-3]?\d/\d\d( .*)?",
    "week or quarter": rf"(fy)?{_YEAR}[- ]?(w\d\d?|q[1-4])|(w\d\d?|q[1-4])([- /]{_YEAR})?",
    "month's name": rf"(({_WEEKDAY}),? )?([\d\W]|st|nd|rd|th)*({_MONTH})([\d\W].*)?",
    "weekday's name": _WEEKDAY,
}


def spelling(words: Sequence[str], summary: Summary) -> str | None:
    """How a column spells times, or None if it holds none. `words` are those of its name."""
    if summary.top:
        return _spelling_of_texts(summary)
    if summary.bins:
        return _spelling_of_numbers(" ".join(words), summary)
    return None


def _spelling_of_texts(summary: Summary) -> str | None:
    texts, counts = zip(*summary.top, strict=True)
    for spelled, pattern in _TEXT_PATTERNS.items():
        matches = [re.fullmatch(pattern, text, re.IGNORECASE) is not None for text in texts]
        if np.average(matches, weights=counts) >= _LEAST_SHARE:
            return spelled
    return None


def _spelling_of_numbers(column_name: str, summary: Summary) -> str | None:
    lows, highs, counts = np.array(summary.bins).T
    readings = _readings(column_name, np.array([lows, highs]))
    # A week's number can also be read as a month's. So the last readings, which go by the name, decide first.
    for spelled, fits in reversed(readings.items()):
        both_ends_fit = np.all(fits, axis=0)
        if np.average(both_ends_fit, weights=counts) >= _LEAST_SHARE:
            return spelled
    return None


def _readings(column_name: str, numbers: Array) -> dict[str, Array]:
    """For each way to spell a time as a number, which of these numbers can be one."""
    is_whole = numbers == np.floor(numbers)
    readings = {}
    for layout, digits in _DIGITS_AFTER_MONTH.items():
        year, month = np.divmod(numbers // 10**digits, 100)
        day = numbers // 10 ** (digits - 2) % 100 if digits else 1
        readings[layout] = is_whole & _within(year, 1900, 2100) & _within(month, 1, 12) & _within(day, 1, 31)
    for unit, per_second in _UNITS_PER_SECOND.items():
        readings[unit] = _within(numbers / per_second, _SECONDS_AT_1990, _SECONDS_AT_2100)
    if _RATE.search(column_name):
        return readings
    for ending, (low, high) in _RANGES_OF_PARTS.items():
        if re.search(rf"\b({ending})( (no|num|number|key|id))?$", column_name):
            # Here no number may stand for a missing time: one out of range shows that the column is something else.
            readings[ending] = np.full(numbers.shape, np.all(is_whole & _within(numbers, low, high)))
    return readings


def _within(numbers: Array | int, low: float, high: float) -> Array:
    return np.logical_and(numbers >= low, numbers <= high)
