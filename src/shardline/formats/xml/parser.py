"""From XML to records: the elements at a path, with their attributes and children as columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from shardline.errors import InputError
from shardline.formats.documents.parser import RecordParser, Records
from shardline.formats.file_source import Span
from shardline.formats.xml.walking import Walker
from shardline.source_files.file import SourceFile
from shardline.tables.shapes import Shape
from shardline.tables.source import ReadLog

_SCHEMA_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance"
_CHILD = "\0"
"""Marks where a child stood in an element's text. XML cannot hold this character."""
_TEXT = ""
"""Among an element's columns, the key of its text."""


class NoSuchElement(InputError):
    """A file has rows of some sort, but none at the path."""


@dataclass(frozen=True)
class XmlParser(RecordParser):
    """A file is one partition."""

    path: str

    def records(self, span: Span, size: int, log: ReadLog, shape: Shape = None) -> Iterator[Records]:
        wanted = self.path.strip("/").split("/")
        collector = _Collector(span.file, self.encodings.of(span.file), wanted)
        batch_end = size
        for offset in collector.chunks():
            if offset >= batch_end:
                yield collector.take()
                batch_end = offset + size
        if not collector.has_met_record and collector.deepest > len(wanted):
            raise NoSuchElement(f"{span.file} has no element at {self.path!r}, where the rows of the other files are")
        yield collector.take()


@dataclass
class _Element:
    attributes: dict[str, str]
    children: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """The columns of each child, by its tag."""
    texts: list[str] = field(default_factory=list)

    def columns(self) -> dict[str, Any]:
        """The values by dotted path from here. A child that repeats gives lists of equal length."""
        pieces = map(str.strip, "".join(self.texts).split(_CHILD))
        text = " ".join([piece for piece in pieces if piece])
        columns: dict[str, Any] = {_TEXT: text} if text else {}
        for qualified_name, value in self.attributes.items():
            namespace, _, name = qualified_name.rpartition(" ")
            if namespace != _SCHEMA_INSTANCE:
                columns[f"@{name}" if name in self.children else name] = value
        for tag, children in self.children.items():
            keys = dict.fromkeys(key for child in children for key in child)
            for key in keys:
                values = [child.get(key) for child in children]
                name = tag if key == _TEXT else f"{tag}.{key}"
                columns[name] = values if len(values) > 1 else values[0]
        return columns or {_TEXT: None}


class _Collector(Walker):
    """Gathers the elements whose paths end in `wanted`."""

    def __init__(self, file: SourceFile, encoding: str, wanted: list[str]) -> None:
        super().__init__(file, encoding)
        self.has_met_record = False
        self._wanted = wanted
        self._open: list[_Element] = []
        self._objects: list[dict[str, Any]] = []
        self._lines: list[int] = []
        self.expat.CharacterDataHandler = self._add_text

    def take(self) -> Records:
        """The records that have been closed since the last call."""
        count = len(self._objects)
        records = Records(self._objects, self._lines[:count])
        self._objects = []
        self._lines = self._lines[count:]
        return records

    def opened(self, attributes: dict[str, str]) -> None:
        if self._open:
            self._open[-1].texts.append(_CHILD)
            self._open.append(_Element(attributes))
            return
        self.mark = self.expat.CurrentByteIndex
        self.mark_line = self.expat.CurrentLineNumber
        if self.path[-len(self._wanted) :] == self._wanted:
            self.has_met_record = True
            self._lines.append(self.mark_line - 1)
            self._open.append(_Element(attributes))

    def closed(self) -> None:
        if not self._open:
            return
        tag = self.path[-1]
        columns = self._open.pop().columns()
        if self._open:
            self._open[-1].children.setdefault(tag, []).append(columns)
            return
        text = columns.pop(_TEXT, None)
        if text is not None:
            name = "#text" if tag in columns else tag
            columns = {name: text} | columns
        self._objects.append(columns)

    def record_end(self) -> re.Pattern[bytes]:
        if not self._open:
            return super().record_end()
        return re.compile(rb"</(?:[^\s<>:]++:)?%b\s*>" % re.escape(self._wanted[-1].encode()))

    def _add_text(self, text: str) -> None:
        if self._open:
            self._open[-1].texts.append(text)
