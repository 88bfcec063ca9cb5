"""Where a table starts among rows of cells, and what its columns are called. For text files and sheets alike."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shardline.errors import SettingError
from shardline.formats.csv import units
from shardline.formats.csv.rows import BLANKS, Row, is_numeric, is_unknown, is_value, usual_width
from shardline.spec.source import SourceSettings
from shardline.tables import limits

ROWS = 200
"""How many rows it takes to tell."""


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
    remarks: tuple[str, ...]
    """What was guessed, each to follow the file's name in a notice."""
    units_in_doubt: bool
    """Whether the first row was kept although it resembles units."""

    def remedy(self, remedy: str, line: int) -> str:
        """What to do about a bad row on this line, counted from 0."""
        if self.units_in_doubt and line == self.above:
            return f"if the row holds units, set `source.units_row: true`; otherwise {remedy}"
        return remedy


def find_heading(rows: Sequence[Row], settings: SourceSettings, where: object) -> Heading:
    """`rows` are the first that hold anything, after the lines that the settings skip."""
    limits.check_columns(where, max(len(row.cells) for row in rows))
    if settings.skip_lines is None:
        rows = rows[_preamble(rows, settings) :]
    first = rows[0]
    remarks = []
    is_self_named = sorted(first.cells) == sorted(settings.columns or ())
    if settings.header is not None:
        header = settings.header
    elif settings.columns:
        header = is_self_named
    else:
        clues = _Clues.of(rows)
        header = clues.show_header
        if not header:
            remarks.append("has no header; name its columns in `source.columns`, or set `source.header: true`")
        elif clues.leave_doubt:
            remarks.append(f"has {first.text!r} as its header; if that is data, set `source.header: false`")

    width = len(first.cells) if header else usual_width(rows)
    if settings.columns and len(settings.columns) != width:
        problem = f"lists {len(settings.columns)} names, but the rows of {where} have {width} cells"
        raise SettingError(("source", "columns"), problem)
    names = settings.columns or [f"column_{n}" for n in range(1, width + 1)]
    if header and (is_self_named or not settings.columns):
        names = first.cells
    has_units = header and len(rows) > 1 and bool(settings.units_row)
    in_doubt = False
    if header and len(rows) > 1 and settings.units_row is None and units.resembles_units(rows, settings.null_values):
        has_units = units.holds_units(rows, settings.null_values)
        in_doubt = not has_units
        remarks.append(_units_remark(rows[1], has_units))
    above = rows[1 if has_units else 0].lines.stop if header else first.lines.start
    repeated = sorted(name for name, count in Counter(names).items() if name and count > 1)
    if repeated:
        remarks.append(f"repeats the name {repeated[0]!r}; later columns of one name end in _2, _3, ...")
    return Heading(header, first.lines.start, tuple(names), above, has_units, tuple(remarks), in_doubt)


def _units_remark(row: Row, is_skipped: bool) -> str:
    if is_skipped:
        return f"has a row of units below its header, skipped: {row.text!r}; `source.units_row: false` keeps it"
    return f"has words above its numbers, kept: {row.text!r}; if they are units, set `source.units_row: true`"


def _preamble(rows: Sequence[Row], settings: SourceSettings) -> int:
    """How many rows are titles or notes: they start with no value, and fill no more than half of a row."""
    width = len(settings.columns) if settings.columns else usual_width(rows)
    comments = _comments(rows, settings)
    if comments:
        return comments

    def is_note(row: Row) -> bool:
        filled = [cell for cell in row.cells if cell]
        return len(filled) <= width / 2 and not is_value(filled[0])

    notes = list(itertools.takewhile(is_note, rows))
    if not notes or len(notes) == len(rows):
        return 0
    if not settings.columns and settings.header is not False:
        # Below a title, notes may spread over many cells. The header is then the fullest row above the first value.
        wordy = [row.cells for row in itertools.takewhile(lambda row: not any(map(is_value, row.cells)), rows)]
        if len(notes) < len(wordy) < min(len(rows), len(notes) + 10):
            fullest = max(range(len(wordy)), key=lambda index: len(set(wordy[index]) - {"", *BLANKS}))
            is_last = fullest == len(wordy) - 1 > len(notes)
            if is_last and len(wordy[fullest]) == width and not any(map(is_unknown, wordy[fullest])):
                return fullest
        if _names_follow(notes, rows[len(notes) :], width):
            return len(notes)
    # Spreadsheets pad a title to the table's width, but such a row may as well be a header with blanks or sparse data.
    return next((index for index, row in enumerate(notes) if len(row.cells) == width), len(notes))


