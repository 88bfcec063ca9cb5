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
_BLANKS = ("NA", "N/A", "n/a", "#N/A", "?", "-", "NaN", "nan", "None", "null", "NULL", r"\N")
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
    units: bool
    """Whether a row of units lies between the header and the first row."""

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
    units = header and _has_units(rows, settings)
    above = rows[units].lines.stop if header else first.lines.start
    start = sum(map(len, lines[:above])) or mark
    return Dialect(encoding, delimiter, header, first.lines.start, tuple(names), start, above + 1, units)


def total_row(data: bytes, dialect: Dialect) -> re.Match[bytes] | None:
    """The last line of a file, if it is the word "total" and otherwise only numbers."""
    gap = re.escape(dialect.delimiter.encode())
    row = rb'(?<![^\r\n])[ "%b]*(grand )?totals?:?[ "]*%b[-+\d.,\' "\t%b]*[\s%b]*\Z' % (gap, gap, gap, gap)
    found = re.compile(row, re.IGNORECASE).search(data, max(0, len(data) - _HEAD))
    # Where other rows start with the word too, it is a category.
    return found if found and data.count(found[0][:6], max(0, len(data) - _HEAD)) == 1 else None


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
        return len(filled) <= width / 2 and not _is_value(filled[0])

    notes = list(itertools.takewhile(is_note, rows))
    if len(notes) == len(rows):
        return 0
    # Spreadsheets pad a title, or the names of column groups, to the table's width. But such a row may as well
    # be a header with blanks or a sparse first row, unless a row of nothing but names follows.
    names_follow = width > 2 and not settings.columns and not any(map(_is_value, rows[len(notes)].cells))
    padded = (index for index, row in enumerate(notes) if len(row.cells) == width)
    return len(notes) if names_follow else next(padded, len(notes))


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _has_units(rows: Sequence[_Row], settings: SourceSettings) -> bool:
    """Whether the second row has no value, and words above two columns of numbers, or above one in brackets."""
    body = [row.cells for row in rows[2:] if len(row.cells) == len(rows[1].cells)]
    if len(body) < 2 or any(map(_is_value, rows[1].cells)):
        return False
    words = [
        cell
        for cell, column in zip(rows[1].cells, zip(*body, strict=True), strict=True)
        if cell and cell not in (*_BLANKS, *settings.null_values) and _is_numeric(column, 0.8)
    ]
    return len(words) > 1 or any(word[0] in "([" for word in words)


def _is_numeric(column: Sequence[str], share: float) -> bool:
    filled = [text for text in column if text]
    return sum(map(_is_value, filled)) > share * len(filled)


def _is_header(rows: Sequence[_Row]) -> bool:
    first = rows[0].cells
    body = [row.cells for row in rows[1:] if len(row.cells) == len(first)]
    if not body:
        return not any(map(_is_value, first))
    names = values = repeats = 0
    for cell, column in zip(first, zip(*body, strict=True), strict=True):
        if not cell or cell in _BLANKS:
            continue
        names += _is_numeric(column, 0.5) and not _is_value(cell)
        values += _is_value(cell)
        repeats += cell in column and not _is_value(cell)
    if names or not values:
        return names > 0 or repeats <= len(first) / 2 or repeats < 2
    # Years, or the 0, 1, 2 that pandas writes, can be names too.
    counted = [int(cell) for cell in first if cell.isdecimal()]
    steps = {high - low for low, high in itertools.pairwise(counted)}
    return len(counted) == values and not repeats and steps == {1} and (counted[0] == 0 or counted[0] > 1800)
