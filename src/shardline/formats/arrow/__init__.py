"""Arrow IPC files, also called Feather, and IPC streams."""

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


class Arrow(FileFormat):
    name = "arrow"
    written_extensions = ("arrow", "feather")

    def recognises(self, file: SourceFile) -> bool:
        return re.match(rb"ARROW1\0\0|\xff{4}", file.head, re.DOTALL) is not None

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.arrow.reader import FeatherSource

        return FeatherSource(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.columnar import write_arrow

        write_arrow(sink, rows)
