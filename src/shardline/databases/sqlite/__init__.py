"""SQLite."""

from shardline.spec.source import SourcePlugin


class SQLite(SourcePlugin):
    name = "sqlite"
