"""From what a driver delivers to a column's own type. A value arrives exactly, or is counted as changed, or is bad.

Any driver may deliver any column as text. That is how decimals travel, and values that fit no other way.
"""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.databases.sql import types
from shardline.databases.sql.columns import DIGITS, MONTHS, NANOSECONDS
from shardline.tables import cells
from shardline.tables.times import MICROSECONDS_PER_DAY

_FIRST_DAY = (date.min - date(1970, 1, 1)).days
_LAST_DAY = (date.max - date(1970, 1, 1)).days
_LONGEST_DURATION_DAYS = 100_000_000  # In microseconds, about the most that 64 bits hold.
_QUARTER_DAYS_PER_YEAR = 1461
_DAYS_PER_MONTH = 30
_DIGITS_ALWAYS_KEPT = 15
_INTERVAL_LAYOUT = np.dtype([("months", "<i4"), ("days", "<i4"), ("nanoseconds", "<i8")])
_UUID_BYTES = 16
_UUID_CHARACTERS = 36
_UUID_DIGIT_PLACES = np.delete(np.arange(_UUID_CHARACTERS), [8, 13, 18, 23])
_HEX_PAIRS = np.frombuffer(bytes(range(256)).hex().encode(), "<u2")

Losses = Counter[str]
"""How many values changed, by the kind of loss."""


@dataclass(frozen=True)
class Decoded:
    values: pa.Array
    bad: NDArray[np.bool_] | None = None
    """For each value, whether the type cannot hold it. None if it can hold all."""
    lost: Losses = field(default_factory=Counter)


def decode(raw: pa.Array, target: pa.DataType, null_values: tuple[str, ...] = ()) -> Decoded:
    if isinstance(raw, pa.ExtensionArray):
        raw = _uuid_texts(raw.storage) if raw.type.extension_name == "arrow.uuid" else raw.storage
    raw = arrays.decoded(raw)
    if raw.null_count == len(raw):
        return Decoded(pa.nulls(len(raw), target))
    if pa.types.is_list(target) and arrays.is_text(raw.type):
        return _decode_json_lists(raw, target, null_values)
    if pa.types.is_list(target) and arrays.is_list(raw.type):
        return _decode_lists(raw, target, null_values)

    lost: Losses = Counter()
    if arrays.is_text(raw.type) and target != pa.string():
        if null_values:
            raw = _as_missing(raw, null_values)
        if pa.types.is_decimal(target) or pa.types.is_floating(target):
            raw = _as_missing(raw, ("NaN", "nan"))
        values = _parsed(raw, target, lost)
    else:
        values = _converted(raw, target, lost)
    values = _within_calendar(values)

    # Each step has turned the values that it could not take into nulls.
    if values.null_count == raw.null_count:
        return Decoded(values, None, lost)
    bad = arrays.mask(values.is_null()) & arrays.is_valid(raw)
    return Decoded(values, bad, lost)


def _decode_lists(raw: pa.Array, target: pa.DataType, null_values: tuple[str, ...]) -> Decoded:
    items = decode(raw.flatten(), target.value_type, null_values)
    lengths = pc.list_value_length(raw).fill_null(0).to_numpy()
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    values = pa.ListArray.from_arrays(offsets, items.values, target, mask=raw.is_null())
    if items.bad is None:
        return Decoded(values, None, items.lost)
    row_of_item, _ = arrays.list_places(raw)
    bad = np.zeros(len(raw), bool)
    bad[row_of_item[items.bad]] = True
    return Decoded(values, bad, items.lost)


def _decode_json_lists(texts: pa.Array, target: pa.DataType, null_values: tuple[str, ...]) -> Decoded:
    """A list may travel as a JSON array of strings. Any other text is bad."""
    lists = pa.array(map(_json_list, texts.to_pylist()), pa.list_(pa.string()))
    decoded = _decode_lists(lists, target, null_values)
    bad = arrays.mask(lists.is_null()) & arrays.is_valid(texts)
    if decoded.bad is not None:
        bad |= decoded.bad
    return Decoded(decoded.values, bad, decoded.lost)


def _json_list(text: str | None) -> list[str | None] | None:
    try:
        items = json.loads(text or "")
    except ValueError:
        return None
    if isinstance(items, list) and all(isinstance(item, str | None) for item in items):
        return items
    return None


def _parsed(texts: pa.Array, target: pa.DataType, lost: Losses) -> pa.Array:
    if target == types.time():
        on_first_day = pc.binary_join_element_wise("1970-01-01", texts.cast(pa.string()), " ")
        return _parsed(on_first_day, types.timestamp(), lost).cast(target)
    if pa.types.is_nested(target) or target == types.duration():
        return pa.nulls(len(texts), target)
    try:
        values = texts.cast(target)
    except pa.ArrowInvalid:
        values = _parsed_leniently(texts, target, lost)
    if target == pa.float64():
        lost[DIGITS] += _count_rounded(texts, values)
    return values


def _parsed_leniently(texts: pa.Array, target: pa.DataType, lost: Losses) -> pa.Array:
    if pa.types.is_timestamp(target):
        lost[NANOSECONDS] += pc.match_substring_regex(texts, r"\.\d{6}0*[1-9]").true_count
        texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d+", r"\1")
    if target in cells.KINDS:
        return cells.parse(texts, cells.KINDS[target], lenient=True)
    return arrays.try_cast(texts, target)


