"""PostgreSQL."""

from shardline.spec.source import SourcePlugin


class PostgreSQL(SourcePlugin):
    name = "postgresql"
