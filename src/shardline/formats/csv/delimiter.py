"""Which character parts the cells of a text file, and its first lines as rows."""

import csv
import re
from collections.abc import Sequence

from shardline.formats.csv.heading import ROWS
from shardline.formats.csv.rows import Row, is_value, usual_width
from shardline.tables import limits

WHITESPACE = "whitespace"

_DELIMITERS = ",;\t|\x01"


def guess_delimiter(lines: Sequence[str], top: int) -> str:
    """The delimiter that gives the lines from `top` on the most even rows."""
    fits = dict.fromkeys(_DELIMITERS, (0.0, 0))
    for choice in _DELIMITERS:
        if any(choice in line for line in lines):
            fits[choice] = _regularity(first_rows(lines, top, choice))
    best = max(fits, key=fits.__getitem__)
    best_width = fits[best][1]
    if best_width == 0 or (best == "\t" and best_width == 2):
        rows = first_rows(lines, top, WHITESPACE)
        if _are_aligned_numbers(rows, lines) and (best_width == 0 or _regularity(rows)[1] > 3):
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
        if len(rows) == ROWS:
            break
    return rows


def _are_aligned_numbers(rows: Sequence[Row], lines: Sequence[str]) -> bool:
    """Spaces part words too, so they count only between cells that are mostly numbers."""
    if len(rows) < 2:
        return False
    share, width = _regularity(rows)
    cells = [cell for row in rows[1:] for cell in row.cells]
    is_grouped = all(re.fullmatch(r"\d{1,3}( \d{3})*([.,]\d+)?", " ".join(row.cells)) for row in rows[1:])
    is_numeric = 2 * sum(map(is_value, cells)) >= len(cells) and not (is_grouped and len(rows[0].cells) == 1)
    is_headed = len(rows[0].cells) == width or lines[rows[0].lines.start].startswith(("#", "%"))
    return is_numeric and is_headed and share > 0.8


def _regularity(rows: Sequence[Row]) -> tuple[float, int]:
    """How well a delimiter fits: the share of rows of the usual width, and then that width."""
    split = [row for row in rows if len(row.cells) > 1]
    # A header that it does not split is more likely that of one column of text.
    if not split or (len(rows[0].cells) == 1 and len(split) < len(rows) / 2):
        return 0, 0
    width = usual_width(split)
    return sum(len(row.cells) == width for row in rows) / len(rows), width
