"""From text to typed values: which cells are missing, what type a column has, and when that type widens.

The rules look at each distinct value once, never at each row.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.errors import SettingError
from shardline.sources import spelling
from shardline.spec.source import SourceSettings

# Beside the types that users name: `empty` has had no value yet, `huge` is integers too large for 64 bits,
# and `padded` is digits with leading zeros. All three are stored as text.
Kind = str

ARROW_TYPES: dict[Kind, pa.DataType] = {
    "string": pa.string(),
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
KINDS = {arrow_type: kind for kind, arrow_type in ARROW_TYPES.items()}
DESCRIPTIONS = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "date": "a date like 2026-01-31",
    "timestamp": "a time like 2026-01-31 08:00:00",
    "timestamptz": "a time like 2026-01-31T08:00:00Z",
}
_NUMBERS, _TIMES = ("int", "huge", "float"), ("date", "timestamp", "timestamptz")
_FAMILIES = (_NUMBERS, _TIMES, ("bool",))

_MISSING_TEXT = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N")
# In a text column, these may well be values.
_MISSING_OTHERWISE = (*_MISSING_TEXT, "na", "Na", "NAN", "-nan", "-NaN", "NaT", "Null", "None", "none", "#NA")

_INT = r"[+-]?(0|[1-9]\d*)"
_EXPONENT, _INFINITY = r"([eE][+-]?\d{1,3})?", r"[+-]?(?i:inf|infinity)"
_FLOAT = rf"({_INT}(\.\d*)?|[+-]?\.\d+){_EXPONENT}|{_INFINITY}"
_ANY_FLOAT = rf"[+-]?(\d+(\.\d*)?|\.\d+){_EXPONENT}|{_INFINITY}"
_DATE = r"\d{4}-\d\d-\d\d"
_CLOCK = r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_ZONE = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"

# A column keeps a type that this share of its sampled values have; the others are then bad rows.
_MAJORITY = 0.95


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    basis: Literal["declared", "sampled", "unseen"]
    null_values: tuple[str, ...] = ()
    literal: bool = False
    decimal: str = "."
    day_first: bool | None = None

    @property
    def type(self) -> pa.DataType:
        return ARROW_TYPES.get(self.kind, pa.string())

    def widened(self, kinds: Iterable[Kind]) -> "Column":
        return replace(self, kind=reduce(join, kinds, self.kind))

    def complaint(self, value: object) -> tuple[str, str]:
        """Why a value is bad, and what to do about it."""
        reason = f"column {self.name!r} has {str(value)[:80]!r}, which is not {DESCRIPTIONS.get(self.kind, 'a number')}"
        return (reason, f"set `source.types: {{{self.name}: string}}`, or list the value in `source.null_values`")


@dataclass(frozen=True)
class Typed:
    values: pa.Array
    bad: NDArray[np.bool_] | None = None
    """The rows that cannot have the column's type."""
    wider: Kind | None = None
    """The type that the column turns out to need, in which case `values` are of no use."""
    order: str | None = None
    """What the values say of a date order that the column does not know yet. Then too they are of no use."""


def join(one: Kind, other: Kind) -> Kind:
    """The narrowest kind that holds both. The order in which kinds are joined makes no difference."""
    if "empty" in (one, other):
        return other if one == "empty" else one
    family = next((family for family in _FAMILIES if one in family and other in family), None)
    return max(one, other, key=family.index) if family else "string"


