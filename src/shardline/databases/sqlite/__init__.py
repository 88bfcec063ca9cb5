"""SQLite, whose files are opened read-only."""

from shardline.databases.base import Database


class SQLite(Database):
    name = "sqlite"
    schemes = ("sqlite",)
    embedded = True

    def recognises(self, first_bytes: bytes) -> bool:
        return first_bytes.startswith(b"SQLite format 3\0")
