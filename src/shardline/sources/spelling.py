"""Numbers and dates as spreadsheets and other countries spell them, rewritten in the plain form."""

import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays

_GAPS = "'\u2019 \u00a0\u202f"
_MINUS = "\u2212"
_FULL_WIDTH = "\uff0d\uff0e\uff10-\uff19"
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_TIME = r"(?:,?[ T](?P<hour>\d\d?):(?P<rest>\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<half>[AaPp][Mm])?)?"
_EITHER_ORDER = r"(?P<day>\d\d?)[/-](?P<month>\d\d?)[/-](?P<year>\d{4})"
_ONE_ORDER = (
    r"(?P<year>\d{4})[/.-](?P<month>\d\d?)[/.-](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<day>\d\d?)[ -](?P<month>[A-Za-z]{3,9})\.?[ -](?P<year>\d{4})",
    r"(?P<month>[A-Za-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
)


def _number(decimal: str) -> str:
    gap = f"[{'.' if decimal == ',' else ','}{_GAPS}]"
    return rf"[+\-{_MINUS}]?([1-9]\d{{0,2}}({gap}\d{{3}})+|\d+)(\{decimal}\d+)?([eE][+-]?\d+)?"


def _fits(texts: pa.Array, decimal: str) -> pa.Array:
    """Whether each value is a number under this decimal mark."""
    return arrays.matching(texts, _number(decimal)).is_valid()


def _signed(texts: pa.Array) -> pa.Array:
    """Accountants' (1.5) and 1.5- as -1.5, and full-width digits as plain ones."""
    if not pc.match_substring_regex(texts, rf"^\(|-$|[{_FULL_WIDTH}]").true_count:
        return texts
    texts = pc.if_else(pc.match_substring_regex(texts, f"^[{_FULL_WIDTH}]+$"), pc.utf8_normalize(texts, "NFKC"), texts)
    digits = rf"(\d[\d.,{_GAPS}]*)"
    return pc.replace_substring_regex(texts, rf"^(?:\({digits}\)|{digits}-)$", r"-\1\2")


def decimal_mark(texts: pa.Array) -> str | None:
    """The mark that a column of numbers shows, or `unsettled` if its only clues are like 1,234."""
    texts = _signed(texts)
    point, comma = (arrays.mask(_fits(texts, mark)) for mark in ".,")
    if 2 * (point | comma).sum() <= len(texts):
        return None
    if (point != comma).any():
        return "," if comma.sum() > point.sum() else "."
    return "unsettled" if (point & arrays.mask(pc.match_substring(texts, ","))).any() else None


def plain_numbers(texts: pa.Array, decimal: str) -> pa.Array:
    """Under a decimal comma, a value like 1.5 is made to fail, since 1.500 in the same column is 1500."""
    if decimal == "." and not pc.match_substring_regex(texts, f"[,({_GAPS}{_MINUS}{_FULL_WIDTH}]|-$").true_count:
        return texts
    texts = _signed(texts)
    bare = pc.replace_substring_regex(texts, f"[{'.' if decimal == ',' else ','}{_GAPS}]", "")
    bare = pc.replace_substring(pc.replace_substring(bare, ",", "."), _MINUS, "-")
    others = texts if decimal == "." else pc.replace_substring(texts, ".", "..")
    return pc.if_else(_fits(texts, decimal), bare, others)


def date_order(texts: pa.Array) -> str | None:
    """`day` or `month` if a value settles which comes first, `unsettled` if that matters and none does."""
    parts = pc.extract_regex(texts, f"^{_EITHER_ORDER}{_TIME}$").drop_null()
    first, second = (parts.field(name).cast(pa.int8()).to_numpy() for name in ("day", "month"))
    days, months = ((first > 12) & (second <= 12)).sum(), ((second > 12) & (first <= 12)).sum()
    if days or months:
        return "day" if days >= months else "month"
    return "unsettled" if ((first != second) & (first <= 12)).any() else None


def plain_times(texts: pa.Array, day_first: bool | None) -> pa.Array:
    """Dates and times in ISO form. With no `day_first`, those that need it are left as they are."""
    iso = pc.match_substring_regex(texts, r"^\d{4}-\d\d-\d\d($|[ T]\d\d:[^AaPp]*$)")
    if not iso.false_count or not pc.match_substring_regex(texts, r"[ /.-]\d{4}|^\d{4}[/.-]").true_count:
        return texts
    swapped = _EITHER_ORDER.replace("<day>", "<x>").replace("<month>", "<day>").replace("<x>", "<month>")
    either = () if day_first is None and date_order(texts) else (_EITHER_ORDER if day_first else swapped,)
    for layout in (*either, *_ONE_ORDER):
        parts = pc.extract_regex(texts, f"^{layout}{_TIME}$")
        if parts.null_count < len(parts):
            texts = pc.coalesce(_iso(parts), texts)
    return texts


def plain(texts: pa.Array, decimal: str) -> pa.Array:
    """Numbers and times alike, for telling their kind. A date that either order fits is a date in both."""
    times = pc.coalesce(*(_real_dates(plain_times(texts, day_first)) for day_first in (True, False)))
    return pc.coalesce(times, plain_numbers(texts, decimal))


def _real_dates(texts: pa.Array) -> pa.Array:
    return arrays.matching(texts, r"\d{4}-(0\d|1[012])-.*")


def _iso(parts: pa.StructArray) -> pa.Array:
    year, month, day, hour, rest, half = (
        pc.struct_field(parts, name) for name in ("year", "month", "day", "hour", "rest", "half")
    )
    numbers = {name: str(n) for n, full in enumerate(_MONTHS, 1) for name in (full, full[:3], full[:4])}
    named = pa.array(numbers.values()).take(pc.index_in(pc.ascii_lower(month), pa.array(numbers)))
    date = pc.binary_join_element_wise(year, _padded(pc.coalesce(named, month)), _padded(day), "-")

    hours = arrays.matching(hour, r"\d+").cast(pa.int16())
    afternoon = pc.if_else(pc.equal(pc.ascii_lower(half), "pm"), 12, 0)
    twelve_hour = pc.and_(pc.not_equal(half, ""), pc.less_equal(hours, 12))
    hours = pc.if_else(twelve_hour, pc.add(pc.if_else(pc.equal(hours, 12), 0, hours), afternoon), hours)
    clock = pc.binary_join_element_wise(_padded(hours.cast(pa.string())), rest, ":")
    return pc.coalesce(pc.binary_join_element_wise(date, clock, " "), date)


def _padded(texts: pa.Array) -> pa.Array:
    return pc.ascii_lpad(texts, 2, "0")
