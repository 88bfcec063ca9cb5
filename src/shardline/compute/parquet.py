"""How Shardline writes and reads its own Parquet: text stays dictionary-encoded from end to end."""

import base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.compute import arrays
from shardline.store import files
from shardline.store.artifact import DamagedArtifactError, File, resolve

_ENCODED = pa.dictionary(pa.int32(), pa.string())
# Arrow raises a plain OSError for a damaged page, as the store does for a lost connection.
_WORDS_FOR_DAMAGE = ("checksum", "parquet", "thrift", "corrupt")
_SAMPLE_ROWS = 2048
_FEWEST_ROWS_SAMPLED = 4 * _SAMPLE_ROWS
_DISTINCT_SHARE = 0.95


class TableWriter:
    """Writes tables of a schema whose text columns may come plain or encoded. Readers see plain text."""

    def __init__(
        self, sink: Any, schema: pa.Schema, gathered: int = 0, on_written: Callable[[pa.Table], None] | None = None
    ) -> None:
        """Each table becomes a row group, or small ones are joined until they come to `gathered` bytes.

        `on_written` is shown the rows of each row group.
        """
        self.rows = 0
        self._on_written = on_written
        self._plain_schema = schema
        self._row_group_bytes = gathered
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self._encoded_schema = pa.schema(
            field.with_type(_ENCODED) if pa.types.is_string(field.type) else field for field in schema
        )
        self._sink = sink
        self._writer: pq.ParquetWriter | None = None
        self._footers: list[pq.FileMetaData] = []

    def write(self, table: pa.Table) -> None:
        self.rows += table.num_rows
        if not self._row_group_bytes:
            self._write_row_group(table)
            return
        plain = table.cast(self._plain_schema)
        self._held.append(plain)
        self._held_bytes += plain.nbytes
        if self._held_bytes >= self._row_group_bytes:
            self._flush()

    def _flush(self) -> None:
        held = self._held
        self._held = []
        self._held_bytes = 0
        if held:
            self._write_row_group(pa.concat_tables(held).combine_chunks())

    def _write_row_group(self, table: pa.Table) -> None:
        if table.num_rows:
            columns = [
                arrays.compact(arrays.encoded(column)) if field.type == _ENCODED else column
                for field, column in zip(self._encoded_schema, table.columns, strict=True)
            ]
            self._writer = self._writer or self._open(table)
            row_group = pa.table(columns, schema=self._encoded_schema)
            self._writer.write_table(row_group)
            if self._on_written:
                self._on_written(row_group)

    def close(self) -> None:
        self._flush()
        (self._writer or self._open(self._plain_schema.empty_table())).close()

    def as_file(self, path: str, written: files.Written) -> File:
        """What a manifest lists of the file, once the writer is closed. It spares later steps the footer."""
        (footer,) = self._footers
        file = File.of(path, written, self.rows)
        file.row_groups = row_group_sizes(footer)
        return file

    def _open(self, first_rows: pa.Table) -> pq.ParquetWriter:
        """Start the file, with the encodings that suit its first rows."""
        schema = self._plain_schema
        # Statistics of text would double the time to write.
        with_statistics = [field.name for field in schema if pa.types.is_primitive(field.type)]
        # Packing the bits of integers is several times as fast as a dictionary, to write and to read.
        packed = {field.name: "DELTA_BINARY_PACKED" for field in schema if pa.types.is_int64(field.type)}
        without_dictionary = {*packed, *_hardly_repeating(first_rows)}
        writer = pq.ParquetWriter(
            self._sink,
            self._encoded_schema,
            store_schema=False,
            column_encoding=packed,
            use_dictionary=[name for name in schema.names if name not in without_dictionary],
            write_statistics=with_statistics or False,
            write_page_checksum=True,
            metadata_collector=self._footers,
        )
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(schema.serialize().to_pybytes())})
        return writer


def row_group_sizes(footer: pq.FileMetaData) -> list[int]:
    return [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]


def _hardly_repeating(table: pa.Table) -> Iterator[str]:
    """The floats, decimals and times for which a dictionary would save no room, and take several times as long."""
    if len(table) < _FEWEST_ROWS_SAMPLED:
        return
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = column.type
        is_decimal = pa.types.is_decimal128(kind) or pa.types.is_decimal256(kind)  # `unique` takes no narrower one.
        if pa.types.is_floating(kind) or is_decimal or pa.types.is_timestamp(kind):
            sample = column[:_SAMPLE_ROWS].drop_null()
            if len(sample.unique()) > _DISTINCT_SHARE * len(sample):
                yield name


@contextmanager
def opened(artifact: str, location: str, text: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
    """Open an artifact's file by its `File.location`. `text` columns are read encoded, and each page is checked."""
    try:
        stream = files.open_to_read(resolve(artifact, location))
    except FileNotFoundError as error:
        raise DamagedArtifactError(artifact, location) from error
    with stream:
        try:
            yield pq.ParquetFile(stream, read_dictionary=list(text), page_checksum_verification=True)
        except (OSError, pa.ArrowInvalid) as error:
            if any(word in str(error).lower() for word in _WORDS_FOR_DAMAGE):
                raise DamagedArtifactError(artifact, location) from error
            raise
