"""ORC."""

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
_SIGNATURE = re.compile(rb"ORC.*[\0\x02-\x08]", re.DOTALL)


class Orc(FileFormat):
    name = "orc"
    extensions = ("orc",)

    def recognises(self, file: SourceFile) -> bool:
        return _SIGNATURE.match(file.head) is not None

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.orc.reader import OrcSource

        return OrcSource(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.orc.writer import write_orc

        write_orc(sink, rows)
