"""From text to typed values: which cells are missing, what type a value has, and which values do not fit.

The rules look at each distinct value once, never at each row. A column of plain numbers needs none of them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.spec.numbers import EXPONENT, INFINITY, NUMBER, SIGN
from shardline.tables import plain_numbers, spelling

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
VALUE_KINDS = ("int", "huge", "float", "padded", "bool", *TIMES, "string")
"""Those that one value can have. It has the first that it fits."""

MISSING_TEXT = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N")
# In a text column, these may well be values.
MISSING_OTHERWISE = (*MISSING_TEXT, "na", "Na", "NAN", "-nan", "-NaN", "NaT", "Null", "None", "none", "#NA")

# A leading zero marks a code, so only the lenient patterns take one.
_INT = SIGN + r"(0|[1-9]\d*)"
_INT64 = SIGN + r"(0|[1-9]\d{0,18})"
_LENIENT_INT = SIGN + r"\d+(\.0*)?"
_FLOAT = rf"({_INT}(\.\d*)?|{SIGN}\.\d+){EXPONENT}|{INFINITY}"
_LENIENT_FLOAT = f"{NUMBER}|{INFINITY}"
_PADDED = SIGN + r"0\d+(\.\d*)?"
_DATE = r"\d{4}-\d\d-\d\d"
_CLOCK = r"[ T]\d\d:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"


@dataclass(frozen=True)
class Column:
    """How the text cells of one column are read."""

    name: str
    kind: Kind
    basis: Literal["declared", "sampled", "unseen"]
    """Where the kind comes from: the settings, the first cells, or later cells because the first were empty."""
    null_values: tuple[str, ...] = ()
    literal: bool = False
    """Whether NA, null and their like are values in a text column."""
    decimal: str = "."
    day_first: bool | None = None
    decimal_assumed: bool = False
    """Neither a setting nor a sampled value showed the decimal mark, and the file may well use a comma."""
    disproved_by: tuple[Kind, ...] = ()
    """A value that does not fit is reported if it has one of these kinds. Any other makes a bad row."""

    @property
    def type(self) -> pa.DataType:
        return ARROW_TYPES.get(self.kind, pa.string())

    def complaint(self, value: object) -> tuple[str, str]:
        """Why a value is bad, and what to do about it."""
        reason = f"column {self.name!r} has {str(value)[:80]!r}, which is not {DESCRIPTIONS.get(self.kind, 'a number')}"
        return (reason, f"list the value in `source.null_values`, or set `source.types: {{{self.name}: string}}`")


@dataclass(frozen=True)
class Typed:
    """What became of one column's cells."""

    values: pa.Array
    bad: NDArray[np.bool_] | None = None
    """The rows that cannot have the column's type."""
    misfits: tuple[Kind, ...] = ()
    """Those of `Column.disproved_by` that were met. If there are any, `values` are of no use."""
    order: str | None = None
    """What the values say of a date order that the column does not know yet. Then too they are of no use."""
    doubts: Mapping[str, str] = field(default_factory=dict)
    """For each way in which values lost digits or were read by a guess, the first such cell."""


def classify(values: pa.Array) -> NDArray[np.str_]:
    """The narrowest kind of each value."""
    kinds = np.full(len(values), "string", "<U11")
    unclassified = np.arange(len(values))
    for kind in VALUE_KINDS[:-1]:
        if not len(unclassified):
            break
        fits = arrays.is_valid(parse(values.take(unclassified), kind))
        kinds[unclassified[fits]] = kind
        unclassified = unclassified[~fits]
    return kinds


def convert(cells: pa.Array, column: Column) -> Typed:
    """Give text cells the column's type."""
    if column.kind in ("int", "float") and column.decimal == "." and not column.null_values:
        numbers = plain_numbers.cast(cells, column.type)
        if numbers is not None:
            return Typed(numbers)
    cells = arrays.encoded(cells)
    if column.kind in ("string", "padded"):
        missing = ["", *column.null_values]
        if not column.literal:
            missing += MISSING_TEXT
        return Typed(arrays.keep_entries(cells, ~arrays.is_among(cells.dictionary, missing)))

    texts = pc.utf8_trim_whitespace(cells.dictionary)
    is_missing = arrays.is_among(texts, ("", *column.null_values, *MISSING_OTHERWISE))
    texts = pc.if_else(is_missing, pa.scalar(None, pa.string()), texts)
    plain = texts
    order = None
    if column.kind in _NUMBERS:
        plain = spelling.plain_numbers(texts, column.decimal)
    elif column.kind in TIMES:
        plain = spelling.plain_times(texts, column.day_first)
        if column.day_first is None:
            order = spelling.first_date_order(plain)
    values = parse(plain, column.kind, lenient=column.basis == "declared")
    doubts = _doubts(texts, plain, values, column)
    typed = Typed(pc.take(values, cells.indices, boundscheck=False), order=order, doubts=doubts)

    failed = arrays.mask(values.is_null()) & ~is_missing
    if not failed.any():
        return typed
    if column.disproved_by:
        kinds = set(classify(spelling.plain(texts.filter(failed), column.decimal)).tolist())
        misfits = tuple(kind for kind in column.disproved_by if kind in kinds)
        if misfits:
            return replace(typed, misfits=misfits)
    return replace(typed, bad=arrays.by_code(failed, cells))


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
    converted = arrays.is_valid(values)
    places = {cause: np.flatnonzero(mask & converted) for cause, mask in doubtful.items()}
    return {cause: texts[int(rows[0])].as_py() for cause, rows in places.items() if len(rows)}


