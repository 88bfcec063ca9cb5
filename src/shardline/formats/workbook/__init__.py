"""Workbooks: xlsx, xlsm, xlsb, xls and ods."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardline.formats.base import FileFormat
from shardline.spec.base import Text
from shardline.spec.source import SourceSettings
from shardline.spec.text import GridSettings

if TYPE_CHECKING:
    from shardline.source_files.listing import SourceFile
    from shardline.tables.source import Source


class WorkbookSettings(GridSettings):
    """For a workbook."""

    sheet: Text | None = None
    """A workbook's sheet. By default the first visible one that holds a table."""


class Workbook(FileFormat):
    name = "workbook"
    Settings = WorkbookSettings

    def recognises(self, file: SourceFile) -> bool:
        return file.container == "workbook"

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.workbook.source import WorkbookSource

        return WorkbookSource(files, settings)
