"""CSV and other delimited text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import field_validator

from shardline.formats.base import FileFormat
from shardline.spec.source import SourceSettings
from shardline.spec.text import EncodingSettings, GridSettings

if TYPE_CHECKING:
    from shardline.formats.writing import Rows
    from shardline.source_files.listing import SourceFile
    from shardline.store.files import Writer
    from shardline.tables.source import Source


class CsvSettings(GridSettings, EncodingSettings):
    """For delimited text."""

    delimiter: str | None = None
    """The character between cells, `tab`, or `whitespace` for any run of spaces and tabs. Detected if not set."""

    @field_validator("delimiter")
    @classmethod
    def _plain_delimiter(cls, delimiter: str | None) -> str | None:
        delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
        if delimiter is None or delimiter == "whitespace":
            return delimiter
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
            raise ValueError("must be `tab`, `whitespace`, or one ASCII character other than a quote or a line break")
        return delimiter


class Csv(FileFormat):
    name = "csv"
    Settings = CsvSettings
    priority = -100
    written_extensions = ("csv", "tsv")

    def recognises(self, file: SourceFile) -> bool:
        return True

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.csv.source import TextSource

        return TextSource(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.csv.writer import write_csv

        write_csv(sink, rows, "\t" if rows.extension == "tsv" else ",")
