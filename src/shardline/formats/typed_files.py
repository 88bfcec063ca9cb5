"""Formats that declare their columns' types. One of them says what a file holds, and reads a run of its pieces."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from shardline.errors import InputError
from shardline.formats.file_source import (
    CELLS_PER_BATCH,
    FileSource,
    Span,
    check_named_columns,
    check_same_columns,
    selected,
)
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.store.files import concurrently
from shardline.tables import limits, times
from shardline.tables.source import Batch, ReadLog
from shardline.tables.typed import Conformer, plain_type


@dataclass(frozen=True)
class Layout:
    schema: pa.Schema
    sizes: Sequence[int]
    """The bytes of each piece that can be read by itself, such as a row group. A file with no rows has none."""
    notices: Sequence[str] = ()


class TypedFiles(FileSource[Span]):
    planning = ("_sizes",)

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        super().__init__(files, settings)
        surveyed = self.surveyed()
        layouts = dict(zip(surveyed, concurrently(self._layout, surveyed), strict=True))
        self._sizes = {file: layout.sizes for file, layout in layouts.items()}
        # Writers often leave an empty part with a made-up schema.
        filled = [pair for pair in layouts.items() if pair[1].sizes] or list(layouts.items())[:1]
        self._first, first = str(filled[0][0]), filled[0][1]
        check_named_columns(settings, first.schema.names)
        self.native = self._chosen(first.schema)
        for file, layout in filled:
            self.native = self.unified(file, layout.schema)
        self.notices = first.notices
        self.settle(self.native)

    @abstractmethod
    def layout(self, file: SourceFile) -> Layout: ...

    @abstractmethod
    def tables(self, partition: Span, log: ReadLog) -> Iterator[pa.Table]:
        """The rows, with at least the columns of `native`."""

    def surveyed(self) -> Sequence[SourceFile]:
        """The files to look into before reading. Any other is one partition."""
        return self.files

    def settle(self, native: pa.Schema) -> None:
        """Take these for the types that `tables` gives."""
        self.native = native
        self._conformer = Conformer.within(native, self.settings)
        self.schema = self._conformer.schema
        self.unseen = self._conformer.unseen

    def with_types(self, native: pa.Schema) -> "TypedFiles | None":
        if native == self.native:
            return None
        revision = copy.copy(self)
        revision.settle(native)
        return revision

    def unified(self, file: SourceFile, schema: pa.Schema) -> pa.Schema:
        """The types that hold both those known so far and the file's."""
        if (schema := self._chosen(schema)) == self.native:
            return self.native
        check_same_columns(file, schema.names, self._first, self.native.names)
        fields = []
        for known in self.native:
            if (kind := _wider(known.type, own := schema.field(known.name).type)) is None:
                raise InputError(
                    f"column {known.name!r} is {_shown(own)} in {file}, but {_shown(known.type)} in {self._first}"
                )
            fields.append((known.name, kind))
        return pa.schema(fields)

    @property
    def rows_per_batch(self) -> int:
        return max(1, min(2**18, CELLS_PER_BATCH // max(1, len(self.native))))

    def partitions(self) -> list[Span]:
        partitions, types = [], digest(self.native.serialize().to_pybytes().hex())
        for file in self.files:
            sizes, starts, size = self._sizes.get(file, [file.size]), [], self.settings.partition_size
            for index, piece in enumerate(sizes[:1] if file.compression else sizes):
                if size >= self.settings.partition_size:
                    starts.append(index)
                    size = 0
                size += piece
            partitions += Span.cut(file, starts, types)
        return partitions

    def read(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        for table in self.tables(partition, log):
            self._check_times(partition.file, table)
            for start in range(0, len(table), self.rows_per_batch):
                batch = Batch.counted(table.slice(start, self.rows_per_batch), log.extent)
                log.extent += len(batch.table)
                yield self._conformer.conform(batch, log)
        partition.file.check_unchanged()

    def _check_times(self, file: SourceFile, table: pa.Table) -> None:
        """A time that keeps its type is safe, however far out it is."""
        stored = table.schema
        for field in self.schema:
            if stored.field(field.name).type != field.type:
                times.check_range(file, field.name, table[field.name])

    def _layout(self, file: SourceFile) -> Layout:
        layout = self.layout(file)
        limits.check_schema(file, layout.schema)
        if len(set(layout.schema.names)) < len(layout.schema):
            raise InputError(f"{file} has two columns of one name")
        return replace(layout, schema=comparable(layout.schema))

    def _chosen(self, schema: pa.Schema) -> pa.Schema:
        return pa.schema(map(schema.field, selected(self.settings, schema.names)))


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    if isinstance(one, pa.FixedShapeTensorType) and isinstance(other, pa.FixedShapeTensorType):
        element = _wider(one.value_type, other.value_type) if one.shape == other.shape else None
        return None if element is None else pa.fixed_shape_tensor(element, one.shape)
    try:
        return pa.unify_schemas([pa.schema({"": one}), pa.schema({"": other})], promote_options="permissive")[0].type
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


def _shown(kind: pa.DataType) -> str:
    return (
        f"a {kind.value_type} tensor of shape {kind.shape}" if isinstance(kind, pa.FixedShapeTensorType) else str(kind)
    )


def comparable(schema: pa.Schema) -> pa.Schema:
    """A column of nulls keeps that type here, so that it takes the type which other files give it."""
    return pa.schema(
        (field.name, field.type if pa.types.is_null(field.type) else plain_type(field.type)) for field in schema
    )
