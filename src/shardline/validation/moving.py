"""Columns whose values move on every night by their nature: times, identifiers and counters.

A category that was recoded from 0-299 to 300-599 looks just like an identifier that went on counting. So besides the
values, it takes one more sign: they hardly repeat, they follow the order of the rows, or the column's name says so.
"""

import math
import re

import numpy as np

from shardline.validation import calendars
from shardline.validation.profile import Column, Sample, Summary

_IDENTIFIER_NAME = re.compile(
    r"(\b(key|no|nr|num|number|ref|uuid|guid|order|invoice|ticket|session|transaction|txn|visit|event|request|booking"
    r"|basket|receipt|trip|customer|user|account)|(?<!pa)(?<!val)(?<!gr)id)$|^id\b"
)
_COUNTER_NAME = re.compile(
    r"\b(batch|run|load|job|snapshot|partition|seq|sequence|index|idx|offset|step|tick|period|night|day|date|week|month"
    r"|time|timestamp|ts|t)( (id|no|num|number|key))?$"
)
_CATEGORY_NAME = re.compile(r"zip|post|code|sku|product|item|categor|store|shop|city|region|area|type|group|class")
_CALENDAR_NAME = re.compile(r"\b(date|day|weekday|week|month|quarter|season)( name)?$")
_TOKEN = re.compile(r".*[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}.*", re.IGNORECASE)
_NUMBERED = re.compile(r"(\D*)(\d{1,15})(\D*)")

# What has fewer values, or more rows to each, is a category.
_FEWEST_IDENTIFIERS = 50
_MOST_ROWS_EACH = 50
_MOST_ROWS_EACH_UNNAMED = 5
_MOST_NIGHTS = 100
_TWENTY_YEARS = 20 * 365 * 86_400


def moves_on(name: str, old: Column, new: Column) -> bool:
    """Whether the column is of a kind that moves, and the new values can be a later part of the same series."""
    if old.identifier:
        return True
    if new.kind == "time":
        # Seconds that are read as milliseconds fall in 1970.
        return abs((new.whole.median or 0) - (old.whole.median or 0)) < _TWENTY_YEARS
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    spelled = calendars.spelling(words, old.whole)
    if spelled and spelled == calendars.spelling(words, new.whole):
        return True
    ending = " ".join(words)
    if not spelled and new.kind == "text" and _CALENDAR_NAME.search(ending):
        return True  # In another language, or a spelling of its own.
    sample = old.sample or new.sample
    if sample is None:
        return False
    if old.whole.top and new.whole.top:
        return _texts_move_on(ending, old.whole, new.whole, sample)
    if old.whole.bins and new.whole.bins:
        return _numbers_move_on(ending, old.whole, new.whole, sample)
    return False


def _texts_move_on(name: str, old: Summary, new: Summary, sample: Sample) -> bool:
    if not _shapes(old) & _shapes(new):
        return False
    tokens = all(_TOKEN.fullmatch(text) for text, _ in old.top)
    named = _IDENTIFIER_NAME.search(name) is not None
    numbered = len(_shapes(old)) == 1 and _hardly_repeats(name, sample, old.values)
    if numbered or (_rows_each(sample, old.values) <= _MOST_ROWS_EACH and (tokens or named or sample.ordered)):
        return _has_many_listed(new)
    counter = _COUNTER_NAME.search(name) is not None
    if tokens and (counter or len(old.top) == 1):
        return True
    matches = [_NUMBERED.fullmatch(text) for text, _ in (*old.top, *new.top)]
    if not all(matches) or len({(match[1], match[3]) for match in matches if match}) > 1:
        return False
    numbers = [int(match[2]) for match in matches if match]
    before = numbers[: len(old.top)]
    now = numbers[len(old.top) :]
    constant = len(before) == len(now) == 1
    return (counter or constant) and abs(max(now) - max(before)) <= _MOST_NIGHTS * len(before)


def _numbers_move_on(name: str, old: Summary, new: Summary, sample: Sample) -> bool:
    whole = all(end.is_integer() for summary in (old, new) for bin in summary.bins for end in bin[:2])
    named = _IDENTIFIER_NAME.search(name) is not None
    counter = _COUNTER_NAME.search(name) is not None
    if old.min == old.max and new.min == new.max:
        step = abs(new.bins[0][0] - old.bins[0][0])
        return whole and (named or counter or step <= max(_MOST_NIGHTS / 10, abs(old.bins[0][0]) / 10))
    many = _rows_each(sample, old.values) <= _MOST_ROWS_EACH
    if whole and named and many:
        return _keeps_pace(old, new, 5)
    counts = many and sample.ordered
    counts |= whole and (counter or (named and sample.ordered) or _hardly_repeats(name, sample, old.values))
    return counts and _is_even(old) and _is_even(new) and _keeps_pace(old, new, 2)


def _rows_each(sample: Sample, rows: int) -> float:
    """The rows to each value, by Chao's estimate of how many values the sample missed. Infinite if those are few."""
    repeats = sample.repeats
    distinct = repeats.distinct + repeats.once * (repeats.once - 1) / (2 * (repeats.twice + 1))
    return rows / distinct if repeats.distinct >= _FEWEST_IDENTIFIERS else math.inf


def _hardly_repeats(name: str, sample: Sample, rows: int) -> bool:
    """In a small table a category hardly repeats either, so a name like a category's counts against it."""
    return _rows_each(sample, rows) <= _MOST_ROWS_EACH_UNNAMED and not _CATEGORY_NAME.search(name)


def _has_many_listed(summary: Summary) -> bool:
    return len(summary.top) >= _FEWEST_IDENTIFIERS / 2


def _shapes(summary: Summary) -> set[str]:
    """The listed texts, with each run of digits as one 0. In a hexadecimal token, letters are digits too."""
    return {"token" if _TOKEN.fullmatch(text) else re.sub(r"\d+", "0", text) for text, _ in summary.top}


def _is_even(summary: Summary) -> bool:
    """Whether the numbers are spread evenly over their range, as counted ones are and measured ones rarely."""
    lows, highs, counts = np.array(summary.bins).T
    if len(counts) == 1:
        return True
    span = highs[-1] - lows[0]
    step = span / (len(counts) - 1)
    along = ((lows + highs) / 2 - lows[0] + step / 2) / (span + step)
    below = (np.cumsum(counts) - counts / 2) / counts.sum()
    return bool(np.abs(along - below).max() <= 0.15)


def _keeps_pace(old: Summary, new: Summary, factor: float) -> bool:
    """Whether the range is as wide as it was, or has changed with the number of rows, to within a factor."""
    widening = _width(new) / _width(old)
    growth = new.values / old.values
    return min(1, growth) / factor <= widening <= max(1, growth) * factor


def _width(summary: Summary) -> float:
    """The range, without the outer bins if there are many: those may hold a stand-in such as 0."""
    bins = summary.bins[1:-1] if len(summary.bins) > _FEWEST_IDENTIFIERS / 2 else summary.bins
    return bins[-1][1] - bins[0][0] + 1
