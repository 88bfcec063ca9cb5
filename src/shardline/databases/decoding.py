"""From what a driver delivers to a column's own type. A value arrives exactly, or is counted as changed, or is bad.

Any driver may deliver any column as text. That is how decimals travel, and values that fit no other way.
"""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.databases.columns import DIGITS, DURATION, MONTHS, NANOSECONDS, TIME
from shardline.tables import cells

_DAY = 86_400_000_000
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # The years 1 to 9999.
_HEX = np.frombuffer(b"".join(b"%02x" % byte for byte in range(256)), "<u2")
_UUID_DIGITS = np.delete(np.arange(36), [8, 13, 18, 23])


@dataclass(frozen=True)
class Decoded:
    values: pa.Array
    bad: NDArray[np.bool_] | None = None
    lost: Counter[str] = field(default_factory=Counter)
    """How many values changed, by cause."""


def decode(wire: pa.Array, kind: pa.DataType, null_values: tuple[str, ...] = ()) -> Decoded:
    if isinstance(wire, pa.ExtensionArray):
        wire = _uuids(wire.storage) if wire.type.extension_name == "arrow.uuid" else wire.storage
    wire = arrays.decoded(wire)
    if wire.null_count == len(wire):
        return Decoded(pa.nulls(len(wire), kind))
    if pa.types.is_list(kind) and arrays.is_text(wire.type):
        return _json_lists(wire, kind, null_values)
    if pa.types.is_list(kind) and arrays.is_list(wire.type):
        return _lists(wire, kind, null_values)
    lost: Counter[str] = Counter()
    if arrays.is_text(wire.type) and kind != pa.string():
        wire = _without(wire, null_values) if null_values else wire
        if pa.types.is_decimal(kind) or pa.types.is_floating(kind):
            wire = _without(wire, ("NaN", "nan"))
        values = _parsed(wire, kind, lost)
    else:
        values = _converted(wire, kind, lost)
    values = _within_calendar(values)
    if values.null_count == wire.null_count:
        return Decoded(values, None, lost)
    return Decoded(values, arrays.mask(values.is_null()) & arrays.mask(wire.is_valid()), lost)


def _lists(wire: pa.Array, kind: pa.DataType, null_values: tuple[str, ...]) -> Decoded:
    items = decode(wire.flatten(), kind.value_type, null_values)
    lengths = pc.list_value_length(wire).fill_null(0).to_numpy()
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    values = pa.ListArray.from_arrays(offsets, items.values, kind, mask=wire.is_null())
    if items.bad is None:
        return Decoded(values, None, items.lost)
    return Decoded(values, np.bincount(arrays.list_places(wire)[0][items.bad], minlength=len(wire)) > 0, items.lost)


def _json_lists(texts: pa.Array, kind: pa.DataType, null_values: tuple[str, ...]) -> Decoded:
    """A list may travel as a JSON array of strings. Any other text is bad."""
    lists = pa.array(map(_json_list, texts.to_pylist()), pa.list_(pa.string()))
    decoded = _lists(lists, kind, null_values)
    bad = arrays.mask(lists.is_null()) & arrays.mask(texts.is_valid())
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


def _parsed(texts: pa.Array, kind: pa.DataType, lost: Counter[str]) -> pa.Array:
    if kind == TIME:
        return _parsed(_join("1970-01-01 ", texts), pa.timestamp("us"), lost).cast(TIME)
    if pa.types.is_nested(kind) or kind == DURATION:
        return pa.nulls(len(texts), kind)
    try:
        values = texts.cast(kind)
    except pa.ArrowInvalid:
        if pa.types.is_timestamp(kind):
            lost[NANOSECONDS] += pc.match_substring_regex(texts, r"\.\d{6}0*[1-9]").true_count
            texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d+", r"\1")
        values = (
            cells.parse(texts, cells.KINDS[kind], lenient=True) if kind in cells.KINDS else arrays.try_cast(texts, kind)
        )
    if kind == pa.float64():
        long = arrays.mask(pc.greater(pc.binary_length(texts), 15)) & arrays.mask(values.is_valid())
        if long.any():
            kept = _digits(values.filter(long).cast(pa.string()))
            lost[DIGITS] += pc.not_equal(_digits(texts.filter(long)), kept).true_count
    return values