def _is_rounded(texts: pa.Array, values: pa.Array) -> NDArray[np.bool_]:
    """Marks the first whole number that its float does not equal, and the finite numbers that became infinite."""
    large = arrays.mask(pc.greater_equal(pc.abs(values), plain_numbers.LARGEST_EXACT_FLOAT))
    if not large.any():
        return large
    rounded = arrays.mask(pc.is_inf(values)) & ~arrays.contains(texts, INFINITY)
    whole = large & arrays.contains(texts, r"^[+-]?\d+(\.0*)?$")
    for place in np.flatnonzero(whole):
        if Decimal(texts[place].as_py()) != values[place].as_py():
            rounded[place] = True
            break
    return rounded


def parse(texts: pa.Array, kind: Kind, lenient: bool = False) -> pa.Array:
    """The values as `kind`, and null for those that are not. `lenient` takes 007 and 7.0 for 7.

    A time is cut to the microsecond.
    """
    match kind:
        case "int":
            return _parse_integers(texts, lenient)
        case "float":
            return arrays.matching(texts, _LENIENT_FLOAT if lenient else _FLOAT).cast(pa.float64())
        case "huge":
            return arrays.matching(texts, _INT)
        case "padded":
            return arrays.matching(texts, _PADDED)
        case "bool":
            words = "true|false|t|f|yes|no|y|n|1|0" if lenient else "true|false"
            return pc.match_substring_regex(arrays.matching(pc.ascii_lower(texts), words), "^[ty1]")
        case "date":
            return _parse_dates(texts, lenient)
        case "timestamp" if not lenient:
            texts = arrays.matching(texts, f"{_DATE}({_CLOCK})?")
            return arrays.try_cast(_to_microseconds(texts), ARROW_TYPES[kind])
        case "timestamp" | "timestamptz":
            return _parse_zoned_times(texts).cast(ARROW_TYPES[kind])
        case _:
            return pa.nulls(len(texts), pa.string())


def _parse_integers(texts: pa.Array, lenient: bool) -> pa.Array:
    digits = arrays.matching(texts, _LENIENT_INT if lenient else _INT64)
    if lenient:
        digits = _replace(digits, r"\.0*$", "")
    return arrays.try_cast(pc.ascii_ltrim(digits, "+"), pa.int64())


def _parse_dates(texts: pa.Array, lenient: bool) -> pa.Array:
    midnight = r"([ T]00:00(:00(\.0+)?)?)?" if lenient else ""
    dates = pc.utf8_slice_codeunits(arrays.matching(texts, _DATE + midnight), 0, len("2026-01-31"))
    return arrays.try_cast(dates, pa.date32())


def _parse_zoned_times(texts: pa.Array) -> pa.Array:
    """Arrow wants a clock and a zone, with no space between them. A time with no zone is in UTC."""
    texts = _to_microseconds(arrays.matching(texts, f"{_DATE}({_CLOCK}({_ZONE})?)?"))
    texts = _replace(texts, f"^({_DATE})$", r"\1 00:00")
    texts = _replace(texts, " ?(UTC|Z)$", "")
    texts = _replace(texts, " ([+-])", r"\1")
    texts = _replace(texts, f"^({_DATE}{_CLOCK})$", r"\1Z")
    return arrays.try_cast(texts, ARROW_TYPES["timestamptz"])


def _to_microseconds(texts: pa.Array) -> pa.Array:
    return _replace(texts, r"(\.\d{6})\d+", r"\1")


def _replace(texts: pa.Array, pattern: str, replacement: str) -> pa.Array:
    return pc.replace_substring_regex(texts, pattern, replacement, max_replacements=1)
