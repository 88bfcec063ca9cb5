"""Which character parts the cells of a text file, and its first lines as rows."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from shardline.detection.rows import is_value, usual_width
from shardline.detection.table_start import TELLING_ROWS
from shardline.tables import limits
from shardline.tables.layouts import Row

WHITESPACE = "whitespace"

_DELIMITERS = ",;\t|\x01"
_GROUPED_BY_SPACES = re.compile(r"\d{1,3}( \d{3})*([.,]\d+)?")
_EVEN_ENOUGH = 0.8


class _Fit(NamedTuple):
    """How well a delimiter splits some rows. The greater is the better."""

    share: float = 0
    """Of the rows, those that have the usual width."""
    width: int = 0


def guess_delimiter(lines: Sequence[str], top: int) -> str:
    """The delimiter that gives the lines from `top` on the most even rows."""
    fits = dict.fromkeys(_DELIMITERS, _Fit())
    text = "".join(lines)
    for delimiter in _DELIMITERS:
        if delimiter in text:
            fits[delimiter] = _fit(first_rows(lines, top, delimiter))
    best = max(fits, key=lambda delimiter: fits[delimiter])

    splits_nothing = fits[best].width == 0
    has_one_tab = best == "\t" and fits[best].width == 2
    if splits_nothing or has_one_tab:
        rows = first_rows(lines, top, WHITESPACE)
        if _are_aligned_numbers(rows, lines) and (splits_nothing or _fit(rows).width > 3):
            return WHITESPACE
    return best


def first_rows(lines: Sequence[str], top: int, delimiter: str) -> list[Row]:
    """The first rows that hold anything, from the line `top` on."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.TEXT_ROW))
    if delimiter == WHITESPACE:
        spaced = (line.replace("\t", " ").strip() for line in lines[top:])
        reader = csv.reader(spaced, delimiter=" ", skipinitialspace=True)
    else:
        reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows = []
    line = top
    for padded in reader:
        cells = [cell.strip() for cell in padded]
        if any(cells):
            rows.append(Row(cells, range(line, top + reader.line_num)))
        line = top + reader.line_num
        if len(rows) == TELLING_ROWS:
            break
    return rows


def _are_aligned_numbers(rows: Sequence[Row], lines: Sequence[str]) -> bool:
    """Spaces part words too, so they count only between cells that are mostly numbers."""
    if len(rows) < 2:
        return False
    fit = _fit(rows)
    header, *body = rows
    is_one_grouped_column = len(header.cells) == 1 and all(
        _GROUPED_BY_SPACES.fullmatch(" ".join(row.cells)) for row in body
    )
    cells = [cell for row in body for cell in row.cells]
    is_numeric = sum(map(is_value, cells)) >= len(cells) / 2
    is_headed = len(header.cells) == fit.width or lines[header.lines.start].startswith(("#", "%"))
    return is_numeric and is_headed and not is_one_grouped_column and fit.share > _EVEN_ENOUGH


def _fit(rows: Sequence[Row]) -> _Fit:
    split = [row for row in rows if len(row.cells) > 1]
    # A header that the delimiter does not split is more likely that of one column of text.
    if not split or (len(rows[0].cells) == 1 and len(split) < len(rows) / 2):
        return _Fit()
    width = usual_width(split)
    return _Fit(sum(len(row.cells) == width for row in rows) / len(rows), width)
