"""Finding the table in a sheet, between its titles and its notes, as cells of text."""

import datetime as dt
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardline.detection.type_notices import point_notices
from shardline.errors import NoRowsError
from shardline.formats.csv import notices, totals
from shardline.formats.csv.heading import ROWS, Heading, find_heading
from shardline.formats.csv.rows import BLANKS, Row, is_numeric, is_value
from shardline.formats.file_source import UNNAMED, distinct
from shardline.formats.workbook.sheet import Sheet, read_sheet
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings

SAMPLE_ROWS = 20_000
_NOTE = re.compile(r"(?i)(sources?|notes?)\s*:|[*†©]")
_COMMA_IN_NUMBER = re.compile(r"\d,\d")


@dataclass(frozen=True)
class Table:
    heading: Heading
    cells: pa.Table
    rows: Sequence[int]
    """Each row's number in the sheet, from 0."""
    skipped: int
    """Rows above and below the table that hold something."""
    empty: int
    """Rows within the table that hold nothing, and were left out."""
    detected: dict[str, Any]
    remarks: list[str]
    doubts: list[str]
    """Notices that only hold if no column has a decimal comma."""


def read_table(file: SourceFile, settings: SourceSettings) -> Table:
    sheet = read_sheet(file, settings)
    all_rows = _as_text(sheet, settings)
    rows = [row for row in all_rows if row.lines.start >= (settings.skip_lines or 0)]
    if not rows:
        raise NoRowsError(f"the sheet {sheet.name!r} of {file} is empty")
    span = _table_columns(rows)
    inner = (Row(row.cells[span], row.lines) for row in rows if any(row.cells[span]))
    top = find_heading(list(itertools.islice(inner, ROWS)), settings, file)
    titles = [row.text for row in all_rows if row.lines.start < top.skipped]
    body = [row for row in rows if row.lines.start >= top.above]
    body, footer, footer_remarks = _split_footer(body, span, settings)
    skipped = len(all_rows) - len(body) - top.header
    texts = (cell for row in body[:ROWS] for cell in sheet.rows[row.lines.start] if isinstance(cell, str))
    doubts = point_notices(texts)

    width = len(rows[0].cells)
    numbers = range(top.above, body[-1].lines.stop) if body else range(0)
    if settings.keep_empty_rows:
        by_number = {row.lines.start: row for row in body}
        nothing = [""] * width
        body = [by_number.get(number) or Row(nothing, range(number, number + 1)) for number in numbers]
    names = [""] * width
    if top.header and not settings.columns:
        names = list(next(row.cells for row in rows if row.lines.start == top.skipped))
    names[span] = top.names
    remarks = [
        *sheet.remarks,
        *notices.skipped_above(top.skipped, titles, settings, "row"),
        *top.remarks,
        *notices.skipped_below([row.text for row in footer], "row"),
        *footer_remarks,
    ]
    return Table(
        heading=top,
        cells=_named_columns(body, names),
        rows=[row.lines.start for row in body],
        skipped=skipped,
        empty=len(numbers) - len(body),
        detected={"sheet": sheet.name, "header": top.header, "skip_lines": top.skipped},
        remarks=remarks,
        doubts=doubts,
    )


def _as_text(sheet: Sheet, settings: SourceSettings) -> list[Row]:
    """The rows that hold anything but spaces."""
    first_rows = itertools.islice(sheet.rows.values(), SAMPLE_ROWS)
    has_commas = any(type(cell) is str and _COMMA_IN_NUMBER.search(cell) for row in first_rows for cell in row)

    def text(cell: Any) -> str:
        if isinstance(cell, str):
            return cell.strip(" \t") if not cell.isspace() else ""
        if isinstance(cell, dt.timedelta):
            cell = cell.total_seconds()
        if not isinstance(cell, float):
            return str(cell).lower() if isinstance(cell, bool) else str(cell)
        if cell.is_integer() and abs(cell) < 2**53:
            return str(int(cell))
        digits = repr(cell)
        # Beside text with decimal commas, 1.234 could be taken for thousands, and 1.2340 cannot.
        if has_commas and digits[-4:-3] == ".":
            digits += "0"
        return digits.replace(".", settings.decimal or ".")

    rows = (Row(list(map(text, values)), range(number, number + 1)) for number, values in sheet.rows.items())
    return [row for row in rows if any(row.cells)]


def _table_columns(rows: Sequence[Row]) -> slice:
    """Titles may lie beside the table's columns, so those are told by the rows further down."""
    used = [any(column) for column in zip(*(row.cells for row in rows[len(rows) // 2 :]), strict=True)]
    return slice(used.index(True), len(used) - used[::-1].index(True))


def _arrays(rows: Sequence[Row], width: int) -> list[pa.Array]:
    columns = zip(*(row.cells for row in rows), strict=True) if rows else [()] * width
    return [pa.array([cell or None for cell in column], pa.string()) for column in columns]


def _named_columns(body: Sequence[Row], names: Sequence[str]) -> pa.Table:
    """The columns that have a name or a value."""
    columns = _arrays(body, len(names))
    kept = [place for place, column in enumerate(columns) if names[place] or column.null_count < len(column)]
    kept_names = distinct([names[place] or f"{UNNAMED}{place - kept[0] + 1}" for place in kept])
    return pa.table([columns[place] for place in kept], list(kept_names))


def _split_footer(body: list[Row], span: slice, settings: SourceSettings) -> tuple[list[Row], list[Row], list[str]]:
    """The table's rows, those below it, and a remark on a last row that only resembles a total."""
    if settings.skip_footer is not None:
        end = max(0, len(body) - settings.skip_footer)
        return body[:end], body[end:], []
    end = _start_of_notes(body, span)
    verdict = totals.Verdict()
    if end > 1:
        above = body[: end - 1]
        width = len(body[0].cells)
        verdict = totals.judge(body[end - 1], lambda: [pa.table(_arrays(above, width), list(map(str, range(width))))])
    if verdict.is_total:
        end -= 1
    return body[:end], body[end:], [verdict.remark] if verdict.remark else []


def _start_of_notes(body: Sequence[Row], span: slice) -> int:
    """The place of the first of the notes below a table, or the number of rows if there is none.

    A last row with only a name is data, unless a gap, its wording or a start below numbers shows that notes begin.
    """

    def is_sparse(row: Row) -> bool:
        return 2 * sum(map(bool, row.cells)) <= len(row.cells[span]) and not any(map(is_value, row.cells))

    end = len(body) - len(list(itertools.takewhile(is_sparse, reversed(body))))
    if end in (0, len(body)):
        return len(body)
    columns = list(zip(*(row.cells for row in body[max(0, end - ROWS) : end]), strict=True))
    starts = [next((place, cell) for place, cell in enumerate(row.cells) if cell) for row in body[end:]]
    places = {place for place, cell in starts if cell not in BLANKS}
    if any(is_numeric(columns[place], 0.8) or not any(columns[place]) for place in places):
        return end
    for index, (_, cell) in enumerate(starts, end):
        if body[index].lines.start > body[index - 1].lines.stop or _NOTE.match(cell):
            return index
    return len(body)
