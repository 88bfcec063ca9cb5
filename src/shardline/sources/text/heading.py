"""Where a table starts among rows of cells, and what its columns are called. For text files and sheets alike."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from shardline.errors import SettingError
from shardline.sources import limits
from shardline.spec.source import SourceSettings

ROWS = 200
"""How many rows it takes to tell."""
_VALUE = re.compile(
    r"[+-]?(\d+[.,]?\d*|\.\d+|\d{1,3}([.,\s]\d{3})+([.,]\d+)?)([eE][+-]?\d+)?"
    r"|(\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4})([ T][\d:.+Z-]+)?"
)
BLANKS = ("NA", "N/A", "n/a", "#N/A", "?", "-", "NaN", "nan", "None", "null", "NULL", r"\N")


@dataclass(frozen=True)
class Row:
    cells: list[str]
    lines: range


@dataclass(frozen=True)
class Heading:
    header: bool
    skipped: int
    """Lines above the table."""
    names: tuple[str, ...]
    """The header's cells, or the given or made-up names. May hold blanks and repeats."""
    above: int
    """Lines above the first row of data."""
    units: bool
    """Whether a row of units lies between the header and the first row."""


def find_heading(rows: Sequence[Row], settings: SourceSettings, where: object) -> Heading:
    """`rows` are the first that hold anything, after the lines that the settings skip."""
    limits.check_columns(where, max(len(row.cells) for row in rows))
    if settings.skip_lines is None:
        rows = rows[_preamble(rows, settings) :]
    first = rows[0]
    header, self_named = settings.header, sorted(first.cells) == sorted(settings.columns or ())
    if header is None:
        header = self_named if settings.columns else _is_header(rows)
    width = len(first.cells) if header else usual_width(rows)
    if settings.columns and len(settings.columns) != width:
        problem = f"lists {len(settings.columns)} names, but the rows of {where} have {width} cells"
        raise SettingError(("source", "columns"), problem)
    names = settings.columns or [f"column_{n}" for n in range(1, width + 1)]
    if header and (self_named or not settings.columns):
        names = first.cells
    units = header and len(rows) > 1 and _has_units(rows, settings)
    above = rows[units].lines.stop if header else first.lines.start
    return Heading(header, first.lines.start, tuple(names), above, units)


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _preamble(rows: Sequence[Row], settings: SourceSettings) -> int:
    """How many rows are titles or notes: they hold no value, and fill no more than half of a row."""
    width = len(settings.columns) if settings.columns else usual_width(rows)

    def is_note(row: Row) -> bool:
        filled = [cell for cell in row.cells if cell]
        return len(filled) <= width / 2 and not is_value(filled[0])

    notes = list(itertools.takewhile(is_note, rows))
    if len(notes) == len(rows):
        return 0
    # Below a title, notes may spread over many cells. The header is then the fullest row above the first value.
    wordy = [row.cells for row in itertools.takewhile(lambda row: not any(map(is_value, row.cells)), rows)]
    if notes and len(notes) < len(wordy) < min(len(rows), len(notes) + 10) and not settings.columns:
        fullest = max(range(len(wordy)), key=lambda index: len(set(wordy[index]) - {"", *BLANKS}))
        if fullest == len(wordy) - 1 > len(notes) and len(wordy[fullest]) == width:
            return fullest
    # Spreadsheets pad a title, or the names of column groups, to the table's width. But such a row may as well
    # be a header with blanks or a sparse first row, unless a row of nothing but names follows. Of just two names,
    # that is only clear after a gap or above a number.
    following, after = rows[len(notes)], [cell for row in rows[len(notes) + 1 :][:1] for cell in row.cells]
    clear = width > 2 or any(map(is_value, after)) or (notes and following.lines.start > notes[-1].lines.stop)
    names_follow = clear and not settings.columns and not any(map(is_value, following.cells))
    padded = (index for index, row in enumerate(notes) if len(row.cells) == width)
    return len(notes) if names_follow else next(padded, len(notes))


def is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _has_units(rows: Sequence[Row], settings: SourceSettings) -> bool:
    """Whether the second row has no value, and words above two columns of numbers.

    Above one column they must be in brackets, or be all that the row holds.
    """
    body = [row.cells for row in rows[2:] if len(row.cells) == len(rows[1].cells)]
    if len(body) < 2 or any(map(is_value, rows[1].cells)):
        return False
    filled = [
        (cell, column)
        for cell, column in zip(rows[1].cells, zip(*body, strict=True), strict=True)
        if cell and cell not in settings.null_values
    ]
    above_numbers = [cell for cell, column in filled if is_numeric(column, 0.8) and cell not in column]
    words = [cell for cell in above_numbers if cell not in BLANKS]
    alone = len(above_numbers) == len(filled) < len(rows[1].cells) and (words or "-" in above_numbers)
    return len(words) > 1 or any(word[0] in "([" for word in words) or bool(alone)


def is_numeric(column: Sequence[str], share: float) -> bool:
    filled = [text for text in column if text]
    return sum(map(is_value, filled)) > share * len(filled)


def _is_header(rows: Sequence[Row]) -> bool:
    first = rows[0].cells
    body = [row.cells for row in rows[1:] if len(row.cells) == len(first)]
    if not body:
        return not any(map(is_value, first))
    names = values = repeats = 0
    for cell, column in zip(first, zip(*body, strict=True), strict=True):
        if not cell or cell in BLANKS:
            continue
        names += is_numeric(column, 0.5) and not is_value(cell)
        values += is_value(cell)
        repeats += cell in column and not is_value(cell)
    if names or not values:
        return names > 0 or repeats <= len(first) / 2 or repeats < 2
    # Years, or the 0, 1, 2 that pandas writes, can be names too.
    counted = [int(cell) for cell in first if cell.isdecimal()]
    steps = {high - low for low, high in itertools.pairwise(counted)}
    return len(counted) == values and not repeats and steps == {1} and (counted[0] == 0 or counted[0] > 1800)
