"""Whether a table's first row holds names or data."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shardline.detection.rows import BLANKS, is_numeric, is_unknown, is_value
from shardline.tables.layouts import Row

_MOST_DIGITS = 19
_EARLIEST_YEAR = 1800


@dataclass(frozen=True)
class HeaderClues:
    """How many of the first row's cells speak for its being a header, and how many against."""

    cells: Sequence[str]
    names: int
    """Words above numbers."""
    values: int
    """Numbers and dates."""
    repeats: int
    """Words that come again in their column."""
    blanks: int
    """Words like NA above numbers."""
    unknowns: int
    """Words like "pending" above numbers, which may be names too."""
    gaps: int
    """Empty cells above numbers, other than the first, which pandas leaves above its index."""

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "HeaderClues":
        clues = Counter(_clues(rows))
        return cls(
            cells=rows[0].cells,
            names=clues["name"],
            values=clues["value"],
            repeats=clues["repeat"],
            blanks=clues["blank"],
            unknowns=clues["unknown"],
            gaps=clues["gap"],
        )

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
        if self.values:
            return True
        return not self.names and self.repeats + self.unknowns + self.gaps > 0

    def _values_count_up(self) -> bool:
        """Years, or the 0, 1, 2 that pandas writes, can be names too."""
        numbers = [int(cell) for cell in self.cells if cell.isdecimal() and len(cell) <= _MOST_DIGITS]
        steps = {high - low for low, high in itertools.pairwise(numbers)}
        return len(numbers) == self.values and steps == {1} and (numbers[0] == 0 or numbers[0] > _EARLIEST_YEAR)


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
        if not is_numeric(column, share=0.5):
            continue
        if cell in BLANKS:
            yield "blank"
        elif cell:
            yield "unknown" if is_unknown(cell) else "name"
        elif place:
            yield "gap"
