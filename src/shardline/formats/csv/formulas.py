"""Text that a spreadsheet would run as a formula when it opens a CSV."""

import pyarrow.compute as pc

from shardline.compute.arrays import Column
from shardline.spec.numbers import EXPONENT

_STARTS_A_FORMULA = r"(?s)^\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]."
_SIGNED_NUMBER = rf"^\s*[+-][\d.,]+{EXPONENT}%?\s*$"


def are_formulas(texts: Column) -> Column:
    """Which of the texts would be formulas. A signed number and a lone sign would not."""
    starts = pc.match_substring_regex(texts, _STARTS_A_FORMULA)
    if not pc.any(starts).as_py():
        return starts
    return pc.and_not(starts, pc.match_substring_regex(texts, _SIGNED_NUMBER))


def escaped(texts: Column) -> Column:
    """With an apostrophe before each formula, which makes a spreadsheet take it as text."""
    return pc.if_else(are_formulas(texts), pc.binary_join_element_wise("'", texts, ""), texts)
