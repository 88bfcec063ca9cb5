"""CSV and other delimited text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardline.formats.base import FileFormat
from shardline.formats.rows import Rows
from shardline.spec.source import SourceSettings
from shardline.spec.text import DelimitedSettings

if TYPE_CHECKING:
    from shardline.source_files.file import SourceFile
    from shardline.store.files import Writer
    from shardline.tables.source import Source


class Csv(FileFormat):
    name = "csv"
    Settings = DelimitedSettings
    priority = -100
    extensions = ("csv", "tsv")

    def recognises(self, file: SourceFile) -> bool:
        """It has the lowest priority, and takes whatever no other format does."""
        return True

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.csv.source import open_csv

        return open_csv(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.csv.writer import write_csv

        write_csv(sink, rows, "\t" if rows.extension == "tsv" else ",")
