"""Avro container files."""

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

_SIGNATURE = b"Obj\x01"


class Avro(FileFormat):
    name = "avro"
    extensions = ("avro",)

    def recognises(self, file: SourceFile) -> bool:
        return file.head.startswith(_SIGNATURE)

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.avro.reader import AvroSource

        return AvroSource(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.avro.writer import write_avro

        write_avro(sink, rows)
