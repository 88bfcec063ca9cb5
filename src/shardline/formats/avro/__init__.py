"""Avro container files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardline.formats.base import FileFormat
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.formats.writing import Rows
    from shardline.source_files.listing import SourceFile
    from shardline.store.files import Writer
    from shardline.tables.source import Source


class Avro(FileFormat):
    name = "avro"
    written_extensions = ("avro",)

    def recognises(self, file: SourceFile) -> bool:
        return file.head.startswith(b"Obj\x01")

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.avro.reader import AvroSource

        return AvroSource(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.avro.writer import write_avro

        write_avro(sink, rows)
