"""The values of the one sheet of a workbook that is read."""

import bisect
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from shardline.errors import InputError, SettingError, ShardlineError, unknown
from shardline.formats.workbook import archive
from shardline.source_files.damage import blaming
from shardline.source_files.file import SourceFile
from shardline.tables import limits
from shardline.tables.column_names import listed
from shardline.wording import counted

_LOADER = Path(__file__).with_name("loader.py")
# How Rust, Python and the library say that a sheet is too large. Rust then ends the process, so there is no exception.
_NO_MEMORY = ("memory allocation of", "capacity overflow", "MemoryError", "Cell limit exceeded")

Corner = tuple[int, int]


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: dict[int, list[Any]]
    """The rows that hold anything, by their number from 0. All have the same length."""
    remarks: list[str]


def read_sheet(file: SourceFile, wanted: str | None) -> Sheet:
    """The sheet of that name, or else the first visible one that holds a table."""
    remarks = []
    with tempfile.NamedTemporaryFile(prefix="shardline-", suffix=".workbook") as copy:
        with blaming(file, "workbook", NotImplementedError), file.open_seekable() as stream:
            if file.head.startswith(b"PK"):
                remarks = archive.repack(file, stream, copy)
            else:
                shutil.copyfileobj(stream, copy)
        copy.flush()
        book, *messages = _load(file, copy.name, wanted)

    name = book["name"]
    if name is None and wanted is not None:
        raise SettingError(("source", "sheet"), f"{file} has an {unknown('sheet', wanted, book['names'])}")
    if name is None:
        raise InputError(f"{file} has no visible sheet; name one in `source.sheet`")
    others = [other for other in book["visible"] if other != name]
    if others and wanted is None:
        remarks.append(f"was read from its sheet {name!r}; `source.sheet` can name {listed(others)}")
    layout, *pieces = messages
    rows = {number: row for piece in pieces for number, row in piece.items()}
    filled = _fill_merged(file, rows, layout["merged"], layout["left"])
    if filled:
        remarks.append(f"has cells merged over several rows, whose value was repeated in {counted(filled, 'cell')}")
    return Sheet(name, rows, remarks)


def _load(file: SourceFile, path: str, sheet: str | None) -> list[Any]:
    """The loader's messages."""
    memory = max(limits.SHEET_MEMORY, limits.WORKBOOK_EXPANSION * file.size)
    command = [sys.executable, "-P", str(_LOADER), path, str(memory)]
    if sheet is not None:
        command.append(sheet)
    with tempfile.TemporaryFile() as output:
        loader = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE)
        if loader.returncode:
            raise _failure(file, loader.returncode, loader.stderr.decode(errors="replace"))
        output.seek(0)
        return list(_unpickled(output))


def _unpickled(stream: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError):
        while True:
            yield pickle.load(stream)


def _failure(file: SourceFile, status: int, log: str) -> ShardlineError:
    if any(words in log for words in _NO_MEMORY):
        limit = f"{limits.size(limits.SHEET_MEMORY)} and more than {limits.WORKBOOK_EXPANSION} times the file's size"
        remedy = "clear the cells outside its table, or save the table as CSV"
        return InputError(f"{file} has a sheet that takes more than {limit} to load, which is the limit; {remedy}")
    if not log.strip():
        return ShardlineError(f"the process that loaded {file} ended with status {status}; is memory short?")
    return InputError(f"{file} is not a readable workbook file: {log.strip().splitlines()[-1][:300]}")


def _fill_merged(
    file: SourceFile, rows: dict[int, list[Any]], merged: Sequence[tuple[Corner, Corner]], left: int
) -> int:
    """Repeat the value of a cell that is merged downwards in each of those rows. Returns the number of cells filled."""
    numbers = list(rows)
    filled = 0
    for (top, column), (bottom, _) in merged:
        place = column - left
        if top not in rows or not 0 <= place < len(rows[top]) or rows[top][place] == "":
            continue
        below_top = numbers[bisect.bisect(numbers, top) : bisect.bisect(numbers, bottom)]
        for number in below_top:
            rows[number][place] = rows[top][place]
            filled += 1
        if filled > len(rows) * len(rows[top]):
            raise InputError(f"{file} is not a readable workbook file: its merged cells overlap")
    return filled
