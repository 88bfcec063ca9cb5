"""The explicit settings for workbooks: where the table lies in each sheet, between its titles and its notes.

A sheet can only be loaded whole. So only the first is looked at beforehand, for the columns' types, and each is laid
out by the worker that has loaded it.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Any, Self

import pyarrow as pa

from shardline.detection import notices, totals
from shardline.detection.base import Detection, agreed
from shardline.detection.column_types import ColumnTypes
from shardline.detection.rows import BLANKS, is_numeric, is_value
from shardline.detection.table_start import TELLING_ROWS, Heading, find_heading
from shardline.errors import NoRowsError
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.spec.text import GridSettings
from shardline.tables.column_names import check_named_columns, selected
from shardline.tables.layouts import Row, SheetLayout, cell_columns
from shardline.tables.source import Observations

_SAMPLE_ROWS = 20_000
_NOTE = re.compile(r"(?i)(sources?|notes?)\s*:|[*†©]")
_COMMA_IN_NUMBER = re.compile(r"\d,\d")


@dataclass(frozen=True)
class DetectedSheet:
    layout: SheetLayout
    answers: dict[str, Any]
    remarks: list[str]

    def observations(self, file: SourceFile) -> Observations:
        """What `WorkbookDetection` needs to hear from the worker."""
        return {"file": str(file), "answers": self.answers, "remarks": self.remarks}


@dataclass(frozen=True, kw_only=True)
class WorkbookDetection(Detection):
    types: ColumnTypes
    sheet_answers: dict[str, Any]

    @classmethod
    def detect(
        cls,
        files: Sequence[SourceFile],
        given: SourceSettings,
        sheet: DetectedSheet,
        cells: pa.Table,
        values_by_row: Iterable[Sequence[Any]],
    ) -> Self:
        """From the first file's table: as text `cells`, and with the values that the sheet stores."""
        check_named_columns(given, cells.column_names)
        sample = cells.select(selected(given, cells.column_names)).slice(0, _SAMPLE_ROWS)
        types = ColumnTypes.detect(sample, given, delimiter="")
        first_rows = islice(values_by_row, TELLING_ROWS)
        texts = (value for row in first_rows for value in row if isinstance(value, str))
        type_notices = [*types.notices, *types.point_notices(texts, given)]
        return cls(files=files, given=given, notices=type_notices, types=types, sheet_answers=sheet.answers)

    def answers(self) -> dict[str, Any]:
        return self.sheet_answers | self.types.answers()

    def revised(self, observations: Sequence[Observations | None]) -> Self | None:
        types = self.types.revised(observations)
        answers = agreed([self.sheet_answers, *(observed["answers"] for observed in observations if observed)])
        if types is None and answers == self.sheet_answers:
            return None
        return replace(self, types=types or self.types, sheet_answers=answers)

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        remarks = [(observed["file"], remark) for observed in observations for remark in observed["remarks"]]
        return [*notices.of_files(remarks), *self.types.notices_after_reading(observations)]


def has_commas_in_numbers(values_by_row: Iterable[Sequence[Any]]) -> bool:
    """Whether some text among a sheet's first values may be a number with a decimal comma."""
    first_rows = islice(values_by_row, _SAMPLE_ROWS)
    return any(type(value) is str and _COMMA_IN_NUMBER.search(value) for row in first_rows for value in row)


