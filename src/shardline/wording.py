"""Numbers and lists as messages, the terminal and the report write them."""

import re
from collections.abc import Iterable, Sequence

_LARGE_METRIC = 10_000
_MOST_FINDINGS_SHOWN = 20
_SECONDS_BY_UNIT = {"years": 365.25 * 86_400, "days": 86_400, "h": 3600, "min": 60}


def counted(number: int, noun: str) -> str:
    """Like `1 row`, `1,200 rows` or `4 entries`."""
    if number == 1:
        return f"1 {noun}"
    stem = re.sub(r"(?<![aeiou])y$", "ie", noun)
    return f"{number:,} {stem}s"


def share(part: int, whole: int) -> str:
    """Like `84.4%`. Only all is 100%, and only none is 0%."""
    if part in (0, whole):
        return "100%" if part else "0%"
    return f"{min(max(part / whole, 0.001), 0.999):.1%}"


def duration(seconds: float) -> str:
    """Like `4.2 s` or `3 min 07 s`."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 1:
        return f"{seconds:.1f} s"
    return f"{minutes} min {rest:02d} s"


def length_of_time(seconds: float) -> str:
    """Like `40 s`, `2.5 h` or `12 days`: in the largest unit of which there are at least two."""
    for unit, size in _SECONDS_BY_UNIT.items():
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.3g} s"


def figure(value: float | None) -> str:
    """A metric, with four decimals unless it is large."""
    if value is None:
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= _LARGE_METRIC else f"{value:,.4f}"


def joined_with_and(words: Iterable[str], most: int | None = None) -> str:
    """Like `a`, or `a, b and c`. Of more than `most` words, like `a, b and 7 more`."""
    shown = list(words)
    if most is not None and len(shown) > most:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    *others, last = shown
    return f"{', '.join(others)} and {last}" if others else last


def first_findings(findings: Sequence[str]) -> list[str]:
    """As many as a message can bear, and then a line that leaves the rest to the report."""
    shown = list(findings[:_MOST_FINDINGS_SHOWN])
    if len(findings) > len(shown):
        shown.append(f"and {len(findings) - len(shown):,} more, which the report lists")
    return shown


def shortened(text: str, longest: int) -> str:
    """The text, or its first `longest` characters and three dots."""
    return text if len(text) <= longest else f"{text[:longest]}..."
