"""SQLAlchemy."""

from shardline.spec.source import SourcePlugin


class SQLAlchemy(SourcePlugin):
    name = "sqlalchemy"
