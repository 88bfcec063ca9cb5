"""How one text file is laid out: its encoding, its delimiter, where its table starts, and its header."""

import codecs
import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from shardline.errors import InputError
from shardline.sources import limits
from shardline.sources.listing import SourceFile
from shardline.sources.text.encoding import encoding_of, is_bytewise, open_text
from shardline.sources.text.heading import ROWS, Heading, Row, find_heading, is_value, usual_width
from shardline.spec.source import SourceSettings

WHITESPACE = "whitespace"

_HEAD = 2**18
_DELIMITERS = ",;\t|\x01"
_PICKLE = re.compile(rb"\x80[\x02-\x05][\x95c\]}(]")
_FENCE = re.compile(rb"(?<=[\r\n])```\s*\Z")
_CONTROL = re.compile(r"[\0\x02-\x08\x0e-\x19]")


@dataclass(frozen=True)
class Dialect(Heading):
    encoding: str
    delimiter: str
    aligned: bool
    """Whether any run of spaces and tabs is one delimiter."""
    start: int
    """The offset of the first row in what `open_text` gives."""

    @property
    def seekable(self) -> bool:
        return is_bytewise(self.encoding)


def sniff(file: SourceFile, settings: SourceSettings) -> Dialect | None:
    """Work out what the settings leave open. None for a file with nothing in it."""
    if _PICKLE.match(file.head):
        raise InputError(f"{file} is a pickle, which is never loaded because it can run code; save it as Parquet")
    encoding = settings.encoding or encoding_of(file)
    lines = _head(file, encoding)
    mark = len(codecs.BOM_UTF8) if lines and lines[0].startswith(codecs.BOM_UTF8) else 0
    text = [line.decode(encoding if is_bytewise(encoding) else "utf-8", "replace") for line in lines]
    text[:1] = [line.removeprefix("\ufeff") for line in text[:1]] if mark else text[:1]
    if "\0" in (top_text := "".join(text[:3])) and ("\0" in text[0] or len(set(_CONTROL.findall(top_text))) > 2):
        raise InputError(f"{file} is neither text nor a format that Shardline reads")

    top, delimiter = settings.skip_lines or 0, settings.delimiter
    if text and (named := re.fullmatch(r'"?sep=(.)"?\s*', text[0])):
        top, delimiter = max(top, 1), delimiter or named[1]
    delimiter = delimiter or _delimiter(text, top)
    if not (rows := _rows(text, top, delimiter)):
        return None
    heading, aligned = find_heading(rows, settings, file), delimiter == WHITESPACE
    start = sum(map(len, lines[: heading.above])) or mark
    delimiter = " " if aligned else delimiter
    return Dialect(**vars(heading), encoding=encoding, delimiter=delimiter, aligned=aligned, start=start)


def split_footer(data: bytes, dialect: Dialect, lines: int | None) -> tuple[bytes, str | None]:
    """The last block of a file without its last `lines`, or else without a total row or a code fence, and that line."""
    if lines is None:
        total = _FENCE.search(data, max(0, len(data) - 100)) or _total_row(data, dialect)
        return (data[: total.start()], total[0].decode(errors="replace").strip()) if total else (data, None)
    for _ in range(lines):
        data = data.rstrip(b" \t\r\n" + dialect.delimiter.encode())
        data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
    return data, None


def _total_row(data: bytes, dialect: Dialect) -> re.Match[bytes] | None:
    """The last line of a file, if it is the word "total" and otherwise only numbers."""
    gap = re.escape(dialect.delimiter.encode())
    row = rb'(?<![^\r\n])[ "%b]*(grand )?totals?:?[ "]*%b[-+\d.,\' "\t%b]*[\s%b]*\Z' % (gap, gap, gap, gap)
    found = re.compile(row, re.IGNORECASE).search(data, max(0, len(data) - _HEAD))
    # Where other rows start with the word too, it is a category.
    return found if found and data.count(found[0][:6], max(0, len(data) - _HEAD)) == 1 else None


def _head(file: SourceFile, encoding: str) -> list[bytes]:
    """The first whole lines: a few at least, however wide they are."""
    with open_text(file, encoding) as stream:
        data = stream.read(_HEAD)
        while len(lines := data.splitlines(keepends=True)) < 20 and len(data) < limits.TEXT_ROW:
            if not (more := stream.read(len(data) or 1)):
                return lines
            data += more
        if not stream.read(1):
            return lines
    if len(lines) == 1:
        raise InputError(f"the first line of {file} is longer than {limits.size(limits.TEXT_ROW)}, which is the limit")
    return lines[:-1]


def _delimiter(text: Sequence[str], top: int) -> str:
    fits = {choice: _regularity(_rows(text, top, choice)) for choice in _DELIMITERS}
    best = max(fits, key=fits.__getitem__)
    # Spaces part words too, so they count only between cells that are mostly numbers.
    if fits[best][1] <= 2 and (rows := _rows(text, top, WHITESPACE))[1:]:
        (share, width), cells = _regularity(rows), [cell for row in rows[1:] for cell in row.cells]
        grouped = all(re.fullmatch(r"\d{1,3}( \d{3})*([.,]\d+)?", " ".join(row.cells)) for row in rows[1:])
        numeric = 2 * sum(map(is_value, cells)) >= len(cells) and not (grouped and len(rows[0].cells) == 1)
        headed = len(rows[0].cells) == width or text[rows[0].lines.start].startswith(("#", "%"))
        if numeric and headed and share > 0.8 and (not fits[best][1] or (best == "\t" and width > 3)):
            return WHITESPACE
    return best


def _rows(text: Sequence[str], top: int, delimiter: str) -> list[Row]:
    """The first rows that hold anything."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.TEXT_ROW))
    if delimiter == WHITESPACE:
        lines = (line.replace("\t", " ").strip() for line in text[top:])
        reader = csv.reader(lines, delimiter=" ", skipinitialspace=True)
    else:
        reader = csv.reader(text[top:], delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows, line = [], top
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            rows.append(Row(cells, range(line, top + reader.line_num)))
        line = top + reader.line_num
        if len(rows) == ROWS:
            break
    return rows


def _regularity(rows: Sequence[Row]) -> tuple[float, int]:
    """How well a delimiter fits: the share of rows of the usual width, and then that width."""
    split = [row for row in rows if len(row.cells) > 1]
    # A header that it does not split is more likely that of one column of text.
    if not split or (len(rows[0].cells) == 1 and len(split) < len(rows) / 2):
        return 0, 0
    width = usual_width(split)
    return sum(len(row.cells) == width for row in rows) / len(rows), width
