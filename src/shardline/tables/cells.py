"""From text to typed values: which cells are missing, what type a value has, and when a column's type widens.

The rules look at each distinct value once, never at each row.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import reduce
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.tables import spelling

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
_NUMBERS = ("int", "huge", "float")
TIMES = ("date", "timestamp", "timestamptz")
FAMILIES = (_NUMBERS, TIMES, ("bool",))
"""Within a family, each kind holds the values of those before it."""

MISSING_TEXT = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N")
# In a text column, these may well be values.
MISSING_OTHERWISE = (*MISSING_TEXT, "na", "Na", "NAN", "-nan", "-NaN", "NaT", "Null", "None", "none", "#NA")

_INT = r"[+-]?(0|[1-9]\d*)"
_INT64 = r"[+-]?(0|[1-9]\d{0,18})"
_EXPONENT = r"([eE][+-]?\d{1,3})?"
_INFINITY = r"[+-]?(?i:inf|infinity)"
_FLOAT = rf"({_INT}(\.\d*)?|[+-]?\.\d+){_EXPONENT}|{_INFINITY}"
_ANY_FLOAT = rf"[+-]?(\d+(\.\d*)?|\.\d+){_EXPONENT}|{_INFINITY}"
_DATE = r"\d{4}-\d\d-\d\d"
_CLOCK = r"[ T]\d\d:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    basis: Literal["declared", "sampled", "unseen"]
    null_values: tuple[str, ...] = ()
    literal: bool = False
    decimal: str = "."
    day_first: bool | None = None
    decimal_assumed: bool = False
    """Neither a setting nor a sampled value showed the decimal mark, and the file may well use a comma."""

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
    doubts: Mapping[str, str] = field(default_factory=dict)
    """For each way in which values lost digits or were read by a guess, the first such cell: see `doubt_notice`."""


def join(one: Kind, other: Kind) -> Kind:
    """The narrowest kind that holds both. The order in which kinds are joined makes no difference."""
    if "empty" in (one, other):
        return other if one == "empty" else one
    family = next((family for family in FAMILIES if one in family and other in family), None)
    return max(one, other, key=family.index) if family else "string"


def classify(values: pa.Array) -> NDArray[np.str_]:
    """The narrowest kind of each value."""
    kinds = np.full(len(values), "string", "<U11")
    left = np.arange(len(values))
    for kind in ("int", "huge", "float", "padded", "bool", "date", "timestamp", "timestamptz"):
        if not len(left):
            break
        fits = arrays.mask(parse(values.take(left), kind).is_valid())
        kinds[left[fits]] = kind
        left = left[~fits]
    return kinds


def convert(cells: pa.Array, column: Column) -> Typed:
    """Give text cells the column's type."""
    cells = arrays.encoded(cells)
    if column.kind in ("string", "padded"):
        missing = ("", *column.null_values, *(() if column.literal else MISSING_TEXT))
        return Typed(arrays.keep_entries(cells, ~arrays.is_among(cells.dictionary, missing)))
    texts = pc.utf8_trim_whitespace(cells.dictionary)
    missing_texts = is_missing(texts, column)
    texts = pc.if_else(missing_texts, pa.scalar(None, pa.string()), texts)
    plain = texts
    order = None
    if column.kind in _NUMBERS:
        plain = spelling.plain_numbers(texts, column.decimal)
    elif column.kind in TIMES:
        plain = spelling.plain_times(texts, column.day_first)
        order = spelling.first_date_order(plain) if column.day_first is None else None
    values = parse(plain, column.kind, lenient=column.basis == "declared")
    failed = arrays.mask(values.is_null()) & ~missing_texts
    doubts = _doubts(texts, plain, values, column)
    typed = Typed(pc.take(values, cells.indices, boundscheck=False), order=order, doubts=doubts)
    if not failed.any():
        return typed
    if column.basis != "declared":
        kinds = set(map(str, classify(spelling.plain(texts.filter(failed), column.decimal))))
        if column.basis == "sampled":
            # Stray text among numbers is more likely a mistake than a sign that the column is text.
            kinds = {kind for kind in kinds if join(column.kind, kind) != "string" or kind == "padded"}
        wider = column.widened(kinds).kind
        if wider != column.kind:
            return replace(typed, wider=wider)
    return replace(typed, bad=np.append(failed, False)[arrays.codes(cells)])


