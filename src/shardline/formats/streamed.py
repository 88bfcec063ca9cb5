"""The sources of a format that only yields each file's tables, as `FileFormat.read` does. A file is one partition."""

import copy
import io
import struct
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pyarrow as pa

from shardline.detection.column_types import ColumnTypes
from shardline.detection.table_start import TELLING_ROWS
from shardline.errors import InputError, NoRowsError
from shardline.formats.file_source import FileSource, Span
from shardline.formats.rows import BadRow
from shardline.formats.typed_files import Layout, TypedFiles
from shardline.registry import PluginError, outside_packages
from shardline.source_files.damage import blaming
from shardline.source_files.file import SourceFile
from shardline.spec.base import Section
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.tables import limits, utf8
from shardline.tables.column_names import check_distinct, check_named_columns, check_same_columns, selected
from shardline.tables.row_text import row_text
from shardline.tables.source import Batch, DetectedSource, Observations, ReadLog, ReadStopped, Rejection

_CONTENT_ERRORS = (ValueError, LookupError, ArithmeticError, SyntaxError, struct.error)
_SAMPLE_ROWS = 5000
# Once there is a row to go by, no more files than this are opened for a sample.
_SAMPLE_FILES = 100


@dataclass(frozen=True)
class FileReader:
    """A format's `read`, with what it needs: an open stream, numbers for its rows, and errors that name the file."""

    format: str
    read: Callable[[IO[bytes], Any], Iterator[pa.Table | BadRow]]
    settings: Section
    seeks: bool
    content_errors: tuple[type[Exception], ...]

    @property
    def identity(self) -> Any:
        """Changes when the same bytes might give other rows, as they may after a plug-in's upgrade."""
        return [self.format, self.settings.model_dump_json(), outside_packages()]

    def batches(self, file: SourceFile, log: ReadLog) -> Generator[Batch, None, None]:
        """The file's tables. Its bad rows go to the log."""
        numbering = _Numbering()
        for item in self._items(file):
            if isinstance(item, BadRow):
                numbering.skip(item.number - 1)
                log.reject(Rejection(item.number - 1, item.reason, item.content, item.remedy))
            elif isinstance(item, pa.Table | pa.RecordBatch):
                yield numbering.batch(pa.table(item))
            else:
                problem = f"must yield Arrow tables and BadRows, not {type(item).__name__}"
                raise PluginError(f"`read` of the format {self.format!r} {problem}")

    def sample(
        self, files: Sequence[SourceFile], rows_wanted: int, max_bad_rows: int
    ) -> list[tuple[SourceFile, pa.Table]]:
        """The source's first tables that have a row, up to `rows_wanted` rows in all, each with its file."""
        sample: list[tuple[SourceFile, pa.Table]] = []
        first_fault = None
        for count, file in enumerate(files, 1):
            log = ReadLog(limit=max(max_bad_rows, _SAMPLE_ROWS))
            with suppress(ReadStopped), closing(self.batches(file, log)) as batches:
                for batch in batches:
                    if len(batch.table):
                        sample.append((file, batch.table.slice(0, rows_wanted)))
                        rows_wanted -= len(batch.table)
                    if rows_wanted <= 0:
                        return sample
            if log.rejections and not first_fault:
                rejection = log.rejections[0]
                first_fault = f"{file}, row {rejection.position + 1}: {rejection.reason}; {rejection.remedy}"
            if sample and count >= _SAMPLE_FILES:
                break
        if sample:
            return sample
        if first_fault:
            raise InputError(first_fault)
        raise NoRowsError(f"{files[0]} has no rows")

    def _items(self, file: SourceFile) -> Iterator[pa.Table | BadRow]:
        try:
            with self._opened(file) as stream, blaming(file, self.format, *_CONTENT_ERRORS, *self.content_errors):
                yield from self.read(stream, self.settings)
        except Exception as error:
            error.add_note(f"while reading {file} as {self.format}")
            raise

    @contextmanager
    def _opened(self, file: SourceFile) -> Iterator[IO[bytes]]:
        file = replace(file, stored=None)  # A library may need a real file, with a name or a descriptor.
        if self.seeks or not file.compression:
            with file.open_seekable() as stream:
                yield stream
        else:
            with file.open() as stream:
                yield io.BufferedReader(stream)  # type: ignore[type-var]  # Else lines are read a byte at a time.


