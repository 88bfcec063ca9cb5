"""XML records: an element that repeats, with its attributes and children as columns. A file is one partition."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from shardline.errors import InputError, SettingError, unknown
from shardline.formats.csv.encoding import Encoding, open_decoded
from shardline.formats.documents.source import SAMPLE, DocumentSource, Records
from shardline.formats.file_source import Span
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.spec.text import text_encoding
from shardline.tables import limits
from shardline.tables.source import ReadLog

_CHUNK = 2**18
_LONG = 2**21
_LONGEST_TAG = 2**10
_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.:-]+)""")
_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance"
_NO_RECORDS = {"html": "is a web page", "Workbook": "is an Excel 2003 workbook in XML; save it as xlsx"}


class XmlSource(DocumentSource):
    unit, all_text = "line", True

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        self.settings = settings
        self.settle_encodings(files)
        self._path = settings.records or self._outline(files[:10]).records()
        if not settings.records:
            guess = f"the rows are the elements at {self._path!r}; `source.records` names others"
            self.notices = [guess, *self.notices]
        super().__init__(files, settings)

    def detected(self) -> dict[str, Any]:
        return {"records": self._path} | super().detected()

    def find_encoding(self, file: SourceFile) -> Encoding:
        """The one that the file declares, unless the settings name one."""
        declared = _DECLARATION.match(file.head)
        # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        if self.settings.encoding or not declared or declared[1].lower().startswith(b"utf-16"):
            return super().find_encoding(file)
        name = declared[1].decode()
        try:
            return Encoding(text_encoding(name))
        except ValueError:
            raise InputError(f"{file} declares the unknown encoding {name!r}; set `source.encoding`") from None

    def _outline(self, files: Sequence[SourceFile]) -> "_Outline":
        return _Outline.of({file: self.encoding(file) for file in files})

    def records(self, span: Span, size: int, log: ReadLog) -> Iterator[Records]:
        reader = _RecordReader(span.file, self.encoding(span.file), self._path.strip("/").split("/"))
        full = size
        for offset in reader.chunks():
            if offset >= full:
                yield reader.taken()
                full = offset + size
        if not reader.found and self.settings.records and self.shape is None and not self.files[1:]:
            paths = self._outline([span.file]).counts
            raise SettingError(("source", "records"), unknown("element", self._path, map("/".join, paths)))
        if not reader.found and reader.deepest > len(reader.wanted):
            raise InputError(f"{span.file} has no element at {self._path!r}, where the rows of the other files are")
        yield reader.taken()


class _Parser:
    """Expat, which fetches nothing, and is here made to refuse all entities but XML's own five."""

    def __init__(self, file: SourceFile, encoding: str) -> None:
        self.file = file
        self.encoding = encoding
        self.path: list[str] = []
        self.deepest = 0
        self.mark = 0
        """The offset of the last element that started outside a record, or started one."""
        self.mark_line = 1
        self.expat = parser = expat.ParserCreate("utf-8", namespace_separator=" ")
        parser.buffer_text = True
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end

    def chunks(self) -> Iterator[int]:
        """Parse the file, and give the offset after each chunk."""
        offset = 0
        data = b""
        with open_decoded(self.file, self.encoding) as read:
            try:
                while True:
                    data = self._read_on(read, offset, data)
                    if not data:
                        break
                    self.expat.Parse(data if offset else data.removeprefix(codecs.BOM_UTF8).lstrip(b" \t\r\n"))
                    offset += len(data)
                    yield offset
                self.expat.Parse(b"", True)
            except expat.ExpatError as error:
                raise InputError(f"{self.file} is not readable XML: {error}") from None

    def _read_on(self, read: Callable[[int], str], offset: int, recent: bytes) -> bytes:
        """The next chunk. Of a long record, all is read before it is parsed, since parsing takes far more.

        `recent` is the chunk before, in which the record's closing tag may have begun.
        """
        size = offset - self.mark
        data = read(_CHUNK).encode()
        if size < min(_LONG, limits.TEXT_ROW):
            return data
        chunks = []
        while data:
            if size > limits.TEXT_ROW:
                where = f"{self.file}, line {self.mark_line}"
                problem = f"a record is longer than {limits.size(limits.TEXT_ROW)}, which is the limit"
                raise InputError(f"{where}: {problem}; check `source.records`")
            chunks.append(data)
            size += len(data)
            recent = recent[-_LONGEST_TAG:] + data
            if self.record_end().search(recent):
                break
            data = read(_CHUNK).encode()
        return b"".join(chunks)

    def record_end(self) -> re.Pattern[bytes]:
        """What must come before `mark` can move on."""
        return re.compile(b"<")

    def opened(self, attributes: dict[str, str]) -> None: ...

    def closed(self) -> None: ...

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self.path.append(name.rpartition(" ")[2])
        if len(self.path) > self.deepest:
            self.deepest = len(self.path)
            if self.deepest > limits.NESTING:
                raise limits.too_deep(self.file)
        self.opened(attributes)

    def _end(self, name: str) -> None:
        self.closed()
        self.path.pop()

    def _refuse(self, name: str, *details: object) -> None:
        where = f"{self.file}, line {self.expat.CurrentLineNumber}"
        raise InputError(f"{where}: the XML entity {name!r} is never resolved; write its text in its place")


