"""The dialect of one text file, from its first lines: its encoding, its delimiter, and where its table starts."""

import codecs
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from shardline.detection import notices
from shardline.detection.delimiter import WHITESPACE, first_rows, guess_delimiter
from shardline.detection.encoding import Encoding, detect_encoding
from shardline.detection.rows import is_value
from shardline.detection.table_start import Heading, find_heading
from shardline.errors import InputError
from shardline.source_files.decoding import UTF_8, as_utf8, open_text, undecodable
from shardline.source_files.file import SourceFile
from shardline.spec.text import DelimitedSettings
from shardline.tables import limits
from shardline.tables.column_names import distinct
from shardline.tables.layouts import LINE_START, Dialect, filler

_HEAD = 2**18
_LONG = 2**22
"""Beyond this many bytes, a few lines must do for the guesses, and the start of a line for the delimiter."""
_ENOUGH_LINES = 20
_ENOUGH_LONG_LINES = 4
_PICKLE = re.compile(rb"\x80[\x02-\x05][\x95c\]}(]")
_CONTROL = re.compile(r"[\0\x02-\x08\x0e-\x19]")
_NAMED_DELIMITER = re.compile(r'"?sep=(.)"?\s*')
"""Excel takes such a first line for the delimiter."""


@dataclass(frozen=True)
class DetectedDialect:
    dialect: Dialect
    answers: dict[str, Any]
    remarks: list[str]
    last_line: str | None
    """The start of the last line that holds anything, if the file is so short that all of it was seen."""
    plain_header: bytes | None
    """The first line, if that is the header, the rows follow it, and there is nothing to remark."""


def detect_dialect(
    file: SourceFile, given: DelimitedSettings, null_values: Collection[str], first: DetectedDialect | None = None
) -> DetectedDialect | None:
    """None for a file with nothing in it. `first` is what was detected of the source's first file."""
    if _PICKLE.match(file.head):
        raise InputError(f"{file} is a pickle, which is never loaded because it can run code; save it as Parquet")
    encoding = detect_encoding(file, given.encoding)
    raw_lines, is_whole = _head(file, encoding.name)
    if not raw_lines:
        return None
    if first and _is_like(first, raw_lines, encoding, given):
        return _as_first(first, raw_lines, is_whole)
    return _guess(file, raw_lines, is_whole, encoding, given, null_values)


def _is_like(first: DetectedDialect, raw_lines: Sequence[bytes], encoding: Encoding, given: DelimitedSettings) -> bool:
    """Whether a file has the header of the first, above a row that cannot be one of units."""
    dialect = first.dialect
    if raw_lines[0] != first.plain_header or encoding != Encoding(dialect.encoding):
        return False
    if given.units_row is False or len(raw_lines) == 1:
        return True
    line = _decoded(raw_lines[1], dialect.encoding)
    if line.count('"') % 2:  # It is only the start of a row.
        return False
    rows = first_rows([line], 0, first.answers["delimiter"])
    return bool(rows) and any(map(is_value, rows[0].cells))


def _as_first(first: DetectedDialect, raw_lines: Sequence[bytes], is_whole: bool) -> DetectedDialect:
    dialect = first.dialect
    last_line = None
    if is_whole:
        from_the_end = (_decoded(line, dialect.encoding) for line in reversed(raw_lines))
        last_line = _first_filled(from_the_end, dialect.delimiter)
    return DetectedDialect(dialect, first.answers, [], last_line, first.plain_header)


def _decoded(line: bytes, encoding: str) -> str:
    return as_utf8(line, encoding).decode(errors="replace")


def _guess(
    file: SourceFile,
    raw_lines: Sequence[bytes],
    is_whole: bool,
    encoding: Encoding,
    given: DelimitedSettings,
    null_values: Collection[str],
) -> DetectedDialect | None:
    mark_size = len(codecs.BOM_UTF8) if raw_lines[0].startswith(codecs.BOM_UTF8) else 0
    utf8_lines = [raw_lines[0][mark_size:], *raw_lines[1:]]
    if encoding.name != UTF_8:
        utf8_lines = [as_utf8(line, encoding.name) for line in utf8_lines]
    lines = [line.decode(errors="replace") for line in utf8_lines]
    _refuse_binary(file, lines)

    delimiter, top = _delimiter_and_top(lines, given)
    _refuse_wide_lines(file, lines[top:], delimiter)
    rows = first_rows(lines, top, delimiter)
    if not rows:
        return None
    heading = find_heading(rows, given, null_values, file)
    _check_header(file, utf8_lines, heading, encoding.name)

    character = " " if delimiter == WHITESPACE else delimiter
    titles = [line.strip() for line in lines[: heading.top] if line.strip(filler(character))]
    size_above = sum(map(len, raw_lines[: heading.first_row]))
    dialect = Dialect(
        names=distinct(heading.names),
        first_row=heading.first_row,
        first_row_hint=heading.first_row_hint,
        skipped_rows=len(titles) + int(heading.has_units),
        encoding=encoding.name,
        delimiter=character,
        aligned=delimiter == WHITESPACE,
        start=max(size_above, mark_size),
    )
    answers = {
        "encoding": encoding.name,
        "delimiter": delimiter,
        "header": heading.has_header,
        "skip_lines": heading.top,
    }
    remarks = _remarks(heading, titles, encoding.remark, dialect, given)
    last_line = _first_filled(reversed(lines), character) if is_whole else None
    is_plain = heading.has_header and heading.first_row == 1 and not remarks and not given.units_row
    return DetectedDialect(dialect, answers, remarks, last_line, raw_lines[0] if is_plain else None)


