"""DuckDB."""

from shardline.spec.source import SourcePlugin


class DuckDB(SourcePlugin):
    name = "duckdb"
