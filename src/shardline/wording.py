"""Numbers as messages, the terminal and the report write them."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{seconds:.1f} s" if seconds < 59.5 else f"{minutes} min {rest:02d} s"


def figure(value: float | None) -> str:
    """A metric."""
    return "undefined" if value is None else f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:,.4f}"
