"""Spark's Thrift server, which takes Hive's JDBC driver."""

from collections.abc import Sequence

from shardline.databases.server_dialects.hive import Hive
from shardline.databases.sql.columns import Column
from shardline.lazy import pa

_STANDARD_NAMES = {"timestamp": "timestamptz", "timestamp_ntz": "timestamp"}


class Spark(Hive):
    name = "spark"
    products = ("spark sql",)
    syntax = "spark"
    begin = (
        "SET spark.sql.session.timeZone=UTC",
        "SET spark.sql.thriftServer.incrementalCollect=true",  # Or the server gathers a whole result in its memory.
    )
    jdbc_describe = "DESCRIBE QUERY"  # A result does not tell the type of an item, or whether a time has a zone.

    def column(self, name: str, sql_type: str) -> Column:
        if not sql_type.startswith(("array<", "map<", "struct<")):
            return super().column(name, _STANDARD_NAMES.get(sql_type, sql_type))

        # These travel as JSON. The server's own text for them escapes nothing, so it cannot be read back.
        if sql_type.startswith("array<"):
            item = self.column(name, sql_type.removeprefix("array<").removesuffix(">"))
            is_nested = "<" in item.sql_type
            if item.type != pa.binary() and not is_nested:
                cast = "to_json(CAST({} AS ARRAY<STRING>))"
                return Column(name, pa.list_(item.type), sql_type, cast=cast, fetch_as=pa.string())
        return Column(name, pa.string(), sql_type, cast="to_json({})")

    def checksum(self, columns: Sequence[Column]) -> str:
        # The hash passes over a NULL, so without the flags a value could move to the next column unnoticed.
        cells = [f"{self.selected(column)}, {self.quote(column.name)} IS NULL" for column in columns]
        return f"sum(CAST(xxhash64({', '.join(cells)}) AS DECIMAL(20, 0)))"