def _digits(numbers: pa.Array) -> pa.Array:
    """The significant digits."""
    return pc.ascii_trim(pc.replace_substring_regex(numbers, r"[eE].*|\.", ""), "+-0")


def _converted(wire: pa.Array, kind: pa.DataType, lost: Counter[str]) -> pa.Array:
    if wire.type == kind:
        return wire
    if pa.types.is_interval(wire.type):
        return _durations(wire, lost)
    if pa.types.is_temporal(wire.type) and getattr(wire.type, "unit", None) == "ns" and kind != pa.string():
        nanos = wire.view(pa.int64()).fill_null(0).to_numpy()
        lost[NANOSECONDS] += int(np.count_nonzero(nanos % 1000))
        # DuckDB's infinity is the largest number, which would pass for a day in 2262.
        missing = arrays.mask(wire.is_null()) | (np.abs(nanos) == np.iinfo(np.int64).max)
        return pa.array(nanos // 1000, mask=missing).view(kind)
    if kind == TIME and wire.type == DURATION:  # MySQL's TIME is either.
        return wire.view(TIME)
    if kind == pa.bool_() and pa.types.is_integer(wire.type):
        return pc.if_else(pc.is_in(wire, pa.array([0, 1], wire.type)), wire.cast(kind), None)
    if pa.types.is_floating(kind) and not pa.types.is_floating(wire.type) and wire.type != pa.bool_():
        if pa.types.is_integer(wire.type):
            with suppress(pa.ArrowInvalid):
                return wire.cast(kind)
        return _parsed(wire.cast(pa.string()), kind, lost)  # Arrow's own cast of a decimal is not the nearest float.
    return arrays.try_cast(wire, kind)


def _durations(intervals: pa.Array, lost: Counter[str]) -> pa.Array:
    layout = np.dtype([("months", "<i4"), ("days", "<i4"), ("nanos", "<i8")])
    parts = np.frombuffer(intervals.buffers()[1], layout, len(intervals), intervals.offset * layout.itemsize)
    present = arrays.mask(intervals.is_valid())
    months = parts["months"].astype(np.int64)
    lost[MONTHS] += int(np.count_nonzero(months[present]))
    quarter_days = (months - np.fmod(months, 12)) // 12 * 1461 + (np.fmod(months, 12) * 30 + parts["days"]) * 4
    fits = np.abs(quarter_days) < 4 * 100_000_000
    return pa.array(quarter_days * (_DAY // 4) + parts["nanos"] // 1000, DURATION, mask=~(present & fits))


def _within_calendar(values: pa.Array) -> pa.Array:
    """Drivers turn `infinity` and its like into numbers that no calendar has. They become null here, and so bad."""
    if pa.types.is_date32(values.type):
        numbers, low, high = values.view(pa.int32()), _FIRST_DAY, _LAST_DAY
    elif pa.types.is_timestamp(values.type):
        numbers, low, high = values.view(pa.int64()), _FIRST_DAY * _DAY, (_LAST_DAY + 1) * _DAY - 1
    elif values.type == TIME:
        numbers, low, high = values.view(pa.int64()), 0, _DAY - 1
    else:
        return values
    inside = pc.and_(pc.greater_equal(numbers, low), pc.less_equal(numbers, high))
    return pc.if_else(inside, values, None) if inside.false_count else values


def _uuids(raw: pa.Array) -> pa.Array:
    octets = np.frombuffer(raw.buffers()[1] or b"", np.uint8, len(raw) * 16, raw.offset * 16)
    text = np.full((len(raw), 36), ord("-"), np.uint8)
    text[:, _UUID_DIGITS] = _HEX[octets].view(np.uint8).reshape(-1, 32)
    offsets = np.arange(len(raw) + 1, dtype=np.int32) * 36
    values = pa.StringArray.from_buffers(len(raw), pa.py_buffer(offsets), pa.py_buffer(text))
    return pc.if_else(raw.is_valid(), values, None) if raw.null_count else values


def _without(texts: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    found = pc.is_in(texts, pa.array(missing, texts.type))
    return pc.if_else(found, None, texts) if found.true_count else texts


def _join(prefix: str, texts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(prefix, texts.cast(pa.string()), "")
