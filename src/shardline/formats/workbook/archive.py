"""Workbooks that are zip archives: unpacking one within the limits, and what its sheets' XML shows on the way."""

import re
import zipfile
from dataclasses import dataclass, field
from typing import IO

from shardline.errors import InputError
from shardline.source_files.file import SourceFile
from shardline.tables import limits

_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_FAR_CELL = re.compile(rb'c r="([A-Z]{2,3})\d+"[^>/]*>')
_ROW = re.compile(rb'row r="(\d{1,10})"')
# The library gives these cells as empty ones.
_UNREADABLE = {
    "has cells with an error such as #DIV/0!, which are read as missing": re.compile(rb' t="e"'),
    "has formulas that were never calculated, which are read as missing; open it and save it": re.compile(
        rb"</f>(<v ?/>|<v></v>)?</c>"
    ),
}
_CHUNK = 2**22
_OVERLAP = 2**10
_LARGEST_WITHOUT_ZIP64 = 2**30


def repack(file: SourceFile, source: IO[bytes], target: IO[bytes]) -> list[str]:
    """Write the archive anew, since the library refuses the sloppy ones that some programs write. Returns remarks."""
    remarks: set[str] = set()
    with file.archive(source) as archive, zipfile.ZipFile(target, "w") as tidy:
        _check_size(file, sum(entry.file_size for entry in archive.infolist()))
        for name in dict.fromkeys(archive.namelist()):
            survey = _Survey()
            is_large = archive.getinfo(name).file_size > _LARGEST_WITHOUT_ZIP64
            with archive.open(name) as part, tidy.open(name, "w", force_zip64=is_large) as copy:
                for chunk in iter(lambda: part.read(_CHUNK), b""):
                    copy.write(chunk)
                    if _SHEET.fullmatch(name):
                        survey.add(chunk)
            survey.check_reach(file)
            remarks |= survey.remarks
    return sorted(remarks)


def _check_size(file: SourceFile, unpacked: int) -> None:
    if unpacked > max(limits.WORKBOOK_XML, limits.WORKBOOK_EXPANSION * file.size):
        limit = f"{limits.size(limits.WORKBOOK_XML)} and more than {limits.WORKBOOK_EXPANSION} times its size"
        raise InputError(f"{file} unpacks to more than {limit}, the limit for a workbook; save the table as CSV")


@dataclass
class _Survey:
    """What the XML of one xlsx sheet has shown so far."""

    last_column: bytes = b"Z"
    last_row: int = 0
    remarks: set[str] = field(default_factory=set)
    _tail: bytes = b""

    def add(self, chunk: bytes) -> None:
        text = self._tail + chunk
        self._tail = text[-_OVERLAP:]
        self.last_column = max({self.last_column, *_FAR_CELL.findall(text)}, key=lambda name: (len(name), name))
        last_row_end = text.rfind(b"</row>")
        row = _ROW.match(text, text.rfind(b'row r="', 0, last_row_end + 1))
        if row:
            self.last_row = int(row[1])
        self.remarks |= {remark for remark, pattern in _UNREADABLE.items() if pattern.search(text)}

    def check_reach(self, file: SourceFile) -> None:
        """Refuse a sheet whose cells lie so far apart that the rectangle around them passes the limit."""
        width = 0
        for letter in self.last_column:
            width = 26 * width + letter - ord("A") + 1
        if width * self.last_row > limits.SHEET_CELLS:
            reach = f"{self.last_column.decode()}{self.last_row}"
            limit = f"the limit is {limits.SHEET_CELLS:,} cells"
            raise InputError(f"{file} has a sheet that reaches {reach}; {limit}. Clear the cells outside its table")
