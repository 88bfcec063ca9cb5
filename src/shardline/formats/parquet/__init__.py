"""Parquet, and Petastorm stores, which are made of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardline.formats.base import FileFormat
from shardline.formats.rows import Rows
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.source_files.file import SourceFile
    from shardline.store.files import Writer
    from shardline.tables.source import Source

# A text file may start with these letters too, but has no control character after them.
_SIGNATURE = re.compile(rb"PAR[1E].*[\0\x02-\x08\x15]|PAR1$", re.DOTALL)


class Parquet(FileFormat):
    name = "parquet"
    extensions = ("parquet",)

    def recognises(self, file: SourceFile) -> bool:
        return _SIGNATURE.match(file.head) is not None

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.parquet import petastorm, reader

        if petastorm.is_in_store(files[0]):
            return petastorm.PetastormSource(files, settings)
        return reader.ParquetSource(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.parquet.writer import write_parquet

        write_parquet(sink, rows)
