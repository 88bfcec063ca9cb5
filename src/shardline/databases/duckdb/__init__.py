"""DuckDB, whose files are opened read-only. `duckdb://` alone is an empty database, for queries over files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from shardline.databases.base import Database
from shardline.errors import Key
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.databases.connections.connection import Connection


class DuckDB(Database):
    name = "duckdb"
    schemes = ("duckdb",)
    embedded = True

    def connection(self, url: str, settings: SourceSettings) -> Connection:
        from shardline.databases.duckdb.connection import DuckDBConnection

        return DuckDBConnection(url, settings)

    def recognises(self, first_bytes: bytes) -> bool:
        # A checksum, the mark, and a small version number, whose zeros tell it from text.
        return first_bytes[8:12] == b"DUCK" and first_bytes[14:16] == b"\0\0"

    def with_absolute_paths(self, sql: str, folder: Path, key: Key) -> str:
        from shardline.databases.duckdb.paths import with_absolute_paths

        return with_absolute_paths(sql, folder, key)
