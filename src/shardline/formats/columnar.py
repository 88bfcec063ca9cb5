"""Parquet, ORC and Arrow."""

from contextlib import closing

import pyarrow as pa

from shardline.compute.parquet import TableWriter
from shardline.formats.fitting import cannot_hold, cast, signed, stored_schema
from shardline.formats.writing import Rows
from shardline.store.files import Writer


def write_parquet(sink: Writer, rows: Rows) -> None:
    with closing(TableWriter(sink, rows.schema)) as writer:
        for table in rows.read(rows.schema.names):
            writer.write(table)


def write_arrow(sink: Writer, rows: Rows) -> None:
    with pa.ipc.new_file(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        for table in rows.tables():
            writer.write_table(table.cast(rows.schema))


def write_orc(sink: Writer, rows: Rows) -> None:
    from pyarrow import orc

    # ORC could store times outside 1677 to 2262, but Arrow could not read them again.
    schema = stored_schema(rows.schema, _for_orc)
    for field in schema:
        if pa.types.is_duration(field.type) or pa.types.is_decimal256(field.type):
            raise cannot_hold("ORC", field.name, field.type)
    # Closing the writer closes what it writes to, which is not ours to close.
    with orc.ORCWriter(_Borrowed(sink), compression="zstd") as writer:
        writer.write(schema.empty_table())
        for table in rows.tables():
            writer.write(cast(table, schema, "ORC"))


def _for_orc(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_time(kind) or pa.types.is_null(kind):
        return pa.string()
    return pa.timestamp("ns", kind.tz) if pa.types.is_timestamp(kind) else signed(kind)


class _Borrowed:
    closed = False

    def __init__(self, sink: Writer) -> None:
        self.write, self.tell, self.flush = sink.write, sink.tell, sink.flush

    def close(self) -> None:
        pass
