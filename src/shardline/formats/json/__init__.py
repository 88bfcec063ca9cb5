"""JSON and JSON Lines."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardline.formats.base import FileFormat
from shardline.formats.documents.settings import DocumentSettings
from shardline.formats.rows import Rows
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.source_files.file import SourceFile
    from shardline.store.files import Writer
    from shardline.tables.source import Source

# A text file's first cell may start with a bracket too, as in "[1] name".
_START = re.compile(
    r"""
      (\[\s*)* \{ \s* ("|\}|$)      # an object, or arrays that start with one
    | \[ \s* [\[\]]                 # an array that is empty, or of arrays
    | \[ \s* "[^"\n]*" \s* [,\]]    # an array of strings
    | \[ .*,.* \] \s* (\n|$)        # a line that is one array
    """,
    re.VERBOSE,
)


class Json(FileFormat):
    name = "json"
    Settings = DocumentSettings
    priority = -10
    extensions = ("json", "jsonl", "ndjson")
    written_extensions = ("jsonl", "ndjson")

    def recognises(self, file: SourceFile) -> bool:
        return _START.match(file.first_text) is not None or super().recognises(file)

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.json.source import open_json

        return open_json(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.json.writer import write_jsonl

        write_jsonl(sink, rows)
