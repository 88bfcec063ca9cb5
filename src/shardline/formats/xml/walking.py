"""Walking through the elements of an XML file in bounded memory."""

import codecs
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from xml.parsers import expat

from shardline.errors import InputError
from shardline.source_files.decoding import open_decoded
from shardline.source_files.file import SourceFile
from shardline.tables import limits

_CHUNK = 2**18
_LONG = 2**21
_LONGEST_TAG = 2**10


class Walker(ABC):
    """Calls `opened` and `closed` for each element. Nothing is fetched, and only XML's own entities are taken."""

    def __init__(self, file: SourceFile, encoding: str) -> None:
        self.file = file
        self.encoding = encoding
        self.path: list[str] = []
        """The names of the open elements, without their namespaces."""
        self.deepest = 0
        self.mark = 0
        """The offset of the last element that started outside a record, or started one."""
        self.mark_line = 1
        self.expat = expat.ParserCreate("utf-8", namespace_separator=" ")
        self.expat.buffer_text = True
        self.expat.EntityDeclHandler = self._refuse_entity
        self.expat.SkippedEntityHandler = self._refuse_entity
        self.expat.StartElementHandler = self._start
        self.expat.EndElementHandler = self._end

    @abstractmethod
    def opened(self, attributes: dict[str, str]) -> None: ...

    @abstractmethod
    def closed(self) -> None: ...

    def record_end(self) -> re.Pattern[bytes]:
        """What must come before `mark` can move on."""
        return re.compile(b"<")

    def chunks(self) -> Iterator[int]:
        """Parse the file, and give the offset after each chunk."""
        offset = 0
        with open_decoded(self.file, self.encoding) as read:
            try:
                data = self._next_chunk(read, offset, b"")
                while data:
                    self.expat.Parse(data if offset else data.removeprefix(codecs.BOM_UTF8).lstrip(b" \t\r\n"))
                    offset += len(data)
                    yield offset
                    data = self._next_chunk(read, offset, data)
                self.expat.Parse(b"", True)
            except expat.ExpatError as error:
                raise InputError(f"{self.file} is not readable XML: {error}") from None

    def _next_chunk(self, read: Callable[[int], str], offset: int, recent: bytes) -> bytes:
        """Of a long record, all is read and measured before it is parsed, since parsing takes far more memory.

        `recent` is the chunk before, in which the record's closing tag may have begun.
        """
        record_size = offset - self.mark
        data = read(_CHUNK).encode()
        if record_size < min(_LONG, limits.TEXT_ROW):
            return data
        chunks = []
        while data:
            if record_size > limits.TEXT_ROW:
                problem = f"a record is longer than {limits.size(limits.TEXT_ROW)}, which is the limit"
                raise InputError(f"{self.file}, line {self.mark_line}: {problem}; check `source.records`")
            chunks.append(data)
            record_size += len(data)
            recent = recent[-_LONGEST_TAG:] + data
            if self.record_end().search(recent):
                break
            data = read(_CHUNK).encode()
        return b"".join(chunks)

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

    def _refuse_entity(self, name: str, *details: object) -> None:
        where = f"{self.file}, line {self.expat.CurrentLineNumber}"
        raise InputError(f"{where}: the XML entity {name!r} is never resolved; write its text in its place")


class Outline(Walker):
    """Which paths occur at the start of a file."""

    def __init__(self, file: SourceFile, encoding: str, size: int) -> None:
        super().__init__(file, encoding)
        self.counts: Counter[tuple[str, ...]] = Counter()
        self.structured: set[tuple[str, ...]] = set()
        """Those with attributes or children."""
        for offset in self.chunks():
            if offset >= size:
                break

    def opened(self, attributes: dict[str, str]) -> None:
        path = tuple(self.path)
        self.counts[path] += 1
        self.structured.add(path[:-1])
        if attributes:
            self.structured.add(path)

    def closed(self) -> None:
        pass
