"""The source of a format that declares its columns' types."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from shardline.errors import InputError
from shardline.formats.file_source import CELLS_PER_BATCH, FileSource, Span
from shardline.formats.joining import JoinedRows, join_batches
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.store.files import concurrently
from shardline.tables import limits, times, utf8
from shardline.tables.arrow_types import plain_type, schema_from_text, schema_text
from shardline.tables.column_names import check_distinct, check_named_columns, check_same_columns, selected
from shardline.tables.conforming import Conformer
from shardline.tables.source import Batch, DetectedSource, Joined, Observations, ReadLog

WIDER_TYPES = "types"
"""The observation that a partition needs wider types than the source has, as `schema_text`."""

_MOST_ROWS_PER_BATCH = 2**18


@dataclass(frozen=True)
class Layout:
    """What a file holds, as far as can be told without reading its rows."""

    schema: pa.Schema
    sizes: Sequence[int]
    """The bytes of each piece that can be read by itself, such as a row group. A file with no rows has none."""
    notices: Sequence[str] = ()

    @property
    def shows_every_type(self) -> bool:
        """False if the file has no rows, or if its writer had no value by which to type some column."""
        return bool(self.sizes) and pa.null() not in self.schema.types


class TypedFiles(FileSource[Span], DetectedSource[Span]):
    """A subclass says what a file holds in `layout`, and reads a run of its pieces in `batches`."""

    planning: tuple[str, ...] = ("_sizes",)
    native: pa.Schema
    """The selected columns, with types that hold those of every file. `source.types` has not been applied."""

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        super().__init__(files, settings)
        layouts = self._layouts(self.surveyed())
        if not any(layout.shows_every_type for layout in layouts.values()):
            layouts |= self._layouts([file for file in self.files if file not in layouts])
        self._sizes = {file: layout.sizes for file, layout in layouts.items()}

        # Writers often leave an empty part with a made-up schema.
        with_rows = [file for file, layout in layouts.items() if layout.sizes] or [self.files[0]]
        first_layout = layouts[with_rows[0]]
        self._first_stored_schema = first_layout.schema
        self._first_name = str(with_rows[0])
        self.notices = first_layout.notices
        first_checked = _checked(with_rows[0], self._first_stored_schema)
        check_named_columns(settings, first_checked.names)
        native = self._selected(first_checked)
        for file in with_rows:
            if layouts[file].schema != self._first_stored_schema:
                native = self._unified(native, file, _checked(file, layouts[file].schema))
        self.set_native(native)

    @abstractmethod
    def layout(self, file: SourceFile) -> Layout: ...

    @abstractmethod
    def batches(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        """The rows as they are stored, with at least the columns of `native`."""

    def surveyed(self) -> Sequence[SourceFile]:
        """The files to look into before reading. Any other is one partition, for which `batches` must ask `fits`."""
        return self.files

    def reading_identity(self) -> Any:
        """Plain data for all that decides a partition's rows, beside its bytes and the settings."""
        return schema_text(self.native)

    @property
    def rows_per_batch(self) -> int:
        rows = CELLS_PER_BATCH // max(1, len(self.native))
        return max(1, min(_MOST_ROWS_PER_BATCH, rows))

    def partitions(self) -> list[Span]:
        self.fingerprint()  # Else each file would be checksummed in its turn.
        identity = digest(self.reading_identity())
        return [span for file in self.files for span in Span.cut(file, self._starts(file), identity)]

    def read(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        batches = [partition.batch] if isinstance(partition, JoinedRows) else self._checked_batches(partition, log)
        for batch in batches:
            for start in range(0, len(batch.table), self.rows_per_batch):
                yield self._conformer.conform(_slice(batch, start, self.rows_per_batch), log)
        partition.file.check_unchanged()

    def joined(self, partitions: Sequence[Span], limit: int) -> Iterator[Joined]:
        return join_batches(partitions, self._checked_batches, limit)

    def fits(self, file: SourceFile, schema: pa.Schema, log: ReadLog) -> bool:
        """Whether `native` holds the schema's types, and all earlier ones. If not, the partition is read again."""
        if schema == self._first_stored_schema and WIDER_TYPES not in log.observations:
            return True
        known = self.native
        if WIDER_TYPES in log.observations:
            known = schema_from_text(log.observations[WIDER_TYPES])
        widest = self._unified(known, file, _checked(file, schema))
        if widest == self.native:
            return True
        log.observations[WIDER_TYPES] = schema_text(widest)
        return False

    def revised(self, observations: Sequence[Observations | None]) -> Self | None:
        if not any(report and WIDER_TYPES in report for report in observations):
            return None
        native = self.native
        for partition, report in zip(self.partitions(), observations, strict=True):
            if report and WIDER_TYPES in report:
                native = self.widened(native, partition.file, schema_from_text(report[WIDER_TYPES]))
        if native == self.native:
            return None
        revision = copy.copy(self)
        revision.set_native(native)
        return revision

    def set_native(self, native: pa.Schema) -> None:
        self.native = native
        self._conformer = Conformer.within(native, self.settings)
        self.schema = self._conformer.schema
        self.unseen = self._conformer.unseen

    def widened(self, known: pa.Schema, file: SourceFile, schema: pa.Schema) -> pa.Schema:
        """The types to read with, once a partition of the file has asked for those of `schema`."""
        return self._unified(known, file, schema)

    def _unified(self, known: pa.Schema, file: SourceFile, schema: pa.Schema) -> pa.Schema:
        """The types that hold both those known so far and the file's."""
        schema = self._selected(schema)
        if schema == known:
            return known
        check_same_columns(file, schema.names, self._first_name, known.names)
        fields = []
        for field in known:
            in_file = schema.field(field.name).type
            common = _common_type(field.type, in_file)
            if common is None:
                types = f"{_shown(in_file)} in {file}, but {_shown(field.type)} in {self._first_name}"
                raise InputError(f"column {field.name!r} is {types}")
            fields.append((field.name, common))
        return pa.schema(fields)

    def _starts(self, file: SourceFile) -> list[int]:
        """The pieces at which the file's partitions start."""
        sizes = self._sizes.get(file, [file.size])
        if not sizes:
            return []
        starts = [0]
        if file.compression:
            return starts
        filled = 0
        for index, size in enumerate(sizes):
            if filled >= self.settings.partition_size:
                starts.append(index)
                filled = 0
            filled += size
        return starts

    def _checked_batches(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        for batch in self.batches(partition, log):
            self._check_times(partition.file, batch.table)
            yield batch

    def _check_times(self, file: SourceFile, table: pa.Table) -> None:
        """Refuse times that a cast would wrap round. A time that keeps its type is safe, however far out it is."""
        stored = table.schema
        if stored == self.schema:
            return
        for field in self.schema:
            if stored.field(field.name).type != field.type:
                times.check_range(file, field.name, table[field.name])

    def _layouts(self, files: Sequence[SourceFile]) -> dict[SourceFile, Layout]:
        return dict(zip(files, concurrently(self.layout, files), strict=True))

    def _selected(self, schema: pa.Schema) -> pa.Schema:
        return pa.schema(schema.field(name) for name in selected(self.settings, schema.names))


def next_rows(table: pa.Table, log: ReadLog) -> Batch:
    """The table as the rows that follow those which `log.extent` has counted."""
    batch = Batch.counted(table, log.extent)
    log.extent += len(table)
    return batch


def _slice(batch: Batch, start: int, length: int) -> Batch:
    return Batch(batch.table.slice(start, length), lambda: batch.positions()[start : start + length])


def _checked(file: SourceFile, schema: pa.Schema) -> pa.Schema:
    """A usable schema, with plain types. A column of nulls stays one, so that it takes the type of other files."""
    limits.check_schema(file, schema)
    utf8.check_names(file, schema)
    check_distinct(file, schema.names)
    return pa.schema(
        (field.name, field.type if pa.types.is_null(field.type) else plain_type(field.type)) for field in schema
    )


def _common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """The type that holds the values of both, if there is one."""
    if isinstance(first, pa.FixedShapeTensorType) and isinstance(second, pa.FixedShapeTensorType):
        element = _common_type(first.value_type, second.value_type)
        if element is None or first.shape != second.shape:
            return None
        return pa.fixed_shape_tensor(element, first.shape)
    schemas = [pa.schema({"": first}), pa.schema({"": second})]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


def _shown(kind: pa.DataType) -> str:
    if isinstance(kind, pa.FixedShapeTensorType):
        return f"a {kind.value_type} tensor of shape {kind.shape}"
    return str(kind)
