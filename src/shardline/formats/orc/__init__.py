"""ORC."""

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


class Orc(FileFormat):
    name = "orc"
    written_extensions = ("orc",)

    def recognises(self, file: SourceFile) -> bool:
        return re.match(rb"ORC.*[\0\x02-\x08]", file.head, re.DOTALL) is not None

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.orc.reader import OrcSource

        return OrcSource(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.columnar import write_orc

        write_orc(sink, rows)