def _comments(rows: Sequence[Row], settings: SourceSettings) -> int:
    """How many rows start with "# " above a row that is clearly the header. Else the last may be the header itself."""
    count = len(list(itertools.takewhile(lambda row: row.cells[0].startswith("#"), rows)))
    if count in (0, len(rows)) or settings.header is False:
        return 0
    last = rows[count - 1]
    if len(last.cells) == len(rows[count].cells):
        is_name = not last.cells[0].lstrip("#").startswith(" ")  # Like "#" and "#id".
        if is_name or units.holds_units(rows[count - 1 :], settings.null_values):
            return 0
    clues = _Clues.of(rows[count:])
    return count if all(clues.cells) and clues.names and not clues.leave_doubt else 0


def _names_follow(notes: Sequence[Row], table: Sequence[Row], width: int) -> bool:
    """Whether the table starts with a row of nothing but names. Of two names, that needs a gap or a number too."""
    if any(map(is_value, table[0].cells)) or not _Clues.of(table).show_header:
        return False
    is_above_number = len(table) > 1 and any(map(is_value, table[1].cells))
    is_after_gap = table[0].lines.start > notes[-1].lines.stop
    return width > 2 or is_above_number or is_after_gap


@dataclass(frozen=True)
class _Clues:
    """How many of the first row's cells speak for its being a header, and how many against."""

    cells: Sequence[str]
    names: int
    """Words above numbers."""
    values: int
    repeats: int
    """Words that come again in their column."""
    blanks: int
    """Words like NA above numbers."""
    unknowns: int
    """Words like "pending" above numbers, which may be names too."""
    gaps: int
    """Empty cells above numbers, other than the first, which pandas leaves above its index."""

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "_Clues":
        clues = Counter(_clues(rows))
        return cls(rows[0].cells, *(clues[clue] for clue in ("name", "value", "repeat", "blank", "unknown", "gap")))

    @property
    def show_header(self) -> bool:
        if self.names:
            return True
        if self.values:
            return not self.repeats and self._values_count_up()
        if self.blanks or self.gaps > 1:
            return False
        if self.unknowns:
            return len(set(self.cells)) == len(self.cells)
        return self.repeats <= len(self.cells) / 2 or self.repeats < 2

    @property
    def leave_doubt(self) -> bool:
        return bool(self.values or (not self.names and (self.repeats or self.unknowns or self.gaps)))

    def _values_count_up(self) -> bool:
        """Years, or the 0, 1, 2 that pandas writes, can be names too."""
        numbers = [int(cell) for cell in self.cells if cell.isdecimal() and len(cell) < 20]
        steps = {high - low for low, high in itertools.pairwise(numbers)}
        return len(numbers) == self.values and steps == {1} and (numbers[0] == 0 or numbers[0] > 1800)


def _clues(rows: Sequence[Row]) -> Iterator[str]:
    first = rows[0].cells
    body = [row.cells for row in rows[1:] if len(row.cells) == len(first)]
    columns = zip(*body, strict=True) if body else [()] * len(first)
    for place, (cell, column) in enumerate(zip(first, columns, strict=True)):
        if is_value(cell):
            yield "value"
            continue
        if cell and cell not in BLANKS and cell in column:
            yield "repeat"
        if not is_numeric(column, 0.5):
            continue
        if cell in BLANKS:
            yield "blank"
        elif cell:
            yield "unknown" if is_unknown(cell) else "name"
        elif place:
            yield "gap"
