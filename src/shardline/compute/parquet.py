"""How Shardline writes and reads its own Parquet: text stays dictionary-encoded from end to end."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.compute import arrays
from shardline.store import files
from shardline.store.artifact import DamagedArtifactError

_ENCODED = pa.dictionary(pa.int32(), pa.string())


class TableWriter:
    """Writes tables of a schema whose text columns may come plain or encoded. Readers see plain text."""

    def __init__(self, sink: Any, schema: pa.Schema, gathered: int = 0) -> None:
        """Each table becomes a row group, or small ones are joined until they come to `gathered` bytes."""
        self.rows = 0
        self._plain, self._gathered, self._room = schema, gathered, gathered
        self._held: list[pa.Table] = []
        self._schema = pa.schema(
            field.with_type(_ENCODED) if pa.types.is_string(field.type) else field for field in schema
        )
        # Statistics of text would double the time to write.
        ordered = [field.name for field in schema if pa.types.is_primitive(field.type)]
        # Packing the bits of integers is several times as fast as a dictionary, to write and to read.
        packed = {field.name: "DELTA_BINARY_PACKED" for field in schema if pa.types.is_int64(field.type)}
        self._writer = pq.ParquetWriter(
            sink,
            self._schema,
            store_schema=False,
            column_encoding=packed,
            use_dictionary=[name for name in schema.names if name not in packed],
            write_statistics=ordered or False,
            write_page_checksum=True,
        )
        self._writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(schema.serialize().to_pybytes())})

    def write(self, table: pa.Table) -> None:
        self.rows += table.num_rows
        if not self._gathered:
            return self._write(table)
        self._held.append(table.cast(self._plain))
        self._room -= self._held[-1].nbytes
        if self._room <= 0:
            self._flush()

    def _flush(self) -> None:
        held, self._held, self._room = self._held, [], self._gathered
        if held:
            self._write(pa.concat_tables(held).combine_chunks())

    def _write(self, table: pa.Table) -> None:
        if table.num_rows:
            columns = [
                arrays.compact(arrays.encoded(column)) if field.type == _ENCODED else column
                for field, column in zip(self._schema, table.columns, strict=True)
            ]
            self._writer.write_table(pa.table(columns, schema=self._schema))

    def close(self) -> None:
        self._flush()
        self._writer.close()


@contextmanager
def opened(artifact: str, path: str, text: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
    """Open an artifact's file, to read the `text` columns encoded and each page against its checksum."""
    with files.open_to_read(files.join(artifact, path)) as stream:
        try:
            yield pq.ParquetFile(stream, read_dictionary=list(text), page_checksum_verification=True)
        except (OSError, pa.ArrowInvalid) as error:
            if any(word in str(error).lower() for word in ("checksum", "parquet", "thrift", "corrupt")):
                raise DamagedArtifactError(artifact, path) from error
            raise