def _count_rounded(texts: pa.Array, floats: pa.Array) -> int:
    """How many of the numbers have other digits as floats."""
    is_long = arrays.mask(pc.greater(pc.binary_length(texts), _DIGITS_ALWAYS_KEPT)) & arrays.is_valid(floats)
    if not is_long.any():
        return 0
    given = _significant_digits(texts.filter(is_long))
    kept = _significant_digits(floats.filter(is_long).cast(pa.string()))
    return pc.not_equal(given, kept).true_count


def _significant_digits(numbers: pa.Array) -> pa.Array:
    without_point_or_exponent = pc.replace_substring_regex(numbers, r"[eE].*|\.", "")
    return pc.ascii_trim(without_point_or_exponent, "+-0")


def _converted(raw: pa.Array, target: pa.DataType, lost: Losses) -> pa.Array:
    if raw.type == target:
        return raw
    if pa.types.is_interval(raw.type):
        return _durations(raw, lost)
    if pa.types.is_temporal(raw.type) and getattr(raw.type, "unit", None) == "ns" and target != pa.string():
        return _in_microseconds(raw, lost).view(target)
    if target == types.time() and raw.type == types.duration():  # A TIME may arrive as either.
        return raw.view(target)
    if target == pa.bool_() and pa.types.is_integer(raw.type):
        is_flag = pc.is_in(raw, pa.array([0, 1], raw.type))
        return pc.if_else(is_flag, raw.cast(target), None)
    if pa.types.is_floating(target) and not pa.types.is_floating(raw.type) and raw.type != pa.bool_():
        if pa.types.is_integer(raw.type):
            with suppress(pa.ArrowInvalid):
                return raw.cast(target)
        return _parsed(raw.cast(pa.string()), target, lost)  # Arrow's own cast of a decimal is not the nearest float.
    return arrays.try_cast(raw, target)


def _in_microseconds(times: pa.Array, lost: Losses) -> pa.Array:
    nanoseconds = times.view(pa.int64()).fill_null(0).to_numpy()
    lost[NANOSECONDS] += int(np.count_nonzero(nanoseconds % 1000))
    # The largest number stands for infinity, and would pass for a day in 2262.
    is_infinite = np.abs(nanoseconds) == np.iinfo(np.int64).max
    return pa.array(nanoseconds // 1000, mask=arrays.mask(times.is_null()) | is_infinite)


def _durations(intervals: pa.Array, lost: Losses) -> pa.Array:
    """Lengths of time from months, days and nanoseconds. In quarters of a day, a year is a whole number."""
    first_byte = intervals.offset * _INTERVAL_LAYOUT.itemsize
    parts = np.frombuffer(intervals.buffers()[1], _INTERVAL_LAYOUT, len(intervals), first_byte)
    is_present = arrays.is_valid(intervals)
    all_months = parts["months"].astype(np.int64)
    lost[MONTHS] += int(np.count_nonzero(all_months[is_present]))

    months = np.fmod(all_months, 12)
    years = (all_months - months) // 12
    days = months * _DAYS_PER_MONTH + parts["days"]
    quarter_days = years * _QUARTER_DAYS_PER_YEAR + days * 4
    fits = np.abs(quarter_days) < 4 * _LONGEST_DURATION_DAYS
    microseconds = quarter_days * (MICROSECONDS_PER_DAY // 4) + parts["nanoseconds"] // 1000
    return pa.array(microseconds, types.duration(), mask=~(is_present & fits))


def _within_calendar(values: pa.Array) -> pa.Array:
    """Drivers turn `infinity` and its like into numbers that no calendar has. They become null here, and so bad."""
    if pa.types.is_date32(values.type):
        numbers = values.view(pa.int32())
        first = _FIRST_DAY
        last = _LAST_DAY
    elif pa.types.is_timestamp(values.type):
        numbers = values.view(pa.int64())
        first = _FIRST_DAY * MICROSECONDS_PER_DAY
        last = (_LAST_DAY + 1) * MICROSECONDS_PER_DAY - 1
    elif values.type == types.time():
        numbers = values.view(pa.int64())
        first = 0
        last = MICROSECONDS_PER_DAY - 1
    else:
        return values
    is_inside = pc.and_(pc.greater_equal(numbers, first), pc.less_equal(numbers, last))
    return pc.if_else(is_inside, values, None) if is_inside.false_count else values


def _uuid_texts(uuids: pa.Array) -> pa.Array:
    count = len(uuids)
    octets = np.frombuffer(uuids.buffers()[1] or b"", np.uint8, count * _UUID_BYTES, uuids.offset * _UUID_BYTES)
    characters = np.full((count, _UUID_CHARACTERS), ord("-"), np.uint8)
    characters[:, _UUID_DIGIT_PLACES] = _HEX_PAIRS[octets].view(np.uint8).reshape(-1, 2 * _UUID_BYTES)
    offsets = np.arange(count + 1, dtype=np.int32) * _UUID_CHARACTERS
    texts = pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(characters))
    return pc.if_else(uuids.is_valid(), texts, None) if uuids.null_count else texts


def _as_missing(texts: pa.Array, spellings: tuple[str, ...]) -> pa.Array:
    is_missing = pc.is_in(texts, pa.array(spellings, texts.type))
    return pc.if_else(is_missing, None, texts) if is_missing.true_count else texts