def infer(sample: pa.Table, settings: SourceSettings, delimiter: str) -> list[Column]:
    """Guess the columns from the text of their first cells."""
    seen = {name: _Seen.of(sample[name], settings) for name in sample.column_names}
    typed = {name: one for name, one in seen.items() if settings.types.get(name) != "string"}
    marks = {name: spelling.decimal_mark(one.values) for name, one in typed.items()}
    orders = {name: spelling.date_order(one.values) for name, one in typed.items()}
    # A column that settles nothing itself follows the others, if they agree.
    usual_mark, usual_order = _only(marks, (".", ",")), _only(orders, ("day", "month"))
    columns = []
    for name, one in seen.items():
        mark, order = settings.decimal or marks.get(name), orders.get(name)
        if mark == "unsettled" and not usual_mark and delimiter != ",":
            example = one.values.filter(pc.match_substring(one.values, ","))[0]
            problem = f"column {name!r} has {example}, whose comma may be a decimal mark or may group thousands"
            raise SettingError(("source", "decimal"), f'{problem}; set it to "," or "."')
        if mark == "," == delimiter and not settings.decimal and "." in marks.values():
            mark = "."  # Beside decimal points, "1,2" is more likely a list.
        order = order if order in ("day", "month") else usual_order
        day_first = settings.day_first if settings.day_first is not None or not order else order == "day"
        decimal = mark if mark in (".", ",") else usual_mark or "."
        column = Column(name, "empty", "unseen", settings.null_values, one.codes or name in settings.literal)
        columns.append(_with_kind(replace(column, decimal=decimal, day_first=day_first), one, settings))
    return columns


@dataclass(frozen=True)
class _Seen:
    """A sample's distinct values, without the missing ones."""

    values: pa.Array
    counts: NDArray[np.int64]
    codes: bool

    @classmethod
    def of(cls, sample: arrays.Column, settings: SourceSettings) -> "_Seen":
        counted = pc.value_counts(sample.drop_null())
        values = pc.utf8_trim_whitespace(counted.field("values"))
        present = ~_is_in(values, ("", *_MISSING_OTHERWISE, *settings.null_values))
        return cls(values.filter(present), counted.field("counts").to_numpy()[present], _holds_codes(values))


def _only(found: Mapping[str, str | None], choices: tuple[str, ...]) -> str | None:
    shown = [choice for choice in choices if choice in found.values()]
    return shown[0] if len(shown) == 1 else None


def _with_kind(column: Column, seen: _Seen, settings: SourceSettings) -> Column:
    if column.name in settings.types:
        return replace(column, kind=settings.types[column.name], basis="declared")
    kinds, counts = classify(spelling.plain(seen.values, column.decimal)), seen.counts
    kind = "string" if len(kinds) else "empty"
    for family in _FAMILIES if len(kinds) and "padded" not in kinds else ():
        inside = np.isin(kinds, family)
        if counts[inside].sum() >= _MAJORITY * counts.sum():
            kind = reduce(join, map(str, set(kinds[inside])))
    # With no other number beside them, (1) and (2) are marks rather than debts.
    if column.name in settings.literal or (len(kinds) and not arrays.matching(seen.values, r"\(\d+\)|\d+-").null_count):
        kind = "string"
    return replace(column, kind=kind, basis="sampled" if len(kinds) else "unseen")


def classify(values: pa.Array) -> NDArray[np.str_]:
    """The narrowest kind of each value."""
    kinds = np.full(len(values), "string", "<U11")
    left = np.arange(len(values))
    for kind in ("int", "huge", "float", "padded", "bool", "date", "timestamp", "timestamptz"):
        fits = arrays.mask(parse(values.take(left), kind).is_valid())
        kinds[left[fits]] = kind
        left = left[~fits]
    return kinds


def convert(cells: pa.Array, column: Column) -> Typed:
    """Give text cells the column's type."""
    cells = arrays.encoded(cells)
    if column.kind in ("string", "padded"):
        missing = ("", *column.null_values, *(() if column.literal else _MISSING_TEXT))
        return Typed(arrays.keep_entries(cells, ~_is_in(cells.dictionary, missing)))
    texts = pc.utf8_trim_whitespace(cells.dictionary)
    missing_texts = is_missing(texts, column)
    texts = pc.if_else(missing_texts, pa.scalar(None, pa.string()), texts)
    plain, order = texts, None
    if column.kind in _NUMBERS:
        plain = spelling.plain_numbers(texts, column.decimal)
    elif column.kind in _TIMES:
        plain = spelling.plain_times(texts, column.day_first)
        order = spelling.date_order(plain) if column.day_first is None else None
    values = parse(plain, column.kind, lenient=column.basis == "declared")
    failed = arrays.mask(values.is_null()) & ~missing_texts
    typed = Typed(pc.take(values, cells.indices, boundscheck=False), order=order)
    if not failed.any():
        return typed
    if column.basis != "declared":
        kinds = set(map(str, classify(spelling.plain(texts.filter(failed), column.decimal))))
        if column.basis == "sampled":
            # Stray text among numbers is more likely a mistake than a sign that the column is text.
            kinds = {kind for kind in kinds if join(column.kind, kind) != "string" or kind == "padded"}
        if (wider := column.widened(kinds).kind) != column.kind:
            return replace(typed, wider=wider)
    return replace(typed, bad=np.append(failed, False)[arrays.codes(cells)])


