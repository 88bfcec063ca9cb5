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
_MOST_ROWS_PER_VALUE = 50
_MOST_ROWS_PER_VALUE_UNNAMED = 5
# How far a counter of nights may have gone on. One with no such name may go a tenth as far, or by a tenth of itself.
_MOST_NIGHTS = 100
# By what factor the width of a range may differ from what the number of rows suggests.
_PACE_OF_NAMED = 5
_PACE_OF_UNNAMED = 2
# How far the cumulative distribution of evenly spread numbers may lie from a straight line.
_MOST_UNEVENNESS = 0.15
_TWENTY_YEARS = 20 * 365 * 86_400


def moves_on(name: str, old: Column, new: Column) -> bool:
    """Whether the column is of a kind that moves, and the new values can be a later part of the same series."""
    if old.identifier:
        return True
    if new.kind == "time":
        # Seconds that are read as milliseconds fall in 1970.
        return abs((new.whole.median or 0) - (old.whole.median or 0)) < _TWENTY_YEARS
    words = _words(name)
    plain_name = " ".join(words)
    spelling = calendars.spelling(words, old.whole)
    if spelling and spelling == calendars.spelling(words, new.whole):
        return True
    if not spelling and new.kind == "text" and _CALENDAR_NAME.search(plain_name):
        return True  # In another language, or a spelling of its own.
    sample = old.sample or new.sample
    if sample is None:
        return False
    if old.whole.top and new.whole.top:
        return _texts_move_on(plain_name, old.whole, new.whole, sample)
    if old.whole.bins and new.whole.bins:
        return _numbers_move_on(plain_name, old.whole, new.whole, sample)
    return False


def _words(name: str) -> list[str]:
    """Those of a name in snake case or camel case, in lower case and without digits."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.lower())


def _texts_move_on(name: str, old: Summary, new: Summary, sample: Sample) -> bool:
    old_shapes = _shapes(old)
    if old_shapes.isdisjoint(_shapes(new)):
        return False
    are_tokens = all(_TOKEN.fullmatch(text) for text, _ in old.top)
    are_serial_numbers = len(old_shapes) == 1 and _hardly_repeats(name, sample, old.values)
    has_sign_of_identifier = are_tokens or sample.ordered or _IDENTIFIER_NAME.search(name) is not None
    are_many = _rows_per_value(sample, old.values) <= _MOST_ROWS_PER_VALUE
    if are_serial_numbers or (are_many and has_sign_of_identifier):
        return _has_many_listed(new)

    is_named_counter = _COUNTER_NAME.search(name) is not None
    if are_tokens and (is_named_counter or len(old.top) == 1):
        return True
    is_constant = len(old.top) == 1 and len(new.top) == 1
    return (is_named_counter or is_constant) and _counts_on_in_text(old, new)


def _counts_on_in_text(old: Summary, new: Summary) -> bool:
    """Whether all texts are the same words around a number, as in run-17, and that number has not gone far."""
    surroundings = set()
    numbers = []
    for text, _ in (*old.top, *new.top):
        match = _NUMBERED.fullmatch(text)
        if match is None:
            return False
        prefix, digits, suffix = match.groups()
        surroundings.add((prefix, suffix))
        numbers.append(int(digits))
    old_count = len(old.top)
    step = abs(max(numbers[old_count:]) - max(numbers[:old_count]))
    return len(surroundings) == 1 and step <= _MOST_NIGHTS * old_count


def _numbers_move_on(name: str, old: Summary, new: Summary, sample: Sample) -> bool:
    are_whole = old.has_whole_bins and new.has_whole_bins
    is_named_identifier = _IDENTIFIER_NAME.search(name) is not None
    is_named_counter = _COUNTER_NAME.search(name) is not None
    if old.min == old.max and new.min == new.max:
        old_value = old.bins[0].low
        is_small_step = abs(new.bins[0].low - old_value) <= max(_MOST_NIGHTS, abs(old_value)) / 10
        return are_whole and (is_named_identifier or is_named_counter or is_small_step)

    are_many = _rows_per_value(sample, old.present) <= _MOST_ROWS_PER_VALUE
    if are_whole and is_named_identifier and are_many:
        return _keeps_pace(old, new, _PACE_OF_NAMED)
    is_ordered_identifier = is_named_identifier and sample.ordered
    has_sign_of_counter = is_named_counter or is_ordered_identifier or _hardly_repeats(name, sample, old.present)
    may_count = (are_many and sample.ordered) or (are_whole and has_sign_of_counter)
    return may_count and _is_even(old) and _is_even(new) and _keeps_pace(old, new, _PACE_OF_UNNAMED)


def _rows_per_value(sample: Sample, rows: int) -> float:
    """The rows to each value, by Chao's estimate of how many values the sample missed. Infinite if those are few."""
    repeats = sample.repeats
    if repeats.distinct < _FEWEST_IDENTIFIERS:
        return math.inf
    missed = repeats.once * (repeats.once - 1) / (2 * (repeats.twice + 1))
    return rows / (repeats.distinct + missed)


def _hardly_repeats(name: str, sample: Sample, rows: int) -> bool:
    """In a small table a category hardly repeats either, so a name like a category's counts against it."""
    return _rows_per_value(sample, rows) <= _MOST_ROWS_PER_VALUE_UNNAMED and not _CATEGORY_NAME.search(name)


def _has_many_listed(summary: Summary) -> bool:
    return len(summary.top) >= _FEWEST_IDENTIFIERS / 2


def _shapes(summary: Summary) -> set[str]:
    return {_shape(text) for text, _ in summary.top}


def _shape(text: str) -> str:
    """The text with each run of digits as one 0. All hexadecimal tokens have one shape."""
    if _TOKEN.fullmatch(text):
        return "token"
    return re.sub(r"\d+", "0", text)


def _is_even(summary: Summary) -> bool:
    """Whether the numbers are spread evenly over their range, as counted ones are and measured ones rarely."""
    lows, highs, counts = np.array(summary.bins).T
    if len(counts) == 1:
        return True
    span = highs[-1] - lows[0]
    step = span / (len(counts) - 1)
    share_of_range = ((lows + highs) / 2 - lows[0] + step / 2) / (span + step)
    share_of_rows = (np.cumsum(counts) - counts / 2) / counts.sum()
    return bool(np.abs(share_of_range - share_of_rows).max() <= _MOST_UNEVENNESS)


def _keeps_pace(old: Summary, new: Summary, factor: float) -> bool:
    """Whether the range is as wide as it was, or has changed with the number of rows, to within a factor."""
    widening = _width(new) / _width(old)
    growth = new.present / old.present
    return min(1, growth) / factor <= widening <= max(1, growth) * factor


def _width(summary: Summary) -> float:
    """The range, without the outer bins if there are many: those may hold a 0 that means missing."""
    bins = summary.bins
    if len(bins) > _FEWEST_IDENTIFIERS / 2:
        bins = bins[1:-1]
    return bins[-1].high - bins[0].low + 1
