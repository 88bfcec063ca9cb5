"""JSON and JSON Lines. A partition is a range of a file's lines, or else a whole document."""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from shardline.compute import arrays
from shardline.formats.base import first_text
from shardline.formats.csv.encoding import as_utf8, is_bytewise, open_decoded, open_text, undecodable
from shardline.formats.documents import json_rows, shapes
from shardline.formats.documents.json_lines import line_blocks
from shardline.formats.documents.json_text import ValueStream, check_object_sizes, parse_line
from shardline.formats.documents.source import DocumentSource, Records
from shardline.formats.file_source import Span
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store.files import concurrently
from shardline.tables import limits
from shardline.tables.source import ReadLog, Rejection
from shardline.tables.typed import as_json

_LOOK = 2**16
_RECORD_LINE = re.compile(rb"\{.*\}|\[[^{]*\]", re.DOTALL)


class JsonSource(DocumentSource):
    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        self.settings = settings
        self._path = settings.records
        self.settle_encodings(files)
        # A file of one line fits either reading, so the others decide.
        verdicts = set(concurrently(self._is_by_line, files)) - {None}
        self._by_line = verdicts == {True} and settings.records is None
        self.unit = "line" if self._by_line else "record"
        if not self._by_line and self._path is None and first_text(files[0]).startswith("{"):
            with self._values(files[0]) as values:
                document, alone = next(iter(values))
            if alone and (path := json_rows.find_path(document, files[0])):
                self._path = path
                self.notices = [*self.notices, f"the rows are those under {path!r}; `source.records` names others"]
            elif alone and not files[1:] and json_rows.table_in(document) is None:
                self.notices = [*self.notices, f"{files[0]} is one object, so it is one row"]
        super().__init__(files, settings)

    def detected(self) -> dict[str, Any]:
        return ({"records": self._path} if self._path else {}) | super().detected()

    def can_split(self, file: SourceFile) -> bool:
        return self._by_line and not file.compression and is_bytewise(self.encoding(file))

    def records(self, span: Span, size: int, log: ReadLog) -> Iterator[Records]:
        return self._lines(span, size, log) if self._by_line else self._document(span.file, size, log)

    def _is_by_line(self, file: SourceFile) -> bool | None:
        with open_text(file, self.encoding(file)) as stream:
            head = stream.read(_LOOK)
            while head.count(b"\n") < 3 and len(head) < 64 * _LOOK and (more := stream.read(len(head))):
                head += more
        lines = [line for line in head.removeprefix(codecs.BOM_UTF8).split(b"\n")[:50] if line.strip()]
        if not lines or re.search(rb"\r[^\n]", head):
            return False if lines else None
        whole = [bool(_RECORD_LINE.fullmatch(line.rstrip())) for line in lines]
        named = file.extension in ("jsonl", "ndjson")
        if lines[0].lstrip().startswith((b"[", b"{")) and not whole[0] and not (named and lines[0].startswith(b'{"')):
            return False
        if len(lines) == 1:
            return lines[0].startswith(b"{") and (named or None)
        return 2 * sum(whole) >= len(whole)

    def _lines(self, span: Span, size: int, log: ReadLog) -> Iterator[Records]:
        encoding = self.encoding(span.file)
        with open_text(span.file, encoding) as stream:
            for data in line_blocks(stream, span, size, log):
                data = as_utf8(data, encoding).removeprefix(codecs.BOM_UTF8).removesuffix(b"\n")
                top = log.extent
                log.extent += data.count(b"\n") + 1
                if (objects := self._by_arrow(data, log.extent - top)) is not None:
                    yield Records(objects, range(top, log.extent))
                else:
                    yield self._by_python(data.split(b"\n"), top, span.file, log)

    def _by_arrow(self, data: bytes, lines: int) -> pa.StructArray | None:
        """Many times as fast, but only for lines that are all objects of the known shape."""
        if not self.shape or not shapes.is_uniform(self.shape) or data.count(b"\n{") + data.startswith(b"{") != lines:
            return None
        schema = pa.schema(shapes.arrow_type(self.shape))
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
            )
            table.validate(full=True)
        except pa.ArrowInvalid:
            return None
        return arrays.whole(table.to_struct_array()) if len(table) == lines else None

    def _by_python(self, lines: list[bytes], top: int, file: SourceFile, log: ReadLog) -> Records:
        objects, positions = [], []
        for position, line in enumerate(lines, top):
            if not line.removeprefix(codecs.BOM_UTF8).strip():
                log.blank += 1
                continue
            try:
                objects.append(self._object(parse_line(line.decode(), file)))
                positions.append(position)
            except UnicodeDecodeError:
                reason, remedy = undecodable("line", self.encoding(file))
                log.reject(Rejection(position, reason, line.decode(errors="replace").strip(), remedy))
            except ValueError as error:
                reason = f"the line is not a JSON object: {error}"
                log.reject(Rejection(position, reason, line.decode().strip(), "mend the line"))
        return Records(objects, positions)

    def _document(self, file: SourceFile, size: int, log: ReadLog) -> Iterator[Records]:
        objects, positions, full = [], [], size
        with self._values(file) as values:
            for value, alone in values:
                if self._path:
                    rows = json_rows.rows_at(value, self._path, file)
                elif not alone or (rows := json_rows.table_in(value)) is None:  # type: ignore[assignment]
                    rows = [value]
                for row in rows:
                    try:
                        objects.append(self._object(row))
                        positions.append(log.extent)
                    except ValueError as error:
                        reason = f"the record is not a JSON object: {error}"
                        log.reject(Rejection(log.extent, reason, as_json(row), "check `source.records`"))
                    log.extent += 1
                    if len(objects) == 50_000 or (values.offset >= full and row is rows[-1]):
                        yield Records(objects, np.array(positions))  # type: ignore[arg-type]
                        objects, positions, full = [], [], values.offset + size
        yield Records(objects, positions)

    @contextmanager
    def _values(self, file: SourceFile) -> Iterator[ValueStream]:
        with open_decoded(file, self.encoding(file)) as read:
            yield ValueStream(read, file, partial(self._measure, file))

    def _measure(self, file: SourceFile) -> None:
        if file.compression or file.size > limits.RECORD:
            with open_text(file, self.encoding(file)) as stream:
                check_object_sizes(stream, file)

    def _object(self, value: Any) -> dict[str, Any]:
        """An array is a row of cells, as in a file with no header."""
        if type(value) is dict:
            return value
        if type(value) is not list:
            raise ValueError(f"it is {as_json(value)[:40]}")
        names = self.settings.columns or [f"column_{n}" for n in range(1, len(value) + 1)]
        if len(names) != len(value):
            raise ValueError(f"it is an array of {len(value)} cells, and `source.columns` lists {len(names)}")
        return dict(zip(names, value, strict=True))
