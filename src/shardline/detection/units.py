"""Telling a row of units below a header from a first row of data."""

import re
from collections.abc import Collection, Sequence

from shardline.detection.rows import BLANKS, is_numeric, is_unknown, is_value
from shardline.tables.layouts import Row

_SYMBOL = (
    r"[kMGdcmµμun]?(m|g|l|L|s|W|Wh|V|A|Hz|Pa|J|N|B|b|bar|mol|cal|t)[23²³]?|h|hPa|d|K|C|F|[$€£¥#1]|°[CF]?|%|‰"
    r"|(?i:units?|counts?|pcs|pieces|percent|pct|pp[mb]|deg(rees?)?( ?[CF])?|lbs?|oz|ft|in|mi|mph|rpm|bpm|psi|mmHg|dB"
    r"|(sec(ond)?|min(ute)?|hr|hour|day|week|month|yr|year|gram|met(er|re)|lit(er|re)|ton(ne)?|dollar|euro|point)s?"
    r"|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|'?000s?|thousands|millions|int(eger)?|float|double|number|numeric)"
)
_UNIT = re.compile(rf"[(\[]?({_SYMBOL})( ?[/·*] ?({_SYMBOL}))*[)\]]?")
# Values that the types know, or `derive` can make numbers of: (12), $5, <1, inf, 1 Jan 2026.
_SPELLED_VALUE = re.compile(r"[-+(<>~≤≥$€£ ]*(\d.*|(?i:inf|infinity))")


def resembles_units(rows: Sequence[Row], null_values: Collection[str]) -> bool:
    """Whether the second row has no value, and words above two columns of numbers.

    Above one column they must be in brackets, or be all that the row holds.
    """
    above_numbers, others = _filled_cells(rows, null_values)
    words = [cell for cell in above_numbers if cell not in BLANKS]
    if len(words) > 1 or any(word[0] in "([" for word in words):
        return True
    is_alone = not others and len(above_numbers) < len(rows[1].cells)
    return is_alone and (bool(words) or "-" in above_numbers)


def holds_units(rows: Sequence[Row], null_values: Collection[str]) -> bool:
    """Whether a second row that resembles units cannot well be data.

    It repeats the header, or most of its words are known units. Other words count only beside a blank or a unit,
    in a row that has neither a name nor a word like "unknown".
    """
    if rows[1].cells == rows[0].cells:
        return True
    above_numbers, others = _filled_cells(rows, null_values)
    words = [cell for cell in above_numbers if cell not in BLANKS]
    if any(map(is_unknown, words)):
        return False
    known_units = [word for word in words if _UNIT.fullmatch(word)]
    if len(known_units) > len(words) / 2:
        return True
    return all(map(_may_be_unit, others)) and any(map(_may_be_unit, rows[1].cells))


def _may_be_unit(cell: str) -> bool:
    return not cell or cell in BLANKS or cell[0] in "([" or _UNIT.fullmatch(cell) is not None


def _is_spelled_value(cell: str) -> bool:
    return _SPELLED_VALUE.fullmatch(cell) is not None and _UNIT.fullmatch(cell) is None


def _filled_cells(rows: Sequence[Row], null_values: Collection[str]) -> tuple[list[str], list[str]]:
    """The second row's cells that stand above numbers, and its others. None of either if it holds a value."""
    cells = rows[1].cells
    body = [row.cells for row in rows[2:] if len(row.cells) == len(cells)]
    above_numbers: list[str] = []
    others: list[str] = []
    if len(body) < 2 or any(map(is_value, cells)):
        return above_numbers, others
    for cell, column in zip(cells, zip(*body, strict=True), strict=True):
        if not cell or cell in null_values:
            continue
        if is_numeric(column, share=0.8) and cell not in column:
            above_numbers.append(cell)
        else:
            others.append(cell)
    if any(map(_is_spelled_value, above_numbers)):
        return [], []
    return above_numbers, others
