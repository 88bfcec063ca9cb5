"""Writing an Arrow IPC file."""

import pyarrow as pa

from shardline.formats.rows import Rows
from shardline.store.files import Writer


def write_arrow(sink: Writer, rows: Rows) -> None:
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(sink, rows.schema, options=options) as writer:
        for table in rows.tables():
            writer.write_table(table.cast(rows.schema))