def _doubts(texts: pa.Array, plain: pa.Array, values: pa.Array, column: Column) -> dict[str, str]:
    """`texts` are the cells as written, `plain` the same in the plain spelling, and `values` what they became."""
    doubtful: dict[str, NDArray[np.bool_]] = {}
    if column.kind == "float":
        doubtful["rounded"] = _is_rounded(plain, values)
    if column.kind in ("timestamp", "timestamptz"):
        doubtful["nanoseconds"] = arrays.contains(plain, r"\.\d{6}0*[1-9]")
    if column.kind == "timestamptz" and column.basis != "declared":
        doubtful["no zone"] = arrays.contains(plain, f"^{_DATE}({_CLOCK})?$")
    if column.kind in _NUMBERS and column.decimal_assumed:
        doubtful["comma"] = arrays.contains(texts, r"^\D?\d{1,3},\d{3}\D?$")
    converted = arrays.mask(values.is_valid())
    places = {cause: np.flatnonzero(mask & converted) for cause, mask in doubtful.items()}
    return {cause: texts[int(rows[0])].as_py() for cause, rows in places.items() if len(rows)}


def _is_rounded(texts: pa.Array, values: pa.Array) -> NDArray[np.bool_]:
    """Marks the first whole number that its float does not equal, and the finite numbers that became infinite."""
    large = arrays.mask(pc.greater_equal(pc.abs(values), 2.0**53))
    if not large.any():
        return large
    rounded = arrays.mask(pc.is_inf(values)) & ~arrays.contains(texts, _INFINITY)
    whole = large & arrays.contains(texts, r"^[+-]?\d+(\.0*)?$")
    for place in np.flatnonzero(whole):
        if Decimal(texts[place].as_py()) != values[place].as_py():
            rounded[place] = True
            break
    return rounded


def doubt_notice(name: str, cause: str, example: str) -> str:
    """What to tell the user of an entry in `Typed.doubts`."""
    as_text = f"`source.types: {{{name}: string}}` keeps them as written"
    endings = {
        "rounded": f"numbers like {example[:40]}, which were rounded to fit a float; {as_text}",
        "nanoseconds": f"times like {example[:60]}, which were cut to the microsecond; {as_text}",
        "no zone": f"times with a zone and without, and those like {example[:60]} were read as UTC; {as_text}",
        "comma": f'numbers like {example}, whose comma was read as grouping thousands; else set `source.decimal: ","`',
    }
    return f"column {name!r} has {endings[cause]}"


def is_missing(texts: pa.Array, column: Column) -> NDArray[np.bool_]:
    """Which cells would be missing in a column that is not text."""
    return arrays.is_among(texts, ("", *column.null_values, *MISSING_OTHERWISE))


def parse(texts: pa.Array, kind: Kind, lenient: bool = False) -> pa.Array:
    """The values as `kind`, and null for those that are not. `lenient` takes 007 and 7.0 for 7.

    A time is cut to the microsecond.
    """
    if kind == "int":
        texts = arrays.matching(texts, r"[+-]?\d+(\.0*)?" if lenient else _INT64)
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
        texts = _replace(texts, r"(\.\d{6})\d+", r"\1")
        if not zoned:
            return arrays.try_cast(texts, ARROW_TYPES[kind])
        texts = _replace(_replace(texts, f"^({_DATE})$", r"\1 00:00"), " ?(UTC|Z)$", "")
        texts = _replace(_replace(texts, " ([+-])", r"\1"), f"^({_DATE}{_CLOCK})$", r"\1Z")
        return arrays.try_cast(texts, ARROW_TYPES["timestamptz"]).cast(ARROW_TYPES[kind])
    return pa.nulls(len(texts), pa.string())


def _replace(texts: pa.Array, pattern: str, replacement: str) -> pa.Array:
    return pc.replace_substring_regex(texts, pattern, replacement, max_replacements=1)