class _Outline(_Parser):
    """How often each path occurs at the start of some files."""

    def __init__(self, file: SourceFile, encoding: str) -> None:
        super().__init__(file, encoding)
        self.counts: Counter[tuple[str, ...]] = Counter()
        self.structured: set[tuple[str, ...]] = set()

    @classmethod
    def of(cls, encodings: Mapping[SourceFile, str]) -> "_Outline":
        outlines = [cls(file, encoding) for file, encoding in encodings.items()]
        for outline in outlines:
            next((offset for offset in outline.chunks() if offset >= SAMPLE), None)
            if outline is not outlines[0]:
                outlines[0].counts += outline.counts
                outlines[0].structured |= outline.structured
        return outlines[0]

    def opened(self, attributes: dict[str, str]) -> None:
        self.counts[path := tuple(self.path)] += 1
        self.structured.update((path[:-1], path) if attributes else (path[:-1],))

    def records(self) -> str:
        """The element with parts that repeats most, of those that lie in no other such. Else the only record."""
        root = next(iter(self.counts))
        if problem := _NO_RECORDS.get(root[0]):
            raise InputError(f"{self.file} {problem}")
        parted = [path for path in self.counts if path in self.structured]
        repeated = {path for path in parted if path[1:] and self.counts[path] > self.counts[path[:-1]]}
        outermost = [path for path in parted if path in repeated and not _lies_in(path, repeated)]
        if outermost:
            return "/".join(max(outermost, key=self.counts.__getitem__))
        children = [path for path in self.counts if len(path) == 2]
        return "/".join(children[0] if len(children) == 1 and children[0] in self.structured else root)


def _lies_in(path: tuple[str, ...], others: set[tuple[str, ...]]) -> bool:
    return any(path[:length] in others for length in range(len(path)))


@dataclass
class _Element:
    attributes: dict[str, str]
    children: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)

    def columns(self) -> dict[str, Any]:
        """By dotted path from here, and "" for its own text. A child that repeats gives lists of equal length."""
        text = " ".join(filter(None, map(str.strip, "".join(self.texts).split("\0"))))
        found: dict[str, Any] = {"": text or None} if text or not (self.attributes or self.children) else {}
        for name, value in self.attributes.items():
            space, _, name = name.rpartition(" ")
            if space != _INSTANCE:
                found[f"@{name}" if name in self.children else name] = value
        for tag, children in self.children.items():
            for key in dict.fromkeys(key for child in children for key in child):
                values = [child.get(key) for child in children]
                found[f"{tag}.{key}" if key else tag] = values if values[1:] else values[0]
        return found or {"": None}


class _RecordReader(_Parser):
    def __init__(self, file: SourceFile, encoding: str, wanted: list[str]) -> None:
        super().__init__(file, encoding)
        self.wanted, self.found = wanted, False
        self._open: list[_Element] = []
        self._objects: list[dict[str, Any]] = []
        self._lines: list[int] = []
        self.expat.CharacterDataHandler = self._characters

    def taken(self) -> Records:
        records = Records(self._objects, self._lines[: len(self._objects)])
        self._objects, self._lines = [], self._lines[len(self._objects) :]
        return records

    def opened(self, attributes: dict[str, str]) -> None:
        if self._open:
            self._open[-1].texts.append("\0")  # XML cannot hold this, so it can mark where a child stood.
        else:
            self.mark = self.expat.CurrentByteIndex
            self.mark_line = self.expat.CurrentLineNumber
            if self.path[-len(self.wanted) :] != self.wanted:
                return
            self.found = True
            self._lines.append(self.expat.CurrentLineNumber - 1)
        self._open.append(_Element(attributes))

    def record_end(self) -> re.Pattern[bytes]:
        if not self._open:
            return super().record_end()
        return re.compile(rb"</(?:[^\s<>:]++:)?%b\s*>" % re.escape(self.wanted[-1].encode()))

    def closed(self) -> None:
        if not self._open:
            return
        columns = self._open.pop().columns()
        if self._open:
            self._open[-1].children.setdefault(self.path[-1], []).append(columns)
        elif (text := columns.pop("", None)) is None:
            self._objects.append(columns)
        else:
            self._objects.append({"#text" if self.path[-1] in columns else self.path[-1]: text} | columns)

    def _characters(self, text: str) -> None:
        if self._open:
            self._open[-1].texts.append(text)