def is_missing(texts: pa.Array, column: Column) -> NDArray[np.bool_]:
    """Which cells would be missing in a column that is not text."""
    return _is_in(texts, ("", *column.null_values, *_MISSING_OTHERWISE))


def parse(texts: pa.Array, kind: Kind, lenient: bool = False) -> pa.Array:
    """The values as `kind`, and null for those that are not. `lenient` takes 007 and 7.0 for 7."""
    if kind == "int":
        texts = arrays.matching(texts, r"[+-]?\d+(\.0*)?" if lenient else _INT)
        texts = _replace(texts, r"\.0*$", "") if lenient else texts
        return arrays.try_cast(pc.ascii_ltrim(texts, "+"), pa.int64())
    if kind == "float":
        return arrays.matching(texts, _ANY_FLOAT if lenient else _FLOAT).cast(pa.float64())
    if kind in ("huge", "padded"):
        return arrays.matching(texts, _INT if kind == "huge" else r"[+-]?0\d+(\.\d*)?")
    if kind == "bool":
        words = arrays.matching(pc.ascii_lower(texts), "true|false|t|f|yes|no|y|n|1|0" if lenient else "true|false")
        return pc.match_substring_regex(words, "^[ty1]")
    if kind == "date":
        midnight = r"([ T]00:00(:00(\.0+)?)?)?" if lenient else ""
        return arrays.try_cast(pc.utf8_slice_codeunits(arrays.matching(texts, _DATE + midnight), 0, 10), pa.date32())
    if kind in ("timestamp", "timestamptz"):
        zoned = kind == "timestamptz" or lenient
        texts = arrays.matching(texts, f"{_DATE}({_CLOCK}({_ZONE})?)?" if zoned else f"{_DATE}({_CLOCK})?")
        texts = _replace(texts, r"(\.\d{6})0+", r"\1")
        if not zoned:
            return arrays.try_cast(texts, ARROW_TYPES[kind])
        texts = _replace(_replace(texts, f"^({_DATE})$", r"\1 00:00"), " ?(UTC|Z)$", "")
        texts = _replace(_replace(texts, " ([+-])", r"\1"), f"^({_DATE}{_CLOCK})$", r"\1Z")
        return arrays.try_cast(texts, ARROW_TYPES["timestamptz"]).cast(ARROW_TYPES[kind])
    return pa.nulls(len(texts), pa.string())


def _replace(texts: pa.Array, pattern: str, replacement: str) -> pa.Array:
    return pc.replace_substring_regex(texts, pattern, replacement, max_replacements=1)


def _is_in(values: pa.Array, choices: tuple[str, ...]) -> NDArray[np.bool_]:
    return arrays.mask(pc.is_in(values, pa.array(choices, pa.string())))


def _holds_codes(values: pa.Array) -> bool:
    """Whether the other values are short codes in capitals, among which NA is Namibia or North America."""
    others = values.filter(~_is_in(values, ("", "NA", "NO")))
    codes, pairs = (pc.match_substring_regex(others, pattern) for pattern in ("^[A-Z]{2,5}$", "^[A-Z]{2}$"))
    return bool(pairs.true_count and codes.true_count >= _MAJORITY * len(others))
