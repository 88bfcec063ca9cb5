"""A column's values, as the gate's messages write them."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BEYOND_INT64 = 1e19
_FEWEST_DIGITS = 4
_DIGITS_OF_FLOAT64 = 17
_MOST_DECIMALS_OF_PERCENT = 7


def shown(value: str | float, digits: int = 6) -> str:
    """A text in quotes, or a number with all its whole digits."""
    if isinstance(value, str):
        return repr(value)
    if 10**digits <= abs(value) < _BEYOND_INT64:
        return f"{value:.0f}"
    return f"{value:.{digits}g}"


def apart(first: float, second: float) -> tuple[str, str]:
    """Two numbers, with as many digits as it takes to tell them apart."""
    for digits in range(_FEWEST_DIGITS, _DIGITS_OF_FLOAT64 + 1):
        if shown(first, digits) != shown(second, digits):
            return shown(first, digits), shown(second, digits)
    return shown(first, _FEWEST_DIGITS), shown(second, _FEWEST_DIGITS)


def times_apart(first: float, second: float) -> tuple[str, str]:
    """Two times in seconds since 1970: their dates, or if those are the same, with the time of day."""
    try:
        first_time = _EPOCH + timedelta(seconds=first)
        second_time = _EPOCH + timedelta(seconds=second)
    except OverflowError:
        first_text, second_text = apart(first, second)
        return first_text, f"{second_text} seconds since 1970"
    if first_time.date() != second_time.date():
        return str(first_time.date()), str(second_time.date())
    return str(first_time.replace(tzinfo=None)), str(second_time.replace(tzinfo=None))


def shares_apart(first: float, second: float) -> tuple[str, str]:
    """Two shares in percent, with as many decimals as it takes to tell them apart."""
    for decimals in range(_MOST_DECIMALS_OF_PERCENT + 1):
        first_text = f"{first:.{decimals}%}"
        second_text = f"{second:.{decimals}%}"
        if first_text != second_text:
            return first_text, second_text
    return f"{first:.0%}", f"{second:.0%}"