def _delimiter_and_top(lines: Sequence[str], given: DelimitedSettings) -> tuple[str, int]:
    """The delimiter, and the first line on which the table may start."""
    top = given.skip_lines or 0
    named = _NAMED_DELIMITER.fullmatch(lines[0])
    if named:
        return given.delimiter or named[1], max(top, 1)
    return given.delimiter or guess_delimiter([line[:_LONG] for line in lines], top), top


def _remarks(
    heading: Heading, titles: Sequence[str], on_encoding: str | None, dialect: Dialect, given: DelimitedSettings
) -> list[str]:
    remarks = []
    if given.skip_lines is None:
        remarks += notices.skipped_above(heading.top, titles, "line")
    remarks += heading.remarks
    if on_encoding:
        remarks.append(on_encoding)
    if dialect.aligned and given.delimiter is None:
        remarks.append("was read with runs of spaces between its cells; `source.delimiter` names another delimiter")
    return remarks


def _first_filled(lines: Iterable[str], delimiter: str) -> str:
    """The start of the first line that holds anything."""
    blanks = filler(delimiter)
    for line in lines:
        if line.strip(blanks):
            return line.lstrip(blanks)[:LINE_START]
    return ""


def _head(file: SourceFile, encoding: str) -> tuple[list[bytes], bool]:
    """The first whole lines, a few at least however wide they are, and whether they are all that the file has."""
    with open_text(file, encoding) as stream:
        data = stream.read(_HEAD)
        while not _is_enough(data):
            more = stream.read(min(len(data) or 1, limits.TEXT_ROW + 1 - len(data)))
            if not more:
                return data.splitlines(keepends=True), True
            data += more
        lines = data.splitlines(keepends=True)
        if not stream.read(1):
            return lines, True
    if len(lines) == 1:
        raise InputError(f"the first line of {file} is longer than {limits.size(limits.TEXT_ROW)}, which is the limit")
    return lines[:-1], False


def _is_enough(head: bytes) -> bool:
    line_ends = max(head.count(b"\n"), head.count(b"\r"))
    needed = _ENOUGH_LINES if len(head) < _LONG else _ENOUGH_LONG_LINES
    return line_ends >= needed or len(head) > limits.TEXT_ROW


def _refuse_binary(file: SourceFile, lines: Sequence[str]) -> None:
    """A stray NUL below the first line is let through, unless other control characters come with it."""
    top = "".join(lines[:3])
    if "\0" in lines[0] or ("\0" in top and len(set(_CONTROL.findall(top))) > 2):
        raise InputError(f"{file} is neither text nor a format that Shardline reads")


def _refuse_wide_lines(file: SourceFile, lines: Sequence[str], delimiter: str) -> None:
    """Splitting a line of millions of cells takes many times its size, so its start is tried first."""
    for line in lines:
        if len(line) <= _LONG:
            continue
        rows = first_rows([line[:_LONG]], 0, delimiter)
        if rows and len(rows[0].cells) > limits.COLUMNS:
            limits.check_columns(file, max(len(rows[0].cells), line.count(delimiter) + 1))


def _check_header(file: SourceFile, lines: Sequence[bytes], heading: Heading, encoding: str) -> None:
    """A name must not be read with a character missing. The rows are checked as they are read."""
    end = heading.first_row - 1 if heading.has_units else heading.first_row
    for index in range(heading.top, end):
        try:
            lines[index].decode()
        except UnicodeDecodeError:
            reason, remedy = undecodable("header", encoding)
            raise InputError(f"{file}, line {index + 1}: {reason}; {remedy}") from None
