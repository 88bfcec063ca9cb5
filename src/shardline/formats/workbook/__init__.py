"""Workbooks: xlsx, xlsm, xlsb, xls and ods."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardline.formats.base import FileFormat
from shardline.formats.workbook.settings import WorkbookSettings
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.source_files.file import SourceFile
    from shardline.tables.source import Source


class Workbook(FileFormat):
    name = "workbook"
    Settings = WorkbookSettings
    extensions = ("xlsx", "xlsm", "xlsb", "xls", "ods")

    def recognises(self, file: SourceFile) -> bool:
        return file.container == "workbook"

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.workbook.source import open_workbooks

        return open_workbooks(files, settings)
