"""What a file format is, and the registry of those that are installed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from shardline.registry import Registry
from shardline.spec.source import SourcePlugin, SourceSettings

if TYPE_CHECKING:
    from shardline.formats.writing import Rows
    from shardline.source_files.listing import SourceFile
    from shardline.store.files import Writer
    from shardline.tables.source import Source


class FileFormat(SourcePlugin, ABC):
    priority: ClassVar[int] = 0
    """Of the formats that recognise a file, that with the highest reads it."""
    reads_with: ClassVar[str | None] = None
    """Another format whose files may lie in one source with its own."""
    written_extensions: ClassVar[tuple[str, ...]] = ()
    """Those for which `convert` and `predict` call `write`."""

    @abstractmethod
    def recognises(self, file: SourceFile) -> bool:
        """Whether the file is of this format, by its first bytes or its name."""

    @abstractmethod
    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]: ...

    def write(self, sink: Writer, rows: Rows) -> None:
        raise NotImplementedError


FILE_FORMATS = Registry("shardline.file_formats", "format", FileFormat)


def first_text(file: SourceFile) -> str:
    """The ASCII characters at the start of a file in any encoding, which are enough to tell its format."""
    return file.head.replace(b"\0", b"").decode(errors="replace").lstrip("\ufeff\ufffd \t\r\n")
