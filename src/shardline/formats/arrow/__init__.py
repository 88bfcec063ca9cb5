"""Arrow IPC files, also called Feather, and IPC streams, in which Hugging Face saves its datasets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardline.formats.base import FileFormat
from shardline.formats.rows import Rows
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.source_files.file import SourceFile
    from shardline.store.files import Writer
    from shardline.tables.source import Source

_FILE_SIGNATURE = b"ARROW1\0\0"
_STREAM_SIGNATURE = b"\xff\xff\xff\xff"


class Arrow(FileFormat):
    name = "arrow"
    extensions = ("arrow", "feather")

    def recognises(self, file: SourceFile) -> bool:
        return file.head.startswith((_FILE_SIGNATURE, _STREAM_SIGNATURE))

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.arrow.reader import ArrowSource

        return ArrowSource(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.arrow.writer import write_arrow

        write_arrow(sink, rows)
