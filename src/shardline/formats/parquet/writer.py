"""Writing Parquet, as artifacts hold it."""

from contextlib import closing

from shardline.compute.parquet import TableWriter
from shardline.formats.rows import Rows
from shardline.store.files import Writer


def write_parquet(sink: Writer, rows: Rows) -> None:
    with closing(TableWriter(sink, rows.schema)) as writer:
        for table in rows.read(rows.schema.names):
            writer.write(table)
