"""An ingest artifact as later steps read it: in chunks of bounded size, whose cut depends on the data alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TypeVar

import pyarrow as pa

from shardline.compute import parquet
from shardline.store.artifact import Artifact, File
from shardline.store.files import concurrently

T = TypeVar("T")

_CELLS_PER_CHUNK = 9_000_000
_ROWS_PER_CHUNK = 1_000_000
_MOST_TASKS = 1024
_ASSUMED_LIST_LENGTH = 64


@dataclass(frozen=True)
class Chunk:
    """Some row groups of one split."""

    artifact: str
    split: str
    groups: tuple[tuple[str, int], ...]
    """The locations of files, and row groups."""
    first_row: int
    """Its place among the rows of the split."""
    rows: int

    def read(self, columns: pa.Schema) -> pa.Table:
        """The chunk's rows, with text dictionary-encoded."""
        text = [field.name for field in columns if pa.types.is_string(field.type)]
        tables = []
        for path, groups in groupby(self.groups, lambda group: group[0]):
            with parquet.opened(self.artifact, path, text) as file:
                tables += [file.read_row_group(group, columns.names, use_threads=False) for _, group in groups]
        return pa.concat_tables(tables).select(columns.names) if tables else columns.empty_table()


class Dataset:
    """The Parquet files of a folder that is laid out like ingest's artifact."""

    def __init__(self, uri: str, files: Sequence[File]) -> None:
        self._uri = uri
        self._files = [file for file in files if file.path.endswith(".parquet")]
        self._chunks: dict[str, list[Chunk]] = {}
        self._group_sizes: dict[str, list[tuple[str, list[int]]]] = {}

    @classmethod
    def of(cls, ingest: Artifact) -> "Dataset":
        return cls(ingest.uri, ingest.manifest.files)

    @cached_property
    def schema(self) -> pa.Schema:
        with parquet.opened(self._uri, self._files[0].location) as file:
            return file.schema_arrow.remove_metadata()

    def columns(self, names: Sequence[str]) -> pa.Schema:
        """The schema of some columns, each once."""
        return pa.schema(self.schema.field(name) for name in dict.fromkeys(names))

    def chunks(self, split: str) -> list[Chunk]:
        """The split in source order. An empty split has one empty chunk."""
        if split not in self._chunks:
            self._chunks[split] = list(self._cut(split, by_file=False))
        return self._chunks[split]

    def parts(self, split: str) -> list[Chunk]:
        """Like `chunks`, but each lies in one file, so that a file has the same parts in any artifact."""
        return list(self._cut(split, by_file=True))

    def identity_of(self, chunk: Chunk) -> list[tuple[str, int]]:
        """Plain data that names a chunk's rows by their content, whichever artifact holds them. It is for keys."""
        return [(self._checksums[path], group) for path, group in chunk.groups]

    @cached_property
    def _checksums(self) -> dict[str, str]:
        return {file.location: file.xxh128 for file in self._files}

    def tables(self, split: str, names: Sequence[str]) -> Iterator[pa.Table]:
        return (chunk.read(self.columns(names)) for chunk in self.chunks(split))

    @cached_property
    def most_chunk_rows(self) -> int:
        """Only a chunk of a single row group has more."""
        cells_per_row = sum(width(field.type) for field in self.schema)
        return max(1, min(_ROWS_PER_CHUNK, _CELLS_PER_CHUNK // cells_per_row))

    def group_sizes(self, split: str) -> dict[tuple[str, int], int]:
        """The rows of each of the split's row groups, as `Chunk.groups` names them."""
        return {
            (location, group): size
            for location, sizes in self._sizes_by_file(split)
            for group, size in enumerate(sizes)
        }

    def _sizes_by_file(self, split: str) -> list[tuple[str, list[int]]]:
        """For each of the split's files that has rows: its location, and the rows of each of its row groups."""
        if split not in self._group_sizes:
            files = [file for file in self._files if file.path.startswith(f"{split}/") and file.rows]
            sizes = {file.location: file.row_groups or [] for file in files}
            unrecorded = [file.location for file in files if file.row_groups is None]
            sizes.update(zip(unrecorded, concurrently(self._read_group_sizes, unrecorded), strict=True))
            self._group_sizes[split] = [(file.location, sizes[file.location]) for file in files]
        return self._group_sizes[split]

    def _cut(self, split: str, by_file: bool) -> Iterator[Chunk]:
        """Row groups go into a chunk until the next would make it too large."""
        groups: list[tuple[str, int]] = []
        first_row = 0
        rows = 0
        for location, group_sizes in self._sizes_by_file(split):
            for group, size in enumerate(group_sizes):
                is_boundary = by_file and group == 0
                if groups and (is_boundary or rows + size > self.most_chunk_rows):
                    yield Chunk(self._uri, split, tuple(groups), first_row, rows)
                    first_row += rows
                    groups = []
                    rows = 0
                groups.append((location, group))
                rows += size
        yield Chunk(self._uri, split, tuple(groups), first_row, rows)

    def _read_group_sizes(self, location: str) -> list[int]:
        with parquet.opened(self._uri, location) as file:
            return parquet.row_group_sizes(file.metadata)


def as_tasks(chunks: list[T]) -> list[list[T]]:
    """Runs of neighbours, for a pass in which each task emits a summary of every column."""
    size = math.ceil(len(chunks) / _MOST_TASKS)
    return [chunks[start : start + size] for start in range(0, len(chunks), size)]


def width(kind: pa.DataType) -> int:
    """Roughly how many cells a value of this type becomes."""
    if isinstance(kind, pa.BaseExtensionType):
        return width(kind.storage_type)
    if pa.types.is_fixed_size_list(kind):
        return max(1, int(kind.list_size)) * width(kind.value_type)
    return _ASSUMED_LIST_LENGTH if pa.types.is_list(kind) else 1
