"""SQLite, whose files are opened read-only."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shardline.databases.base import Database
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.databases.connections.connection import Connection


class SQLite(Database):
    name = "sqlite"
    schemes = ("sqlite",)
    embedded = True

    def connection(self, url: str, settings: SourceSettings) -> Connection:
        from shardline.databases.sqlite.connection import SQLiteConnection

        return SQLiteConnection(url, settings)

    def recognises(self, first_bytes: bytes) -> bool:
        return first_bytes.startswith(b"SQLite format 3\0")
