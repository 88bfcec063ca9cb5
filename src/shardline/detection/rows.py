"""What cells look like, for the guesses about the top and the bottom of a table."""

import re
from collections import Counter
from collections.abc import Sequence

from shardline.spec.numbers import EXPONENT, SIGN
from shardline.tables.layouts import Row

BLANKS = ("NA", "N/A", "n/a", "#N/A", "?", "-", "NaN", "nan", "None", "null", "NULL", r"\N")
_NUMBER = SIGN + r"(\d++[.,]?\d*+|\.\d+|\d{1,3}([.,\s]\d{3})+([.,]\d+)?)" + EXPONENT
_TIME = r"(\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4})([ T][\d:.+Z-]+)?"
_VALUE = re.compile(f"{_NUMBER}|{_TIME}")
_UNKNOWN = re.compile(
    r"(?i)[(\[]?(unknown|unk|missing|pending|tb[acd]|none|nil|null|n[./]?[ad]\.?|no data|not \w+|-{2,}|\.+|\?+)[)\]]?"
)


def usual_width(rows: Sequence[Row]) -> int:
    """The most frequent number of cells, and of those the largest."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def is_value(cell: str) -> bool:
    """Whether the cell is a number or a date."""
    return _VALUE.fullmatch(cell) is not None


def is_unknown(cell: str) -> bool:
    """Whether the cell is what people write in place of a value that they lack."""
    return cell in BLANKS or _UNKNOWN.fullmatch(cell) is not None


def is_numeric(column: Sequence[str], share: float) -> bool:
    """Whether more than this share of the filled cells are values."""
    filled = [text for text in column if text]
    return sum(map(is_value, filled)) > share * len(filled)
