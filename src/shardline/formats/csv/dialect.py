"""How one text file is laid out: its encoding, its delimiter, where its table starts, and its header."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shardline.errors import InputError
from shardline.formats.csv import notices
from shardline.formats.csv.delimiter import WHITESPACE, first_rows, guess_delimiter
from shardline.formats.csv.encoding import as_utf8, encoding_of, is_bytewise, open_text, undecodable
from shardline.formats.csv.heading import Heading, find_heading
from shardline.formats.csv.records import Block
from shardline.formats.file_source import distinct
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.tables import limits

_HEAD = 2**18
_ENOUGH_LINES = 20
_LONG = 2**22
"""Beyond this many bytes, a few lines must do for the guesses, and the start of a line for the delimiter."""
_PICKLE = re.compile(rb"\x80[\x02-\x05][\x95c\]}(]")
_CONTROL = re.compile(r"[\0\x02-\x08\x0e-\x19]")
_NAMED_DELIMITER = re.compile(r'"?sep=(.)"?\s*')


@dataclass(frozen=True)
class Dialect(Heading):
    encoding: str
    delimiter: str
    aligned: bool
    """Whether any run of spaces and tabs is one delimiter."""
    start: int
    """The offset of the first row in what `open_text` gives."""
    skipped_rows: int
    """How many rows before that offset hold something, and are not the header."""

    @property
    def seekable(self) -> bool:
        return is_bytewise(self.encoding)

    def block(self, data: bytes) -> Block:
        """Whole records of the file, in UTF-8 and without the spaces around their cells."""
        block = Block(as_utf8(data, self.encoding), self.delimiter)
        return block.collapsed() if self.aligned else block.unpadded()


def sniff(file: SourceFile, settings: SourceSettings) -> Dialect | None:
    """Work out what the settings leave open. None for a file with nothing in it."""
    if _PICKLE.match(file.head):
        raise InputError(f"{file} is a pickle, which is never loaded because it can run code; save it as Parquet")
    encoding = encoding_of(file, settings)
    lines = _head(file, encoding.name)
    if not lines:
        return None
    mark = len(codecs.BOM_UTF8) if lines[0].startswith(codecs.BOM_UTF8) else 0
    recoded = [as_utf8(line, encoding.name) for line in (lines[0][mark:], *lines[1:])]
    text = [line.decode(errors="replace") for line in recoded]
    _refuse_binary(file, text)

    top = settings.skip_lines or 0
    named = _NAMED_DELIMITER.fullmatch(text[0])
    if named:
        top = max(top, 1)
    delimiter = settings.delimiter or (named[1] if named else guess_delimiter([line[:_LONG] for line in text], top))
    _refuse_wide_lines(file, text[top:], delimiter)
    rows = first_rows(text, top, delimiter)
    if not rows:
        return None
    heading = find_heading(rows, settings, file)
    _check_header(file, recoded, heading, encoding.name)

    is_aligned = delimiter == WHITESPACE
    delimiter = " " if is_aligned else delimiter
    notes = [line.strip() for line in text[: heading.skipped] if line.strip(f" \t\r\n{delimiter}")]
    remarks = [*notices.skipped_above(heading.skipped, notes, settings, "line"), *heading.remarks]
    if encoding.notice:
        remarks.append(encoding.notice)
    if is_aligned and settings.delimiter is None:
        remarks.append("was read with runs of spaces between its cells; `source.delimiter` names another delimiter")
    return Dialect(
        **vars(replace(heading, names=distinct(heading.names), remarks=tuple(remarks))),
        encoding=encoding.name,
        delimiter=delimiter,
        aligned=is_aligned,
        start=sum(map(len, lines[: heading.above])) or mark,
        skipped_rows=len(notes) + heading.units,
    )


def _head(file: SourceFile, encoding: str) -> list[bytes]:
    """The first whole lines: a few at least, however wide they are."""
    with open_text(file, encoding) as stream:
        data = stream.read(_HEAD)
        while not _is_enough(data):
            more = stream.read(min(len(data) or 1, limits.TEXT_ROW + 1 - len(data)))
            if not more:
                return data.splitlines(keepends=True)
            data += more
        lines = data.splitlines(keepends=True)
        if not stream.read(1):
            return lines
    if len(lines) == 1:
        raise InputError(f"the first line of {file} is longer than {limits.size(limits.TEXT_ROW)}, which is the limit")
    return lines[:-1]


def _is_enough(head: bytes) -> bool:
    line_ends = max(head.count(b"\n"), head.count(b"\r"))
    return len(head) > limits.TEXT_ROW or line_ends >= (_ENOUGH_LINES if len(head) < _LONG else 4)


def _refuse_binary(file: SourceFile, lines: Sequence[str]) -> None:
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
    for index in range(heading.skipped, heading.above - heading.units):
        try:
            lines[index].decode()
        except UnicodeDecodeError:
            reason, remedy = undecodable("header", encoding)
            raise InputError(f"{file}, line {index + 1}: {reason}; {remedy}") from None
