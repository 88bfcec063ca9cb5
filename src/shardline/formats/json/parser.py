"""From JSON to records: line by line, or from a whole document."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.json

from shardline.compute import arrays
from shardline.formats.documents.parser import RecordParser, Records
from shardline.formats.file_source import Span
from shardline.formats.joining import MOST_BYTES, Piece, join_lines
from shardline.formats.json import tables
from shardline.formats.json.lines import line_blocks
from shardline.formats.json.values import ValueStream, check_object_sizes, parse_line
from shardline.source_files.decoding import UTF_8, as_utf8, is_bytewise, open_decoded, open_text, undecodable
from shardline.source_files.file import SourceFile
from shardline.tables import limits, shapes
from shardline.tables.row_text import as_json
from shardline.tables.shapes import Shape
from shardline.tables.source import Joined, ReadLog, Rejection

_MOST_RECORDS_AT_ONCE = 50_000


@dataclass(frozen=True)
class JsonLinesParser(RecordParser):
    """A partition is a range of a file's lines."""

    cell_names: Sequence[str] | None
    """For records that are arrays."""

    def can_split(self, file: SourceFile) -> bool:
        return not file.compression and is_bytewise(self.encodings.of(file))

    def records(self, span: Span, size: int, log: ReadLog, shape: Shape = None) -> Iterator[Records]:
        encoding = self.encodings.of(span.file)
        with open_text(span.file, encoding) as stream:
            for block in line_blocks(stream, span, size, log):
                data = as_utf8(block, encoding).removeprefix(codecs.BOM_UTF8).removesuffix(b"\n")
                positions = range(log.extent, log.extent + data.count(b"\n") + 1)
                log.extent = positions.stop
                objects = _parse_with_arrow(data, len(positions), shape)
                if objects is None:
                    yield self._parse_each(data.split(b"\n"), positions.start, span.file, log)
                else:
                    yield Records(objects, positions)

    def joined(self, spans: Sequence[Span]) -> Iterator[Joined]:
        return join_lines(spans, self._piece_of, lambda members, file: replace(members[0], file=file))

    def _piece_of(self, span: Span) -> Piece | None:
        encoding = self.encodings.of(span.file)
        if span.start or span.end is not None or not is_bytewise(encoding):
            return None
        content = span.file.content_within(MOST_BYTES)
        if content is None:
            return None
        data = content.removeprefix(codecs.BOM_UTF8) if encoding.startswith(UTF_8) else content
        if not data.endswith(b"\n"):
            data += b"\n"
        return Piece.of_lines(data, data.count(b"\n"), encoding)

    def _parse_each(self, lines: Sequence[bytes], top: int, file: SourceFile, log: ReadLog) -> Records:
        objects = []
        positions = []
        for position, line in enumerate(lines, top):
            if not line.removeprefix(codecs.BOM_UTF8).strip():
                log.blank += 1
                continue
            try:
                objects.append(_as_object(parse_line(line.decode(), file), self.cell_names))
                positions.append(position)
            except UnicodeDecodeError:
                reason, remedy = undecodable("line", self.encodings.of(file))
                log.reject(Rejection(position, reason, line.decode(errors="replace").strip(), remedy))
            except ValueError as error:
                reason = f"the line is not a JSON object: {error}"
                log.reject(Rejection(position, reason, line.decode().strip(), "mend the line"))
        return Records(objects, positions)


@dataclass(frozen=True)
class JsonDocumentParser(RecordParser):
    """A file is one partition."""

    unit = "record"

    cell_names: Sequence[str] | None
    path: str | None
    """With none, each value is a record, unless it is a table that fills its file."""

    def records(self, span: Span, size: int, log: ReadLog, shape: Shape = None) -> Iterator[Records]:
        objects: list[dict[str, Any]] = []
        positions: list[int] = []
        batch_end = size
        with open_values(span.file, self.encodings.of(span.file)) as values:
            for value, is_alone in values:
                rows = self._rows_of(value, is_alone, span.file)
                for number, row in enumerate(rows, 1):
                    try:
                        objects.append(_as_object(row, self.cell_names))
                        positions.append(log.extent)
                    except ValueError as error:
                        reason = f"the record is not a JSON object: {error}"
                        log.reject(Rejection(log.extent, reason, as_json(row), "check `source.records`"))
                    log.extent += 1
                    if len(objects) == _MOST_RECORDS_AT_ONCE or (number == len(rows) and values.offset >= batch_end):
                        yield Records(objects, positions)
                        objects = []
                        positions = []
                        batch_end = values.offset + size
        yield Records(objects, positions)

    def _rows_of(self, value: Any, is_alone: bool, file: SourceFile) -> Sequence[Any]:
        if self.path:
            return tables.rows_at(value, self.path, file)
        rows = tables.rows_of_table(value) if is_alone else None
        return [value] if rows is None else rows


@contextmanager
def open_values(file: SourceFile, encoding: str) -> Iterator[ValueStream]:
    def measure() -> None:
        if file.compression or file.size > limits.RECORD:
            with open_text(file, encoding) as stream:
                check_object_sizes(stream, file)

    with open_decoded(file, encoding) as read:
        yield ValueStream(read, file, measure)


def _parse_with_arrow(data: bytes, line_count: int, shape: Shape) -> pa.StructArray | None:
    """Many times as fast as Python, but None unless all lines are objects of the shape."""
    if not shape or not shapes.is_uniform(shape):
        return None
    if not data.startswith(b"{") or data.count(b"\n{") != line_count - 1:
        return None
    schema = pa.schema(shapes.arrow_type(shape))
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    return arrays.whole(table.to_struct_array()) if len(table) == line_count else None


def _as_object(value: Any, cell_names: Sequence[str] | None) -> dict[str, Any]:
    """An array is a row of cells, as in a file with no header. Raises a ValueError for what is no record."""
    if type(value) is dict:
        return value
    if type(value) is not list:
        raise ValueError(f"it is {as_json(value)[:40]}")
    names = cell_names or [f"column_{number}" for number in range(1, len(value) + 1)]
    if len(names) != len(value):
        raise ValueError(f"it is an array of {len(value)} cells, and `source.columns` lists {len(names)}")
    return dict(zip(names, value, strict=True))
