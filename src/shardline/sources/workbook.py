"""Workbooks: xlsx, xlsm, xlsb, xls and ods. A sheet's cells are typed as those of a text file are."""

import copy
import datetime as dt
import io
import itertools
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from shardline.errors import InputError, SettingError, unknown
from shardline.sources import limits
from shardline.sources.base import Batch, Evidence, ReadLog, Rejection
from shardline.sources.file_source import (
    UNNAMED,
    FilePart,
    FileSource,
    agreed,
    blaming,
    check_named_columns,
    check_same_columns,
    distinct,
    listed,
    selected,
)
from shardline.sources.inference import TextColumns, point_notices
from shardline.sources.listing import SourceFile
from shardline.sources.text import heading, notices
from shardline.sources.text.heading import Row
from shardline.sources.typed import row_text
from shardline.spec.source import SourceSettings
from shardline.wording import counted

_SAMPLE_ROWS = 20_000
_NOTE = re.compile(r"(?i)(sources?|notes?)\s*:|[*†©]")
_TOTAL = re.compile(r"(?i)(grand )?totals?:?")
_FAR_CELL = re.compile(rb'c r="([A-Z]{2,3})\d+"[^>/]*>')
# The library gives these cells as empty ones.
_UNREADABLE = {
    "has cells with an error such as #DIV/0!, which are read as missing": re.compile(rb' t="e"'),
    "has formulas that were never calculated, which are read as missing; open it and save it": re.compile(
        rb"</f>(<v ?/>|<v></v>)?</c>"
    ),
}


@dataclass(frozen=True)
class _Table:
    cells: pa.Table
    rows: Sequence[int]
    """Each row's number in the sheet, from 0."""
    detected: dict[str, Any]
    notices: list[str]
    doubts: list[str]
    """Notices that only hold if no column has a decimal comma."""


class WorkbookSource(FileSource[FilePart]):
    """A file is one partition. Only the first is opened beforehand, since a sheet can only be read whole."""

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        super().__init__(files, settings)
        table = _read_table(files[0], settings)
        check_named_columns(settings, table.cells.column_names)
        self._first, self._detected = str(files[0]), table.detected
        sample = table.cells.select(selected(settings, table.cells.column_names)).slice(0, _SAMPLE_ROWS)
        self._set_columns(TextColumns.of(sample, settings, delimiter=""))
        pointed = all(column.decimal == "." for column in self._columns.columns) and not settings.decimal
        self.notices = [*self._columns.notices, *table.doubts * pointed]

    def partitions(self) -> list[FilePart]:
        columns = self._columns.identity
        return [FilePart(origin=str(file), identity=[file.fingerprint, columns], file=file) for file in self.files]

    def read(self, partition: FilePart, log: ReadLog) -> Iterator[Batch]:
        table = _read_table(partition.file, self.settings)
        names = [column.name for column in self._columns.columns]
        check_same_columns(partition.file, selected(self.settings, table.cells.column_names), self._first, names)
        log.evidence |= {"notices": [f"{partition.file} {one}" for one in table.notices], "detected": table.detected}
        log.blank = table.rows[-1] - table.rows[0] + 1 - len(table.rows) if table.rows else 0
        if converted := self._columns.convert(table.cells, log):
            for row, reason, remedy in converted.faults:
                log.reject(Rejection(table.rows[row], reason, row_text(table.cells, row), remedy))
            typed = pa.table({name: converted.values[name] for name in self.schema.names})
            yield Batch(typed, lambda: np.array(table.rows)).filter(converted.good)
        partition.file.check_unchanged()

    def revised(self, evidence: Sequence[Evidence | None]) -> "WorkbookSource | None":
        revision = copy.copy(self)
        revision._set_columns(self._columns.revised(evidence))
        revision._detected = agreed([self._detected, *(found["detected"] for found in evidence if found)])
        return None if (revision._columns, revision._detected) == (self._columns, self._detected) else revision

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        self._columns.check_settled(evidence)
        found = [notice for one in evidence for notice in one["notices"]]
        return found[:10] + [f"and {len(found) - 10:,} more such notes"] * (len(found) > 10)

    def detected(self) -> dict[str, Any]:
        return self._detected | self._columns.detected()

    def _set_columns(self, columns: TextColumns) -> None:
        self._columns, self.schema, self.unseen = columns, columns.schema, columns.unseen


