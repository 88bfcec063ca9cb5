"""Parquet shards: float32 and int64 columns, and a flat list per row for a feature with a shape."""

import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardline.shards.rows import Rows, count, from_table, to_table
from shardline.tasks.label import Field

EXTENSION = "parquet"


def row_size(fields: Sequence[Field], sample: Callable[[], Rows]) -> float:
    rows = sample()
    sink = io.BytesIO()
    write(sink, fields, [rows])
    return sink.tell() / max(1, count(rows))


def write(sink: Any, fields: Sequence[Field], batches: Iterable[Rows]) -> None:
    no_rows = to_table({field.name: np.empty(0, field.dtype) for field in fields}, fields)
    schema = pa.schema(column.with_nullable(False) for column in no_rows.schema)
    with pq.ParquetWriter(
        sink,
        schema,
        # Ids are dense already, so packing their bits is as small as a dictionary, and three times as fast.
        column_encoding={_column_path(field): "DELTA_BINARY_PACKED" for field in fields if field.dtype == "int64"},
        use_dictionary=[_column_path(field) for field in fields if field.dtype == "float32"],
        write_statistics=False,  # Shuffled rows leave nothing for them to skip.
        write_page_checksum=True,
    ) as writer:
        for rows in batches:
            writer.write_table(to_table(rows, fields).cast(schema))


def read(data: pa.Buffer, fields: Sequence[Field]) -> Rows:
    return from_table(pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False), fields)


def _column_path(field: Field) -> str:
    """What Parquet calls the column that holds a field's values."""
    return f"{field.name}.list.element" if field.shape else field.name