def detect_sheet(
    file: SourceFile, name: str, all_rows: Sequence[Row], given: GridSettings, null_values: Collection[str]
) -> DetectedSheet:
    """`all_rows` are those of the sheet that hold anything."""
    rows = [row for row in all_rows if row.lines.start >= (given.skip_lines or 0)]
    if not rows:
        raise NoRowsError(f"the sheet {name!r} of {file} is empty")
    span = _table_columns(rows)
    rows_within_span = (Row(row.cells[span], row.lines) for row in rows if any(row.cells[span]))
    heading = find_heading(list(islice(rows_within_span, TELLING_ROWS)), given, null_values, file)
    below_heading = [row for row in rows if row.lines.start >= heading.first_row]
    data_rows, kept_total = _count_data_rows(below_heading, span, given.skip_footer)
    layout = SheetLayout(
        names=_names(rows, span, heading, given),
        first_row=heading.first_row,
        first_row_hint=heading.first_row_hint,
        skipped_rows=len(all_rows) - data_rows - int(heading.has_header),
        end_row=below_heading[data_rows - 1].lines.stop if data_rows else heading.first_row,
    )

    remarks = []
    if given.skip_lines is None:
        titles = [row.text for row in all_rows if row.lines.start < heading.top]
        remarks += notices.skipped_above(heading.top, titles, "row")
    remarks += heading.remarks
    remarks += notices.skipped_below([row.text for row in below_heading[data_rows:]], "row")
    if kept_total:
        remarks.append(kept_total)
    return DetectedSheet(layout, {"sheet": name, "header": heading.has_header, "skip_lines": heading.top}, remarks)


def _table_columns(rows: Sequence[Row]) -> slice:
    """The columns that the table spans. Titles may lie beside them, so they are told by the rows further down."""
    lower_half = [row.cells for row in rows[len(rows) // 2 :]]
    used = [place for place, column in enumerate(zip(*lower_half, strict=True)) if any(column)]
    return slice(used[0], used[-1] + 1)


def _names(rows: Sequence[Row], span: slice, heading: Heading, given: GridSettings) -> tuple[str, ...]:
    """A name for each of the sheet's columns. One outside the span has what the header's row holds there."""
    names = [""] * len(rows[0].cells)
    if heading.has_header and not given.columns:
        names = list(next(row.cells for row in rows if row.lines.start == heading.top))
    names[span] = heading.names
    return tuple(names)


def _count_data_rows(rows: Sequence[Row], span: slice, skip_footer: int | None) -> tuple[int, str | None]:
    """How many of the rows lie above the total and the notes, and a remark on one that only resembles a total."""
    if skip_footer is not None:
        return max(0, len(rows) - skip_footer), None
    count = _start_of_notes(rows, span)
    if count <= 1:
        return count, None

    def rows_above() -> list[pa.Table]:
        width = len(rows[0].cells)
        return [pa.table(cell_columns(rows[: count - 1], width), [str(place) for place in range(width)])]

    verdict = totals.judge(rows[count - 1], rows_above)
    if verdict.is_total:
        return count - 1, None
    return count, verdict.remark


def _start_of_notes(rows: Sequence[Row], span: slice) -> int:
    """The place of the first of the notes below a table, or the number of rows if there is none.

    A last row with only a name is data, unless a gap, its wording or a start below numbers shows that notes begin.
    """

    def is_sparse(row: Row) -> bool:
        filled = [cell for cell in row.cells if cell]
        return len(filled) <= len(row.cells[span]) / 2 and not any(map(is_value, filled))

    first_sparse = len(rows) - len(list(takewhile(is_sparse, reversed(rows))))
    if first_sparse in (0, len(rows)):
        return len(rows)

    rows_above = rows[max(0, first_sparse - TELLING_ROWS) : first_sparse]
    columns_above = list(zip(*(row.cells for row in rows_above), strict=True))
    first_cells = [_first_filled(row) for row in rows[first_sparse:]]
    for place in {place for place, cell in first_cells if cell not in BLANKS}:
        if is_numeric(columns_above[place], share=0.8) or not any(columns_above[place]):
            return first_sparse
    for index, (_, cell) in enumerate(first_cells, first_sparse):
        is_after_gap = rows[index].lines.start > rows[index - 1].lines.stop
        if is_after_gap or _NOTE.match(cell):
            return index
    return len(rows)


def _first_filled(row: Row) -> tuple[int, str]:
    return next((place, cell) for place, cell in enumerate(row.cells) if cell)
