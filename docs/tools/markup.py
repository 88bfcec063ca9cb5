"""Pieces of Markdown that the generated pages share."""


def one_line(text: str | None) -> str:
    """Text that fits in a table's cell."""
    return " ".join((text or "").split()).replace("|", r"\|")
