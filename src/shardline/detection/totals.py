"""Telling a closing row of totals from a last row of data that is called Total."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.detection.rows import is_numeric
from shardline.tables import cells, spelling
from shardline.tables.layouts import Row

_WORD = re.compile(r"(?i)(grand )?totals?:?")
_NUMBER = re.compile(r"[-+\d.,'\s]+")
_MARKS = (".", ",")
# Published totals are often those of figures with more digits than the rows show.
_ROUNDING = 1e-3
_MOST_LABELS = 1000


@dataclass(frozen=True)
class Verdict:
    is_total: bool = False
    remark: str | None = None
    """Why a row that looks like a total was kept, to follow the file's name in a notice."""


def resembles_total(row: Row) -> bool:
    """Whether the row is the word "total" and otherwise only numbers."""
    filled = [cell for cell in row.cells if cell]
    if not filled or not _WORD.fullmatch(filled[0]):
        return False
    return all(map(_NUMBER.fullmatch, filled[1:]))


def judge(row: Row, rows_above: Callable[[], Iterable[pa.Table]]) -> Verdict:
    """A last row is a total if most of its numbers sum up their columns, or if its word stands below numbers.

    `rows_above` gives the text cells of all other rows. It is called only for a row that resembles a total.
    """
    if not resembles_total(row):
        return Verdict()
    word_place, *places = [place for place, cell in enumerate(row.cells) if cell]
    sums_by_mark = [[_Sum(place, mark) for place in places] for mark in _MARKS]
    labels: list[str] = []
    for table in rows_above():
        if row.cells[word_place] in table[word_place].unique().to_pylist():
            return Verdict()  # It is a category.
        if not labels:
            labels = table[word_place].drop_null()[:_MOST_LABELS].to_pylist()
        for sums in sums_by_mark:
            for column in sums:
                column.add(table)
    if is_numeric(labels, share=0.95) or any(_add_up(row, sums) for sums in sums_by_mark):
        return Verdict(is_total=True)
    cause = "as it is not the sum of the rows above"
    return Verdict(remark=f"ends with {row.text!r}, which was kept {cause}; `source.skip_footer: 1` skips it")


@dataclass
class _Sum:
    """The sum of one column, read with one decimal mark."""

    place: int
    mark: str
    total: float = 0
    count: int = 0

    def add(self, table: pa.Table) -> None:
        numbers = self.numbers(arrays.whole(table[self.place])).drop_null()
        self.total += pc.sum(numbers).as_py() or 0
        self.count += len(numbers)

    def numbers(self, texts: pa.Array) -> pa.Array:
        return cells.parse(spelling.plain_numbers(pc.utf8_trim_whitespace(texts), self.mark), "float", lenient=True)


def _add_up(row: Row, sums: Sequence[_Sum]) -> bool:
    """Whether a number is its column's sum, and most are that or its mean."""
    summed = 0
    averaged = 0
    for column in sums:
        text = row.cells[column.place]
        stated = column.numbers(pa.array([text]))[0].as_py()
        if stated is None or not column.count:
            continue
        half_digit = 0.5 * 0.1 ** len(text.partition(column.mark)[2])
        if math.isclose(stated, column.total, rel_tol=_ROUNDING, abs_tol=half_digit):
            summed += 1
        elif math.isclose(stated, column.total / column.count, rel_tol=_ROUNDING, abs_tol=half_digit):
            averaged += 1
    return summed > 0 and 2 * (summed + averaged) > len(sums)
