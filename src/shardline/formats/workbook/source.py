"""Workbooks as a source. A sheet's cells are typed as those of a text file are."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.errors import InputError, NoRowsError
from shardline.formats.csv import notices
from shardline.formats.file_source import (
    FilePart,
    FileSource,
    agreed,
    check_named_columns,
    check_same_columns,
    selected,
)
from shardline.formats.inference import TextColumns
from shardline.formats.workbook.table import SAMPLE_ROWS, Table, read_table
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.tables.source import Batch, Evidence, ReadLog, Rejection
from shardline.tables.typed import row_text


class WorkbookSource(FileSource[FilePart]):
    """A file is one partition. Only the first is opened beforehand, since a sheet can only be read whole."""

    has_text_cells = True

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        super().__init__(files, settings)
        self._is_one_file = len(files) == 1
        table = self._table(files[0])
        check_named_columns(settings, table.cells.column_names)
        self._first = str(files[0])
        self._detected = table.detected
        sample = table.cells.select(selected(settings, table.cells.column_names)).slice(0, SAMPLE_ROWS)
        self._set_columns(TextColumns.of(sample, settings, delimiter=""))
        self.notices = list(self._columns.notices)
        if not settings.decimal and all(column.decimal == "." for column in self._columns.columns):
            self.notices += table.doubts

    def partitions(self) -> list[FilePart]:
        columns = self._columns.identity
        return [FilePart(origin=str(file), identity=[file.fingerprint, columns], file=file) for file in self.files]

    def read(self, partition: FilePart, log: ReadLog) -> Iterator[Batch]:
        table = self._table(partition.file)
        names = [column.name for column in self._columns.columns]
        check_same_columns(partition.file, selected(self.settings, table.cells.column_names), self._first, names)
        log.evidence |= {"file": str(partition.file), "remarks": table.remarks, "detected": table.detected}
        log.skipped = table.skipped
        log.empty = table.empty
        converted = self._columns.convert(table.cells, log)
        if converted:
            for row, reason, remedy in converted.faults:
                number = table.rows[row]
                log.reject(Rejection(number, reason, row_text(table.cells, row), table.heading.remedy(remedy, number)))
            typed = pa.table({name: converted.values[name] for name in self.schema.names})
            yield Batch(typed, lambda: np.array(table.rows)).filter(converted.good)
        partition.file.check_unchanged()

    def revised(self, evidence: Sequence[Evidence | None]) -> "WorkbookSource | None":
        revision = copy.copy(self)
        revision._set_columns(self._columns.revised(evidence))
        revision._detected = agreed([self._detected, *(report["detected"] for report in evidence if report)])
        return None if (revision._columns, revision._detected) == (self._columns, self._detected) else revision

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        remarks = ((report["file"], remark) for report in evidence for remark in report["remarks"])
        return [*notices.of_files(remarks), *self._columns.findings(evidence)]

    def detected(self) -> dict[str, Any]:
        return self._detected | self._columns.detected()

    def _table(self, file: SourceFile) -> Table:
        try:
            return read_table(file, self.settings)
        except NoRowsError as empty:
            if self._is_one_file:
                raise
            raise InputError(str(empty)) from None  # The source is not empty, only this file of it.

    def _set_columns(self, columns: TextColumns) -> None:
        self._columns = columns
        self.schema = columns.schema
        self.unseen = columns.unseen
