"""Parquet shards: float32 and int64 columns, and a flat list per row for a feature with a shape."""

import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardline.features.schema import Field
from shardline.shards.rows import Rows, count, from_table, to_table

EXTENSION = "parquet"


def row_size(fields: Sequence[Field], sample: Callable[[], Rows]) -> float:
    rows, sink = sample(), io.BytesIO()
    write(sink, fields, [rows])
    return sink.tell() / max(1, count(rows))


def write(sink: Any, fields: Sequence[Field], batches: Iterable[Rows]) -> None:
    schema = to_table({field.name: np.empty(0, field.dtype) for field in fields}, fields).schema
    schema = pa.schema(field.with_nullable(False) for field in schema)
    paths = {field: field.name + ".list.element" * bool(field.shape) for field in fields}
    with pq.ParquetWriter(
        sink,
        schema,
        # Ids are dense already, so packing their bits is as small as a dictionary, and three times as fast.
        column_encoding={path: "DELTA_BINARY_PACKED" for field, path in paths.items() if field.dtype == "int64"},
        use_dictionary=[path for field, path in paths.items() if field.dtype == "float32"],
        write_statistics=False,  # Shuffled rows leave nothing for them to skip.
        write_page_checksum=True,
    ) as writer:
        for rows in batches:
            writer.write_table(to_table(rows, fields).cast(schema))


def read(data: bytes, fields: Sequence[Field]) -> Rows:
    return from_table(pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False), fields)