class _Numbering:
    """Gives a file's good rows, in order, the positions that its bad rows leave free."""

    def __init__(self) -> None:
        self._next = 0
        self._skipped: list[int] = []

    def skip(self, position: int) -> None:
        self._skipped.append(position)

    def batch(self, table: pa.Table) -> Batch:
        candidates = np.arange(self._next, self._next + len(table) + len(self._skipped))
        positions = candidates[~np.isin(candidates, self._skipped)][: len(table)]
        if len(positions):
            self._next = int(positions[-1]) + 1
            self._skipped = [position for position in self._skipped if position >= self._next]
        return Batch(table, lambda: positions)


class TypedStreams(TypedFiles):
    """For a format whose tables have their types. Those of the first table are widened by all later ones."""

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings, reader: FileReader) -> None:
        self._reader = reader
        ((self._first_file, first_table),) = reader.sample(files, rows_wanted=1, max_bad_rows=settings.max_bad_rows)
        self._first_schema = first_table.schema
        super().__init__(files, settings)

    def surveyed(self) -> Sequence[SourceFile]:
        return [self._first_file]

    def layout(self, file: SourceFile) -> Layout:
        return Layout(self._first_schema, [file.size])

    def reading_identity(self) -> Any:
        return [super().reading_identity(), self._reader.identity]

    def batches(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        for batch in self._reader.batches(partition.file, log):
            if len(batch.table) and self.fits(partition.file, batch.table.schema, log):
                yield batch


class TextStreams(FileSource[Span], DetectedSource[Span]):
    """For a format whose cells are text. They are typed as a CSV file's are."""

    has_text_cells = True

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings, reader: FileReader) -> None:
        super().__init__(files, settings)
        self._reader = reader
        sample = reader.sample(files, _SAMPLE_ROWS, settings.max_bad_rows)
        self._first_file, first_table = sample[0]
        limits.check_columns(self._first_file, first_table.num_columns)
        check_named_columns(settings, first_table.column_names)
        self._names = selected(settings, first_table.column_names)
        cells = pa.concat_tables(self._cells(file, table) for file, table in sample)
        self._set_types(ColumnTypes.detect(cells, settings, delimiter=""))
        first_rows = cells.slice(0, TELLING_ROWS)
        texts = (text for column in first_rows.columns for text in column.drop_null().to_pylist())
        self.notices = [*self._types.notices, *self._types.point_notices(texts, settings)]

    def partitions(self) -> list[Span]:
        identity = digest([self._types.text_columns.identity, self._reader.identity])
        return [span for file in self.files for span in Span.cut(file, [0], identity)]

    def read(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        for batch in self._reader.batches(partition.file, log):
            if not len(batch.table):
                continue
            cells = self._cells(partition.file, batch.table)
            converted = self._types.text_columns.convert(cells, log)
            if converted is None:
                continue  # The file will be read again, with wider types.
            for cell in converted.bad_cells:
                position = int(batch.positions()[cell.row])
                content = row_text(cells, cell.row)
                log.reject(Rejection(position, cell.reason, content, cell.remedy, column=cell.column))
            typed = pa.table({name: converted.values[name] for name in self.schema.names})
            yield Batch(typed, batch.positions).filter(converted.good)
        partition.file.check_unchanged()

    def revised(self, observations: Sequence[Observations | None]) -> "TextStreams | None":
        types = self._types.revised(observations)
        if types is None:
            return None
        revision = copy.copy(self)
        revision._set_types(types)
        return revision

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        return self._types.notices_after_reading(observations)

    def detected(self) -> dict[str, Any]:
        return self._types.answers()

    def _cells(self, file: SourceFile, table: pa.Table) -> pa.Table:
        """The selected columns, as plain text."""
        check_distinct(file, table.column_names)
        check_same_columns(file, selected(self.settings, table.column_names), self._first_file, self._names)
        # Unlike a safe cast of bytes, the check names the column.
        cells = table.select(self._names).cast(pa.schema((name, pa.string()) for name in self._names), safe=False)
        utf8.check_cells(file, cells)
        return cells

    def _set_types(self, types: ColumnTypes) -> None:
        self._types = types
        self.schema = types.text_columns.schema
        self.unseen = types.text_columns.unseen
