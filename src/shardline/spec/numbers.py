"""How a number is written as text: one grammar for cells, labels, attributes and settings.

The patterns capture nothing, and mean the same to Python's `re` (with `re.ASCII`) and to Arrow's RE2.
`tables/row_hash.py` alone keeps a copy, because a row's split must not move when these change.
"""

import math
import re

SIGN = r"[+-]?"
DIGITS = r"(?:\d+(?:\.\d*)?|\.\d+)"
"""Like 12, 12.5, 12. or .5."""
EXPONENT = r"(?:[eE][+-]?\d{1,3})?"
NUMBER = SIGN + DIGITS + EXPONENT
"""A number in the plain spelling. `tables/spelling.py` rewrites other countries' spellings to it."""
INFINITY = SIGN + r"(?i:inf|infinity)"

_NUMBER = re.compile(NUMBER, re.ASCII)


def is_number(text: str) -> bool:
    """Whether the text, less the spaces around it, is a finite number."""
    return _NUMBER.fullmatch(text.strip()) is not None and math.isfinite(float(text))


def numbers_in(text: str) -> list[float]:
    """All the numbers in a text, whatever stands between them."""
    return [float(word) for word in _NUMBER.findall(text)]
