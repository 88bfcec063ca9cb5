"""Workbooks as a source. A file is one partition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from shardline.detection.sheets import DetectedSheet, WorkbookDetection, detect_sheet, has_commas_in_numbers
from shardline.errors import InputError, NoRowsError
from shardline.formats.detected_files import DetectedFiles
from shardline.formats.file_source import FilePart
from shardline.formats.workbook import reader
from shardline.formats.workbook.settings import WorkbookSettings
from shardline.formats.workbook.sheet import Sheet, read_sheet
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.tables.column_names import check_same_columns, selected
from shardline.tables.source import Batch, ReadLog


def open_workbooks(files: Sequence[SourceFile], settings: SourceSettings) -> "WorkbookSource":
    sheet, detected, table = _Loader(settings, is_only_file=len(files) == 1).load(files[0])
    values_by_row = (sheet.rows.get(number, ()) for number in table.row_numbers)
    return WorkbookSource(WorkbookDetection.detect(files, settings, detected, table.cells, values_by_row))


class WorkbookSource(DetectedFiles[WorkbookDetection, FilePart]):
    has_text_cells = True

    def __init__(self, detection: WorkbookDetection) -> None:
        super().__init__(detection)
        self._loader = _Loader(detection.given, is_only_file=len(detection.files) == 1)
        self._first_file = str(detection.files[0])
        self._columns = detection.types.text_columns
        self.schema = self._columns.schema
        self.unseen = self._columns.unseen

    def under(self, detection: WorkbookDetection) -> "WorkbookSource":
        return WorkbookSource(detection)

    def partitions(self) -> list[FilePart]:
        types = self._columns.identity
        files = self.detection.files
        return [FilePart(origin=str(file), identity=[file.fingerprint, types], file=file) for file in files]

    def read(self, partition: FilePart, log: ReadLog) -> Iterator[Batch]:
        sheet, detected, table = self._loader.load(partition.file)
        del sheet  # Its values take more memory than the table.
        names = selected(self._loader.settings, table.cells.column_names)
        check_same_columns(partition.file, names, self._first_file, [column.name for column in self._columns.columns])
        log.observations |= detected.observations(partition.file)
        yield from reader.read_table(table, self._columns, log)
        partition.file.check_unchanged()


@dataclass(frozen=True)
class _Loader:
    settings: SourceSettings
    is_only_file: bool

    def load(self, file: SourceFile) -> tuple[Sheet, DetectedSheet, reader.Table]:
        """Load the file's sheet, ask detection for its layout, and cut out its table."""
        given = self.settings.part(WorkbookSettings)
        sheet = read_sheet(file, given.sheet)
        rows = reader.text_rows(sheet, self.settings.decimal or ".", has_commas_in_numbers(sheet.rows.values()))
        try:
            detected = detect_sheet(file, sheet.name, rows, given, self.settings.null_values)
        except NoRowsError as empty:
            if self.is_only_file:
                raise
            raise InputError(str(empty)) from None  # The source is not empty, only this file of it.
        detected = replace(detected, remarks=[*sheet.remarks, *detected.remarks])
        return sheet, detected, reader.cut_table(rows, detected.layout, given.keep_empty_rows)
