"""Giving scored rows the labels of a second table, by key, through a shuffle.

A join's lookup would refuse a key that repeats. Labels get corrected and requests retried, so here both are counted.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.beam import Beam, Emit, Json
from shardline.compute.dataset import Chunk, Dataset
from shardline.compute.parquet import TableWriter
from shardline.errors import SettingError
from shardline.joins import keys
from shardline.monitoring.findings import LabelCounts
from shardline.monitoring.predictions import PREDICTED
from shardline.scoring.tables import PREDICTIONS
from shardline.sources.reader import ALL
from shardline.store import files
from shardline.store.artifact import File

_ROWS_PER_BUCKET = 500_000


def matched(
    scored: Dataset, labels: Dataset, key: Sequence[str], label: str, beam: Beam
) -> tuple[Dataset, LabelCounts]:
    """The scored rows that have a label, with it and in no order. Of labels with one key, the last counts."""
    key_types = {name: _key_type(name, scored.schema.field(name).type, labels.schema.field(name).type) for name in key}
    # The labels go first, since a bucket's tables arrive in the order of their tasks.
    chunks = [*labels.chunks(ALL), *scored.chunks(PREDICTIONS)]
    buckets = math.ceil(sum(chunk.rows for chunk in chunks) / _ROWS_PER_BUCKET)
    folder = files.join(beam.scratch, "labelled")
    work = _Matching(scored.schema, labels.columns([*key, label]), key_types, label, buckets, folder)
    of_chunks, of_buckets = beam.shuffle("matching labels", chunks, work.scatter, work.gather, keys=buckets)
    if not of_buckets:  # No row and no label has a key. A dataset still needs a file, to tell its columns.
        of_buckets = {"0": work.gather("0", iter(()))}

    counts: Counter[str] = Counter()
    for counted in [*of_chunks, *(bucket["counts"] for bucket in of_buckets.values())]:
        counts.update(counted)
    written = [File.model_validate(bucket["file"]) for bucket in of_buckets.values()]
    return Dataset(folder, written), LabelCounts(**counts)


def _key_type(name: str, ours: pa.DataType, theirs: pa.DataType) -> pa.DataType:
    """As in a join, but a column of ids is text in one file and integers in another, so those are compared as text."""
    common = keys.common_type(ours, theirs)
    if common is not None:
        return common
    if pa.string() in (ours, theirs) and not any(map(arrays.is_compound, (ours, theirs))):
        return pa.string()
    problem = f"{name!r} is {ours} in the rows and {theirs} in the labels; give both one type with `types`"
    raise SettingError(("monitor", "labels", "key"), problem)


@dataclass(frozen=True)
class _Matching:
    """The two halves of the shuffle."""

    row_columns: pa.Schema
    label_columns: pa.Schema
    key_types: dict[str, pa.DataType]
    label: str
    buckets: int
    folder: str

    def scatter(self, chunk: Chunk, emit: Emit) -> dict[str, int]:
        is_of_labels = chunk.split == ALL
        columns = self.label_columns if is_of_labels else self.row_columns
        table = chunk.read(columns).cast(columns)
        has_key = np.logical_and.reduce([arrays.is_valid(column) for column in self._keys(table)])
        keyed = table.filter(has_key)
        bucket_of_row = keys.hashes(self._keys(keyed)) % np.uint64(self.buckets)
        for bucket in np.unique(bucket_of_row):
            emit(str(bucket), keyed.filter(bucket_of_row == bucket))
        without_key = len(table) - len(keyed)
        return {"rows": len(table), "without_key": without_key} if is_of_labels else {"rows_without_key": without_key}

    def gather(self, bucket: str, tables: Iterator[pa.Table]) -> Json:
        labels, row_tables = self._labels_first(tables)
        index = keys.KeyIndex(self._keys(labels))
        last_of_key = np.zeros(index.count, np.int64)
        np.maximum.at(last_of_key, index.codes, np.arange(len(labels)))
        label_of_key = arrays.whole(labels[self.label]).take(last_of_key)

        is_used = np.zeros(index.count, bool)
        row_keys = np.empty(0, np.uint64)
        rows = 0
        path = f"{PREDICTIONS}/{bucket}.parquet"
        schema = self.row_columns.append(self.label_columns.field(self.label))
        with files.open_to_write(files.join(self.folder, path)) as sink, closing(TableWriter(sink, schema)) as writer:
            for table in row_tables:
                codes = index.find(self._keys(table))
                has_label = codes != keys.ABSENT
                is_used[codes[has_label]] = True
                row_keys = np.union1d(row_keys, keys.hashes(self._keys(table)))
                rows += len(table)
                writer.write(table.filter(has_label).append_column(self.label, label_of_key.take(codes[has_label])))
        counts = {
            "repeated": len(labels) - index.count,
            "unmatched": int((~is_used).sum()),
            "repeated_rows": rows - len(row_keys),
        }
        return {"counts": counts, "file": writer.as_file(path, sink.written).model_dump()}

    def _labels_first(self, tables: Iterator[pa.Table]) -> tuple[pa.Table, Iterator[pa.Table]]:
        """A bucket's labels as one table, and its rows still a table at a time."""
        labels = [self.label_columns.empty_table()]
        for table in tables:
            if PREDICTED in table.column_names:
                return pa.concat_tables(labels), chain([table], tables)
            labels.append(table)
        return pa.concat_tables(labels), iter(())

    def _keys(self, table: pa.Table) -> list[pa.Array]:
        columns = []
        for name, kind in self.key_types.items():
            values = table[name].cast(kind) if kind == pa.string() else table[name]
            columns.append(keys.as_key(values, kind))
        return columns
