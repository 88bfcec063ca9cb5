"""XML."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardline.formats.base import FileFormat
from shardline.formats.documents.settings import DocumentSettings
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.source_files.file import SourceFile
    from shardline.tables.source import Source

# A text file's first cell may start with a bracket too, as in "<DATE>".
_START = re.compile(
    r"""
      <\?xml | <!-- | <!(?i:doctype)
    | <[\w:.-]+ (\s[^>]*)? > \s* <[\w!] (?s:.*) (</|/>)    # two tags in a row, and later one that closes
    """,
    re.VERBOSE,
)


class Xml(FileFormat):
    name = "xml"
    Settings = DocumentSettings
    priority = -20
    extensions = ("xml",)

    def recognises(self, file: SourceFile) -> bool:
        return _START.match(file.first_text) is not None or super().recognises(file)

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.xml.source import open_xml

        return open_xml(files, settings)
