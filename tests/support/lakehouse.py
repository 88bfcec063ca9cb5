"""Delta Lake and Iceberg tables, written and read back by their makers' libraries, behind one interface."""

import http.server
import json
import os
import threading
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta

import deltalake
import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.catalog.sql import SqlCatalog

from shardline.sources.reader import Reader, Tally
from shardline.spec.source import SourceSettings
from shardline.tables.source import ReadLog

FIRST_DAY = date(2026, 1, 1)
ROWS_PER_DAY = 100


def orders(*days):
    """The rows of those days of January 2026. A day's ids start at 100 times its number."""
    ids = [day * ROWS_PER_DAY + row for day in days for row in range(ROWS_PER_DAY)]
    midnight = datetime(2025, 12, 31, tzinfo=UTC)
    return pa.table(
        {
            "id": ids,
            "day": [FIRST_DAY + timedelta(id // ROWS_PER_DAY - 1) for id in ids],
            "seen": [midnight + timedelta(id // ROWS_PER_DAY, id % ROWS_PER_DAY, 750) for id in ids],
            "city": [[None, "Zürich", "a/b c%", "東京"][id % 4] for id in ids],
            "amount": [None if id % 11 == 0 else id % 17 / 2 for id in ids],
            "late": [id % 17 > 9 for id in ids],
        }
    )


def by_id(table):
    return table.sort_by("id").to_pylist()


def read(uri, params={}, **settings):
    """The rows, the count of those that were filtered, and the source, without the cost of Beam."""
    reader = Reader.open(SourceSettings(uri=str(uri), **settings), params)
    tally = Tally()
    tables = [reader.schema.empty_table()]
    for partition in reader.source.partitions():
        tables += [table.cast(reader.schema) for _, table in reader.read(partition, ReadLog(0), tally)]
    return pa.concat_tables(tables), tally.filtered + reader.source.ruled_out, reader.source


def rows(uri, params={}, **settings):
    return by_id(read(uri, params, **settings)[0])


@contextmanager
def catalog_server(answer):
    """The URL of a stand-in for a catalog's REST API, on loopback.

    `answer` is given a request's path and its Authorization header, and returns the status and the JSON to send.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, content = answer(self.path, self.headers["Authorization"])
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _on_s3(folder):
    return str(folder).startswith("s3://")


class Delta:
    format = "delta"

    def __init__(self, folder, scratch, partition_by=()):
        self.folder = self.uri = str(folder)
        self._partition_by = list(partition_by) or None
        self._options = None
        if _on_s3(folder):
            self._options = {"AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"], "AWS_ALLOW_HTTP": "true"}

    @property
    def table(self):
        return deltalake.DeltaTable(self.folder, storage_options=self._options)

    @property
    def version(self):
        return str(self.table.version())

    def append(self, rows, row_group=None):
        properties = deltalake.WriterProperties(max_row_group_size=row_group) if row_group else None
        deltalake.write_deltalake(
            self.folder,
            rows,
            mode="append",
            schema_mode="merge",
            partition_by=self._partition_by,
            storage_options=self._options,
            writer_properties=properties,
        )

    def delete(self, condition):
        self.table.delete(condition)

    def scan(self):
        return by_id(pa.table(pa.table(self.table.scan()).to_pydict()))

    def data_files(self):
        return set(self.table.file_uris())


class Iceberg:
    """In a SQLite catalog, which `variables` makes known as `lake`."""

    format = "iceberg"
    uri = "iceberg://lake/shop.orders"

    def __init__(self, folder, scratch, partition_by=()):
        self.folder = str(folder)
        self.variables = {"PYICEBERG_CATALOG__LAKE__URI": f"sqlite:///{scratch}/catalog.db"}
        self._partition_by = partition_by
        options = {}
        if _on_s3(folder):
            # Its default client would ask Amazon for the bucket's region.
            options = {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO", "s3.endpoint": os.environ["AWS_ENDPOINT_URL"]}
        self.catalog = SqlCatalog("lake", uri=f"sqlite:///{scratch}/catalog.db", warehouse=self.folder, **options)
        self.catalog.create_namespace_if_not_exists("shop")

    @property
    def table(self):
        return self.catalog.load_table("shop.orders")

    @property
    def version(self):
        return str(self.table.current_snapshot().snapshot_id)

    def create(self, schema, properties={}):
        table = self.catalog.create_table("shop.orders", schema, location=self.folder, properties=properties)
        for name in self._partition_by:
            table.update_spec().add_identity(name).commit()

    def append(self, rows, row_group=None):
        if not self.catalog.table_exists("shop.orders"):
            self.create(rows.schema, {"write.parquet.row-group-limit": str(row_group)} if row_group else {})
        if set(rows.column_names) - set(self.table.schema().column_names):
            self.table.update_schema().union_by_name(rows.schema).commit()
        self.table.append(rows)

    def delete(self, condition):
        self.table.delete(condition)

    def scan(self):
        return by_id(self.table.scan().to_arrow())

    def data_files(self):
        return {task.file.file_path for task in self.table.scan().plan_files()}


def without(table, ids):
    return table.filter(pc.invert(pc.is_in(table["id"], pa.array(ids, pa.int64()))))
