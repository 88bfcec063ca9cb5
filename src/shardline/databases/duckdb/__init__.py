"""DuckDB, whose files are opened read-only. `duckdb://` alone is an empty database, for queries over files."""

from pathlib import Path

from shardline.databases.base import Database
from shardline.errors import Key


class DuckDB(Database):
    name = "duckdb"
    schemes = ("duckdb",)
    embedded = True

    def recognises(self, first_bytes: bytes) -> bool:
        # A checksum, the mark, and a small version number, whose zeros tell it from text.
        return first_bytes[8:12] == b"DUCK" and first_bytes[14:16] == b"\0\0"

    def with_absolute_paths(self, sql: str, folder: Path, key: Key) -> str:
        from shardline.spec.sql import with_absolute_paths

        return with_absolute_paths(sql, folder, key)
