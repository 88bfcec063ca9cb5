"""A column's values, as the gate's messages write them."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def shown(value: str | float, digits: int = 6) -> str:
    """A text in quotes, or a number with all its whole digits."""
    if isinstance(value, str):
        return repr(value)
    if 10**digits <= abs(value) < 1e19:
        return f"{value:.0f}"
    return f"{value:.{digits}g}"


def apart(one: float, other: float) -> tuple[str, str]:
    """Two numbers, with as many digits as it takes to tell them apart."""
    digits = next((digits for digits in range(4, 18) if shown(one, digits) != shown(other, digits)), 4)
    return shown(one, digits), shown(other, digits)


def times_apart(one: float, other: float) -> tuple[str, str]:
    """Two times in seconds since 1970: their dates, or if those are the same, with the time of day."""
    try:
        first = _EPOCH + timedelta(seconds=one)
        second = _EPOCH + timedelta(seconds=other)
    except OverflowError:
        seconds = apart(one, other)
        return seconds[0], f"{seconds[1]} seconds since 1970"
    if first.date() != second.date():
        return str(first.date()), str(second.date())
    return str(first.replace(tzinfo=None)), str(second.replace(tzinfo=None))


def shares_apart(one: float, other: float) -> tuple[str, str]:
    """Two shares in percent, with as many decimals as it takes to tell them apart."""
    decimals = next((decimals for decimals in range(8) if f"{one:.{decimals}%}" != f"{other:.{decimals}%}"), 0)
    return f"{one:.{decimals}%}", f"{other:.{decimals}%}"