def _read_table(file: SourceFile, settings: SourceSettings) -> _Table:
    name, values, remarks = _read_sheet(file, settings)
    texts, top = _as_text(values, settings), settings.skip_lines or 0
    rows = [Row(cells, range(n, n + 1)) for n, cells in enumerate(texts[top:], top) if any(cells)]
    if not rows:
        raise InputError(f"the sheet {name!r} of {file} is empty")
    # Notes may lie beside the table's columns, so those are told by the rows further down.
    used = [any(column) for column in zip(*(row.cells for row in rows[len(rows) // 2 :]), strict=True)]
    span = slice(used.index(True), len(used) - used[::-1].index(True))
    inner = [Row(row.cells[span], row.lines) for row in rows[: heading.ROWS] if any(row.cells[span])]
    found = heading.find_heading(inner, settings, file)
    body = [row for row in rows if row.lines.start >= found.above]
    footer = _footer(body, span) if settings.skip_footer is None else min(settings.skip_footer, len(body))
    if footer and settings.skip_footer is None:
        words = " ".join(filter(None, body[-footer].cells))[:60]
        remarks.append(f"has {counted(footer, 'row')} below its table, skipped, from {words!r}")
    body = body[: len(body) - footer]

    names = texts[found.skipped][:] if found.header and not settings.columns else [""] * len(used)
    names[span] = found.names
    columns = list(zip(*(row.cells for row in body), strict=True)) or [()] * len(names)
    kept = [index for index, column in enumerate(columns) if names[index] or any(column)]
    cells = pa.table(
        [pa.array([cell or None for cell in columns[index]], pa.string()) for index in kept],
        list(distinct([names[index] or f"{UNNAMED}{index - kept[0] + 1}" for index in kept])),
    )
    detected = {"sheet": name, "header": found.header, "skip_lines": found.skipped}
    remarks += notices.of_heading(found, settings, "row")
    typed = (cell for row in body[: heading.ROWS] for cell in values[row.lines.start] if isinstance(cell, str))
    return _Table(cells, [row.lines.start for row in body], detected, remarks, point_notices(typed))


def _read_sheet(file: SourceFile, settings: SourceSettings) -> tuple[str, list[list[Any]], list[str]]:
    """The sheet's name, its cells from A1, and notices."""
    with file.open() as stream:
        data = io.BytesIO(stream.read())
    try:
        with blaming(file, "workbook", CalamineError, OverflowError, NotImplementedError):
            remarks: list[str] = []
            if file.head.startswith(b"PK"):
                data = _surveyed(file, data, remarks)
            book = CalamineWorkbook.from_filelike(data)
            sheet = _choose(book, file, settings, remarks)
            rows = sheet.to_python(skip_empty_area=False)
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # The library's Rust code has no other way to give up.
            raise InputError(f"{file} is not a readable workbook file: {error}") from None
        raise
    # A cell that is merged downwards shows its value in each of those rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0] if rows else ()) else ():
            row[left] = rows[top][left] if any(cell != "" for cell in row) else ""
    return sheet.name, rows, remarks


def _surveyed(file: SourceFile, data: io.BytesIO, remarks: list[str]) -> io.BytesIO:
    """The archive packed anew, since the library refuses the sloppy ones that some programs write.

    On the way its sheets are measured, as the library sets memory aside for every cell up to the last.
    """
    with file.archive(data) as archive, zipfile.ZipFile(tidy := io.BytesIO(), "w") as packed:
        for part in dict.fromkeys(archive.namelist()):
            packed.writestr(part, text := archive.read(part))
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", part):
                continue
            letters = max(set(_FAR_CELL.findall(text)), key=lambda name: (len(name), name), default=b"Z")
            width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
            last = re.compile(rb'row r="(\d+)').match(text, text.rfind(b'row r="', 0, text.rfind(b"</row>")))
            if last and width * int(last[1]) > limits.SHEET_CELLS:
                reach = f"{letters.decode()}{last[1].decode()}"
                raise InputError(f"{file} has a sheet that reaches {reach}; the limit is {limits.SHEET_CELLS:,} cells")
            remarks += [one for one, pattern in _UNREADABLE.items() if one not in remarks and pattern.search(text)]
    tidy.seek(0)
    return tidy


def _choose(book: CalamineWorkbook, file: SourceFile, settings: SourceSettings, remarks: list[str]) -> CalamineSheet:
    sheets = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    if settings.sheet is not None:
        if settings.sheet not in (names := [one.name for one in sheets]):
            raise SettingError(("source", "sheet"), f"{file} has an {unknown('sheet', settings.sheet, names)}")
        return book.get_sheet_by_name(settings.sheet)
    names = [one.name for one in sheets if one.visible == SheetVisibleEnum.Visible]
    if not names:
        raise InputError(f"{file} has no visible sheet; name one in `source.sheet`")
    chosen = next((one for one in map(book.get_sheet_by_name, names) if min(one.width, one.height) > 1), None)
    chosen = chosen or max(map(book.get_sheet_by_name, names), key=lambda one: one.height)
    if others := [name for name in names if name != chosen.name]:
        remarks.append(f"was read from its sheet {chosen.name!r}; `source.sheet` can name {listed(others)}")
    return chosen


def _as_text(rows: list[list[Any]], settings: SourceSettings) -> list[list[str]]:
    commas = any(type(cell) is str and re.search(r"\d,\d", cell) for row in rows[:_SAMPLE_ROWS] for cell in row)

    def text(cell: Any) -> str:
        if isinstance(cell, str):
            return cell.strip(" \t") if not cell.isspace() else ""
        if isinstance(cell, dt.timedelta):
            cell = cell.total_seconds()
        if not isinstance(cell, float):
            return str(cell).lower() if isinstance(cell, bool) else str(cell)
        if cell.is_integer() and abs(cell) < 2**53:
            return str(int(cell))
        # Beside text with decimal commas, 1.234 could be taken for thousands, and 1.2340 cannot.
        digits = repr(cell)
        return (digits + "0" * (commas and digits[-4:-3] == ".")).replace(".", settings.decimal or ".")

    return [list(map(text, row)) for row in rows]


def _footer(body: Sequence[Row], span: slice) -> int:
    """How many of the last rows are notes or a total.

    A last row with only a name is data, unless a gap, its wording or words below numbers show that notes begin.
    """

    def is_sparse(row: Row) -> bool:
        return 2 * sum(map(bool, row.cells)) <= len(row.cells[span]) and not any(map(heading.is_value, row.cells))

    count = len(list(itertools.takewhile(is_sparse, reversed(body))))
    if count == len(body):
        return 0
    table, notes = body[: len(body) - count], body[len(body) - count :]
    columns = zip(*(row.cells for row in table[-heading.ROWS :]), strict=True)
    numeric = [heading.is_numeric(column, 0.8) or not any(column) for column in columns]
    misplaced = any(one and cell not in heading.BLANKS for r in notes for one, cell in zip(numeric, r.cells) if cell)  # noqa: B905
    while notes and not misplaced:
        if notes[0].lines.start > table[-1].lines.stop or _NOTE.match(next(filter(None, notes[0].cells))):
            break
        table, notes = [*table, notes[0]], notes[1:]
    word, *others = filter(None, table[-1].cells)
    is_total = _TOTAL.fullmatch(word) and all(map(heading.is_value, others))
    return len(notes) + bool(is_total and others and not any(word in row.cells for row in table[:-1]))
