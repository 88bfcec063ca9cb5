"""Parquet."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardline.formats.base import FileFormat
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.formats.writing import Rows
    from shardline.source_files.listing import SourceFile
    from shardline.store.files import Writer
    from shardline.tables.source import Source


class Parquet(FileFormat):
    name = "parquet"
    written_extensions = ("parquet",)

    def recognises(self, file: SourceFile) -> bool:
        return re.match(rb"PAR[1E].*[\0\x02-\x08\x15]|PAR1$", file.head, re.DOTALL) is not None

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.parquet.petastorm import open_parquet

        return open_parquet(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.columnar import write_parquet

        write_parquet(sink, rows)
