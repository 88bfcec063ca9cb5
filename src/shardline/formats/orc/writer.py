"""Writing ORC."""

import pyarrow as pa
from pyarrow import orc

from shardline.formats.rows import Rows
from shardline.formats.type_narrowing import cannot_hold, cast, signed, stored_schema
from shardline.store.files import Writer


def write_orc(sink: Writer, rows: Rows) -> None:
    schema = stored_schema(rows.schema, _stored_type)
    for field in schema:
        if pa.types.is_duration(field.type) or pa.types.is_decimal256(field.type):
            raise cannot_hold("ORC", field.name, field.type)
    with orc.ORCWriter(_KeptOpen(sink), compression="zstd") as writer:
        writer.write(schema.empty_table())
        for table in rows.tables():
            writer.write(cast(table, schema, "ORC"))


def _stored_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_time(kind) or pa.types.is_null(kind):
        return pa.string()
    if pa.types.is_timestamp(kind):
        # ORC could store times outside 1677 to 2262, but Arrow could not read them again.
        return pa.timestamp("ns", kind.tz)
    return signed(kind)


class _KeptOpen:
    """Stands for the sink, which Arrow's writer would close when it is closed itself."""

    closed = False

    def __init__(self, sink: Writer) -> None:
        self.write = sink.write
        self.tell = sink.tell
        self.flush = sink.flush

    def close(self) -> None:
        pass
