"""The titles, notes and comments above a table."""

from collections.abc import Callable, Collection, Sequence
from itertools import takewhile

from shardline.detection import units
from shardline.detection.header import HeaderClues
from shardline.detection.rows import BLANKS, is_unknown, is_value, usual_width
from shardline.spec.text import GridSettings
from shardline.tables.layouts import Row

_MOST_WIDE_NOTES = 10


def count_titles(rows: Sequence[Row], given: GridSettings, null_values: Collection[str]) -> int:
    """How many rows lie above the table. A title starts with no value, and fills no more than half of a row."""
    if given.header is not False:
        comments = _count_comments(rows, null_values)
        if comments:
            return comments

    width = len(given.columns) if given.columns else usual_width(rows)
    titles = _leading(rows, lambda row: _is_title(row, width))
    if len(titles) in (0, len(rows)):
        return 0
    if not given.columns and given.header is not False:
        header = _header_below_wide_notes(rows, len(titles), width)
        if header is not None:
            return header
        if _names_follow(titles, rows[len(titles) :], width):
            return len(titles)
    # Spreadsheets pad a title to the table's width, but such a row may as well be a header with blanks or sparse data.
    return len(_leading(titles, lambda row: len(row.cells) != width))


def _leading(rows: Sequence[Row], test: Callable[[Row], bool]) -> list[Row]:
    return list(takewhile(test, rows))


def _is_title(row: Row, width: int) -> bool:
    filled = [cell for cell in row.cells if cell]
    return len(filled) <= width / 2 and not is_value(filled[0])


def _header_below_wide_notes(rows: Sequence[Row], titles: int, width: int) -> int | None:
    """Below a title, notes may spread over many cells. The header is then the fullest row above the first value."""
    wordy = _leading(rows, lambda row: not any(map(is_value, row.cells)))
    if not titles + 1 < len(wordy) < min(len(rows), titles + _MOST_WIDE_NOTES):
        return None
    *notes, last = wordy
    is_fullest = all(_distinct_words(last) > _distinct_words(note) for note in notes)
    if is_fullest and len(last.cells) == width and not any(map(is_unknown, last.cells)):
        return len(notes)
    return None


def _distinct_words(row: Row) -> int:
    return len(set(row.cells) - {"", *BLANKS})


def _count_comments(rows: Sequence[Row], null_values: Collection[str]) -> int:
    """How many rows start with "# " above a row that is clearly the header. Else the last may be the header itself."""
    count = len(_leading(rows, lambda row: row.cells[0].startswith("#")))
    if count in (0, len(rows)):
        return 0
    last = rows[count - 1]
    if len(last.cells) == len(rows[count].cells):
        is_name = not last.cells[0].lstrip("#").startswith(" ")  # Like "#" and "#id".
        if is_name or units.holds_units(rows[count - 1 :], null_values):
            return 0
    clues = HeaderClues.of(rows[count:])
    is_clear_header = all(clues.cells) and clues.names > 0 and not clues.leave_doubt
    return count if is_clear_header else 0


def _names_follow(titles: Sequence[Row], table: Sequence[Row], width: int) -> bool:
    """Whether the table starts with a row of nothing but names. Of two names, that needs a gap or a number too."""
    if any(map(is_value, table[0].cells)) or not HeaderClues.of(table).show_header:
        return False
    is_above_number = len(table) > 1 and any(map(is_value, table[1].cells))
    is_after_gap = table[0].lines.start > titles[-1].lines.stop
    return width > 2 or is_above_number or is_after_gap
