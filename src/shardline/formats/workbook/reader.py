"""Reading the table of a loaded sheet in a given layout. Its cells are typed as those of a text file are."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.formats.workbook.sheet import Sheet
from shardline.tables.column_names import UNNAMED, distinct
from shardline.tables.layouts import Row, SheetLayout, cell_columns
from shardline.tables.plain_numbers import LARGEST_EXACT_FLOAT
from shardline.tables.row_text import row_text
from shardline.tables.source import Batch, ReadLog, Rejection
from shardline.tables.text_columns import TextColumns


@dataclass(frozen=True)
class Table:
    layout: SheetLayout
    cells: pa.Table
    row_numbers: Sequence[int]
    """Each row's number in the sheet, from 0."""


def text_rows(sheet: Sheet, decimal: str, avoid_three_decimals: bool) -> list[Row]:
    """The rows that hold anything but spaces, with their values as text.

    Beside text with decimal commas, 1.234 could be taken for thousands. `avoid_three_decimals` writes 1.2340.
    """

    def as_text(value: Any) -> str:
        if isinstance(value, str):
            return "" if value.isspace() else value.strip(" \t")
        if isinstance(value, dt.timedelta):
            value = value.total_seconds()
        if not isinstance(value, float):
            return str(value).lower() if isinstance(value, bool) else str(value)
        if value.is_integer() and abs(value) < LARGEST_EXACT_FLOAT:
            return str(int(value))
        digits = repr(value)
        if avoid_three_decimals and len(digits.partition(".")[2]) == 3:
            digits += "0"
        return digits.replace(".", decimal)

    rows = (Row(list(map(as_text, values)), range(number, number + 1)) for number, values in sheet.rows.items())
    return [row for row in rows if any(row.cells)]


def cut_table(rows: Sequence[Row], layout: SheetLayout, keep_empty_rows: bool) -> Table:
    """The data among a sheet's `text_rows`, without the columns that have neither a name nor a value."""
    numbers = range(layout.first_row, layout.end_row)
    data = [row for row in rows if row.lines.start in numbers]
    width = len(layout.names)
    if keep_empty_rows:
        filled = {row.lines.start: row for row in data}
        nothing = [""] * width
        data = [filled.get(number) or Row(nothing, range(number, number + 1)) for number in numbers]

    columns = cell_columns(data, width)
    kept = [place for place, column in enumerate(columns) if layout.names[place] or column.null_count < len(column)]
    names = distinct([layout.names[place] or f"{UNNAMED}{place - kept[0] + 1}" for place in kept])
    cells = pa.table([columns[place] for place in kept], list(names))
    return Table(layout, cells, [row.lines.start for row in data])


def read_table(table: Table, columns: TextColumns, log: ReadLog) -> Iterator[Batch]:
    """The table as one batch, or none if the types cannot read it."""
    layout = table.layout
    log.skipped = layout.skipped_rows
    log.empty = layout.end_row - layout.first_row - len(table.row_numbers)
    converted = columns.convert(table.cells, log)
    if converted is None:
        return
    for cell in converted.bad_cells:
        number = table.row_numbers[cell.row]
        content = row_text(table.cells, cell.row)
        log.reject(Rejection(number, cell.reason, content, layout.remedy(cell.remedy, number), column=cell.column))
    typed = pa.table({name: converted.values[name] for name in columns.schema.names})
    yield Batch(typed, lambda: np.array(table.row_numbers)).filter(converted.good)
