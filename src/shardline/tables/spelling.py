"""Numbers and dates as spreadsheets and other countries spell them, rewritten in the plain form."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.spec.numbers import EXPONENT

_GAPS = "'\u2019 \u00a0\u202f"
"""What may group thousands under either decimal mark."""
_MINUS = "\u2212"
_FULL_WIDTH = "\uff0d\uff0e\uff10-\uff19"
_MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_MONTH_NUMBERS = {name[:length]: str(number) for number, name in enumerate(_MONTHS, 1) for length in (3, 4, None)}
_TIME = r"(?:,?[ T](?P<hour>\d\d?):(?P<rest>\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<half>[AaPp][Mm])?)?"
_DAY_FIRST = r"(?P<day>\d\d?)[/-](?P<month>\d\d?)[/-](?P<year>\d{4})"
_MONTH_FIRST = r"(?P<month>\d\d?)[/-](?P<day>\d\d?)[/-](?P<year>\d{4})"
_UNAMBIGUOUS = (
    r"(?P<year>\d{4})[/.-](?P<month>\d\d?)[/.-](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<day>\d\d?)[ -](?P<month>[A-Za-z]{3,9})\.?[ -](?P<year>\d{4})",
    r"(?P<month>[A-Za-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
)


def _grouping(decimal: str) -> str:
    """The pattern of what stands between thousands under this decimal mark."""
    other_mark = "." if decimal == "," else ","
    return f"[{other_mark}{_GAPS}]"


def _fits(texts: pa.Array, decimal: str) -> pa.Array:
    """Whether each value is a number under this decimal mark."""
    sign = rf"[+\-{_MINUS}]?"
    grouped = rf"[1-9]\d{{0,2}}({_grouping(decimal)}\d{{3}})+"
    fraction = rf"(\{decimal}\d+)?"
    return arrays.matching(texts, rf"{sign}({grouped}|\d+){fraction}{EXPONENT}").is_valid()


def _signed(texts: pa.Array) -> pa.Array:
    """Accountants' (1.5) and 1.5- as -1.5, and full-width digits as plain ones."""
    if not pc.match_substring_regex(texts, rf"^\(|-$|[{_FULL_WIDTH}]").true_count:
        return texts
    is_full_width = pc.match_substring_regex(texts, f"^[{_FULL_WIDTH}]+$")
    texts = pc.if_else(is_full_width, pc.utf8_normalize(texts, "NFKC"), texts)
    digits = rf"(\d[\d.,{_GAPS}]*)"
    return pc.replace_substring_regex(texts, rf"^(?:\({digits}\)|{digits}-)$", r"-\1\2")


def fitting_marks(texts: pa.Array) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which values are numbers under a decimal point, and which under a decimal comma."""
    texts = _signed(texts)
    return arrays.mask(_fits(texts, ".")), arrays.mask(_fits(texts, ","))


def plain_numbers(texts: pa.Array, decimal: str) -> pa.Array:
    """Numbers with a decimal point and no grouping.

    Under a decimal comma, a value like 1.5 is made to fail, since 1.500 in the same column is 1500.
    """
    if decimal == "." and not pc.match_substring_regex(texts, f"[,({_GAPS}{_MINUS}{_FULL_WIDTH}]|-$").true_count:
        return texts
    texts = _signed(texts)
    bare = pc.replace_substring_regex(texts, _grouping(decimal), "")
    bare = pc.replace_substring(bare, ",", ".")
    bare = pc.replace_substring(bare, _MINUS, "-")
    others = texts if decimal == "." else pc.replace_substring(texts, ".", "..")
    return pc.if_else(_fits(texts, decimal), bare, others)


def date_orders(texts: pa.Array) -> NDArray[np.str_]:
    """For each value, `day` or `month` if it shows which comes first, `unsettled` if that matters, else blank."""
    orders = np.full(len(texts), "", "<U9")
    parts = pc.extract_regex(texts, f"^{_DAY_FIRST}{_TIME}$")
    dates = parts.drop_null()
    first = dates.field("day").cast(pa.int8()).to_numpy()
    second = dates.field("month").cast(pa.int8()).to_numpy()
    shows_day = (first > 12) & (second <= 12)
    shows_month = (second > 12) & (first <= 12)
    is_ambiguous = (first != second) & (first <= 12)
    conditions = [shows_day, shows_month, is_ambiguous]
    orders[arrays.is_valid(parts)] = np.select(conditions, ["day", "month", "unsettled"], "")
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
    layouts = list(_UNAMBIGUOUS)
    if day_first is not None or not first_date_order(dates):
        layouts.insert(0, _DAY_FIRST if day_first else _MONTH_FIRST)
    for layout in layouts:
        parts = pc.extract_regex(dates, f"^{layout}{_TIME}$")
        if parts.null_count < len(parts):
            dates = pc.coalesce(_iso(parts), dates)
    return pc.replace_with_mask(texts, has_year, dates)


def plain(texts: pa.Array, decimal: str) -> pa.Array:
    """Numbers and times alike, for telling their kind. A date that either order fits is a date in both."""
    day_first = _real_dates(plain_times(texts, day_first=True))
    month_first = _real_dates(plain_times(texts, day_first=False))
    return pc.coalesce(day_first, month_first, plain_numbers(texts, decimal))


def _real_dates(texts: pa.Array) -> pa.Array:
    return arrays.matching(texts, r"\d{4}-(0\d|1[012])-.*")


def _iso(parts: pa.StructArray) -> pa.Array:
    """The ISO text of what one of the layouts and `_TIME` matched."""
    month = pc.struct_field(parts, "month")
    place_of_name = pc.index_in(pc.ascii_lower(month), pa.array(_MONTH_NUMBERS))
    month = pc.coalesce(pa.array(_MONTH_NUMBERS.values()).take(place_of_name), month)
    day = pc.struct_field(parts, "day")
    date = pc.binary_join_element_wise(pc.struct_field(parts, "year"), _padded(month), _padded(day), "-")
    return pc.coalesce(pc.binary_join_element_wise(date, _clock(parts), " "), date)


def _clock(parts: pa.StructArray) -> pa.Array:
    """The time of day on a 24-hour clock, or null where there is none."""
    hours = arrays.matching(pc.struct_field(parts, "hour"), r"\d+").cast(pa.int16())
    half = pc.struct_field(parts, "half")
    start_of_half = pc.if_else(pc.equal(pc.ascii_lower(half), "pm"), 12, 0)
    hours_into_half = pc.if_else(pc.equal(hours, 12), 0, hours)
    is_twelve_hour = pc.and_(pc.not_equal(half, ""), pc.less_equal(hours, 12))
    hours = pc.if_else(is_twelve_hour, pc.add(hours_into_half, start_of_half), hours)
    return pc.binary_join_element_wise(_padded(hours.cast(pa.string())), pc.struct_field(parts, "rest"), ":")


def _padded(texts: pa.Array) -> pa.Array:
    return pc.ascii_lpad(texts, 2, "0")
