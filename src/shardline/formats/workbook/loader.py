"""A script that loads one sheet with calamine, in a process whose memory is capped.

The library sets memory aside for every cell between the first and the last, copies a shared string for each use,
and ends the process if that fails. A cap covers those cases in all its formats. The script imports nothing of
Shardline, so that it starts in a few hundredths of a second.

Its arguments are a path, the cap in bytes, and perhaps a sheet's name. It writes a series of pickled dicts.
"""

import itertools
import pickle
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

_CELLS_PER_MESSAGE = 10_000


def main(path: str, memory: str, wanted: str | None = None) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # A lower cap is in force already, or the system has none.
        resource.setrlimit(resource.RLIMIT_AS, (int(memory), int(memory)))
    try:
        for message in _messages(path, wanted):
            pickle.dump(message, sys.stdout.buffer)
    except (CalamineError, OverflowError, NotImplementedError) as error:
        sys.exit(str(error) or type(error).__name__)


def _messages(path: str, wanted: str | None) -> Iterator[dict[Any, Any]]:
    """The sheets' names and the chosen one, then its left edge and merged cells, then its rows by number."""
    book = CalamineWorkbook.from_path(path)
    entries = [entry for entry in book.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    names = [entry.name for entry in entries]
    visible = [entry.name for entry in entries if entry.visible == SheetVisibleEnum.Visible]
    sheet = None
    if wanted is None and visible:
        sheet = _first_table(book, visible)
    elif wanted is not None and wanted in names:
        sheet = book.get_sheet_by_name(wanted)
    yield {"names": names, "visible": visible, "name": None if sheet is None else sheet.name}
    if sheet is None:
        return
    yield {"left": sheet.start[1] if sheet.start else 0, "merged": sheet.merged_cell_ranges or []}
    if not sheet.start:
        return
    # The library gives the rows from the sheet's first, and the columns from the first that is used.
    rows = ((number, row) for number, row in enumerate(sheet.iter_rows()) if row.count("") < len(row))
    count = max(1, _CELLS_PER_MESSAGE // sheet.width)
    while True:
        message = dict(itertools.islice(rows, count))
        if not message:
            return
        yield message


def _first_table(book: CalamineWorkbook, names: list[str]) -> CalamineSheet:
    """The first sheet with two rows and two columns, or else the longest."""
    for name in names:
        sheet = book.get_sheet_by_name(name)
        if min(sheet.width, sheet.height) > 1:
            return sheet
    return max(map(book.get_sheet_by_name, names), key=lambda sheet: sheet.height)


if __name__ == "__main__":
    main(*sys.argv[1:])
