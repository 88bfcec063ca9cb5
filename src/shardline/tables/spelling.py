"""Numbers and dates as spreadsheets and other countries spell them, rewritten in the plain form."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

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


def fitting_marks(texts: pa.Array) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which values are numbers under a decimal point, and which under a decimal comma."""
    texts = _signed(texts)
    return arrays.mask(_fits(texts, ".")), arrays.mask(_fits(texts, ","))


def plain_numbers(texts: pa.Array, decimal: str) -> pa.Array:
    """Under a decimal comma, a value like 1.5 is made to fail, since 1.500 in the same column is 1500."""
    if decimal == "." and not pc.match_substring_regex(texts, f"[,({_GAPS}{_MINUS}{_FULL_WIDTH}]|-$").true_count:
        return texts
    texts = _signed(texts)
    bare = pc.replace_substring_regex(texts, f"[{'.' if decimal == ',' else ','}{_GAPS}]", "")
    bare = pc.replace_substring(pc.replace_substring(bare, ",", "."), _MINUS, "-")
    others = texts if decimal == "." else pc.replace_substring(texts, ".", "..")
    return pc.if_else(_fits(texts, decimal), bare, others)


def date_orders(texts: pa.Array) -> NDArray[np.str_]:
    """For each value, `day` or `month` if it shows which comes first, `unsettled` if that matters, else blank."""
    orders = np.full(len(texts), "", "<U9")
    parts = pc.extract_regex(texts, f"^{_EITHER_ORDER}{_TIME}$")
    dates = parts.drop_null()
    first = dates.field("day").cast(pa.int8()).to_numpy()
    second = dates.field("month").cast(pa.int8()).to_numpy()
    conditions = [(first > 12) & (second <= 12), (second > 12) & (first <= 12), (first != second) & (first <= 12)]
    orders[arrays.mask(parts.is_valid())] = np.select(conditions, ["day", "month", "unsettled"], "")
    return orders


def first_date_order(texts: pa.Array) -> str | None:
    """The order of the first value that shows one, `unsettled` if it matters and none does, or else None.

    The first is the same however the rows are cut into partitions, which a majority is not.
    """
    if not arrays.contains(texts, r"^\d\d?[/-]").any():
        return None
    orders = date_orders(texts)
    settled = orders[np.isin(orders, ("day", "month"))]
    if len(settled):
        return str(settled[0])
    return "unsettled" if "unsettled" in orders else None


def plain_times(texts: pa.Array, day_first: bool | None) -> pa.Array:
    """Dates and times in ISO form. With no `day_first`, those that need it are left as they are."""
    iso = pc.match_substring_regex(texts, r"^\d{4}-\d\d-\d\d($|[ T]\d\d:[^AaPp]*$)")
    if not iso.false_count:
        return texts
    has_year = ~arrays.mask(iso) & arrays.contains(texts, r"[ /.-]\d{4}|^\d{4}[/.-]")
    if not has_year.any():
        return texts
    dates = texts.filter(has_year)
    swapped = _EITHER_ORDER.replace("<day>", "<x>").replace("<month>", "<day>").replace("<x>", "<month>")
    either = () if day_first is None and first_date_order(dates) else (_EITHER_ORDER if day_first else swapped,)
    for layout in (*either, *_ONE_ORDER):
        parts = pc.extract_regex(dates, f"^{layout}{_TIME}$")
        if parts.null_count < len(parts):
            dates = pc.coalesce(_iso(parts), dates)
    return pc.replace_with_mask(texts, has_year, dates)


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
