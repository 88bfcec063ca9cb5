"""How one text file is laid out: its encoding, its delimiter, where its table starts, and its header."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, cast

from shardline.errors import InputError, SettingError
from shardline.sources.listing import SourceFile
from shardline.spec.source import SourceSettings

_HEAD = 2**18
_ROWS = 200
_DELIMITERS = ",;\t|"
_VALUE = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?|\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True)
class Dialect:
    encoding: str
    delimiter: str
    header: bool
    skipped: int
    """Lines above the table."""
    names: tuple[str, ...]
    """The header's cells, or the given or made-up names. May hold blanks and repeats."""
    start: int
    """The offset of the first row in what `open_text` gives."""
    first_line: int

    @property
    def seekable(self) -> bool:
        return _is_bytewise(self.encoding)


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    lines: range


def _is_bytewise(encoding: str) -> bool:
    """Whether a byte that looks like a quote, delimiter or line end always is one."""
    return encoding.startswith(("utf-8", "ascii", "cp125", "iso8859", "latin", "mac-"))


@contextmanager
def open_text(file: SourceFile, encoding: str) -> Iterator[IO[bytes]]:
    """The file's own bytes in a bytewise encoding, and otherwise its text in UTF-8."""
    with file.open() as stream:
        try:
            yield stream if _is_bytewise(encoding) else cast(IO[bytes], _Recoded(stream, encoding))
        except UnicodeError as error:
            raise InputError(f"{file} is not {encoding} text ({error}); set `source.encoding`") from None


class _Recoded:
    def __init__(self, stream: IO[bytes], encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding, newline="")
        self._ahead = b""

    def read(self, size: int) -> bytes:
        data = self._ahead + self._text.read(max(0, size - len(self._ahead))).encode()
        self._ahead = data[size:]
        return data[:size]


def sniff(file: SourceFile, settings: SourceSettings) -> Dialect | None:
    """Work out what the settings leave open. None for a file with nothing in it."""
    encoding = settings.encoding or _encoding(file)
    lines = _head(file, encoding)
    mark = len(codecs.BOM_UTF8) if lines and lines[0].startswith(codecs.BOM_UTF8) else 0
    text = [line.decode(encoding if _is_bytewise(encoding) else "utf-8", "replace") for line in lines]
    text[:1] = [line.removeprefix("\ufeff") for line in text[:1]] if mark else text[:1]
    if any("\0" in line for line in text[:3]):
        raise InputError(f"{file} is neither text nor a format that Shardline reads")

    top, delimiter = settings.skip_lines or 0, settings.delimiter
    if text and (named := re.fullmatch(r'"?sep=(.)"?\s*', text[0])):
        top, delimiter = max(top, 1), delimiter or named[1]
    if delimiter is None:
        delimiter = max(_DELIMITERS, key=lambda choice: _regularity(_rows(text, top, choice)))
    rows = _rows(text, top, delimiter)
    if not rows:
        return None
    if settings.skip_lines is None:
        rows = rows[_preamble(rows, settings) :]

    first = rows[0]
    header, self_named = settings.header, sorted(first.cells) == sorted(settings.columns or ())
    if header is None:
        header = self_named if settings.columns else _is_header(rows)
    width = len(first.cells) if header else _width(rows)
    if settings.columns and len(settings.columns) != width:
        problem = f"lists {len(settings.columns)} names, but the rows of {file} have {width} cells"
        raise SettingError(("source", "columns"), problem)
    names = settings.columns or [f"column_{n}" for n in range(1, width + 1)]
    if header and (self_named or not settings.columns):
        names = first.cells
    above = first.lines.stop if header else first.lines.start
    start = sum(map(len, lines[:above])) or mark
    return Dialect(encoding, delimiter, header, first.lines.start, tuple(names), start, above + 1)


def _encoding(file: SourceFile) -> str:
    for mark, encoding in _MARKS:
        if file.magic.startswith(mark):
            return encoding
    for zeros, others, encoding in ((1, 0, "utf-16-le"), (0, 1, "utf-16-be")):
        if len(file.magic) >= 4 and not any(file.magic[zeros::2]) and all(file.magic[others::2]):
            return encoding
    with file.open() as stream:
        head = stream.read(_HEAD)
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "cp1252" if could_be_windows(head) else "utf-8"
    return "utf-8"


def could_be_windows(data: bytes) -> bool:
    """Of bytes that are not UTF-8. Those that also hold good UTF-8 are damaged, not Windows-1252."""
    return data.decode(errors="ignore").isascii()


def _head(file: SourceFile, encoding: str) -> list[bytes]:
    """The first whole lines: a few at least, however wide they are."""
    with open_text(file, encoding) as stream:
        data = stream.read(_HEAD)
        while len(lines := data.splitlines(keepends=True)) < 20 and len(data) < 256 * _HEAD:
            if not (more := stream.read(len(data) or 1)):
                return lines
            data += more
        return lines[:-1] if stream.read(1) else lines


def _rows(text: Sequence[str], top: int, delimiter: str) -> list[_Row]:
    """The first rows that hold anything."""
    csv.field_size_limit(max(csv.field_size_limit(), 256 * _HEAD))
    reader = csv.reader(text[top:], delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows, line = [], top
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            rows.append(_Row(cells, range(line, top + reader.line_num)))
        line = top + reader.line_num
        if len(rows) == _ROWS:
            break
    return rows


def _width(rows: Sequence[_Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _regularity(rows: Sequence[_Row]) -> tuple[float, int]:
    """How well a delimiter fits: the share of rows of the usual width, and then that width."""
    split = [row for row in rows if len(row.cells) > 1]
    # A header that it does not split is more likely that of one column of text.
    if not split or (len(rows[0].cells) == 1 and len(split) < len(rows) / 2):
        return 0, 0
    width = _width(split)
    return sum(len(row.cells) == width for row in rows) / len(rows), width


def _preamble(rows: Sequence[_Row], settings: SourceSettings) -> int:
    """How many rows are titles or notes: they hold no value, and fill no more than half of a row."""
    width = len(settings.columns) if settings.columns else _width(rows)

    def is_note(row: _Row) -> bool:
        filled = [cell for cell in row.cells if cell]
        if len(row.cells) == width:  # Spreadsheets pad a title to the table's width.
            return width > 2 and filled == row.cells[:1] and not settings.columns and not _is_value(filled[0])
        return width > 1 and len(filled) <= width / 2 and not _is_value(filled[0])

    count = len(list(itertools.takewhile(is_note, rows)))
    return count if count < len(rows) else 0


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _is_header(rows: Sequence[_Row]) -> bool:
    first = rows[0].cells
    body = [row.cells for row in rows[1:] if len(row.cells) == len(first)]
    if not body:
        return not any(map(_is_value, first))
    names = values = repeats = 0
    for cell, column in zip(first, zip(*body, strict=True), strict=True):
        below = [text for text in column if text]
        numeric = sum(map(_is_value, below)) > len(below) / 2
        if not cell or cell in ("NA", "?", "NaN", "null", "NULL"):
            continue
        names += numeric and not _is_value(cell)
        values += _is_value(cell)
        repeats += cell in below and not _is_value(cell)
    if names or not values:
        return names > 0 or repeats <= len(first) / 2 or repeats < 2
    # Years, or the 0, 1, 2 that pandas writes, can be names too.
    counted = [int(cell) for cell in first if cell.isdecimal()]
    steps = {high - low for low, high in itertools.pairwise(counted)}
    return len(counted) == values and not repeats and steps == {1} and (counted[0] == 0 or counted[0] > 1800)
