"""Any database with a SQLAlchemy dialect. Rows pass through Python, so this is the slowest route."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shardline.databases.base import Database
from shardline.installation import Extra
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.databases.connections.connection import Connection


class SQLAlchemy(Database):
    name = "sqlalchemy"
    schemes = ("clickhouse", "mariadb", "mssql", "mysql", "oracle", "redshift", "trino")
    takes_unknown_schemes = True
    extra = Extra("sqlalchemy", "sqlalchemy")

    def connection(self, url: str, settings: SourceSettings) -> Connection:
        from shardline.databases.sqlalchemy.connection import SQLAlchemyConnection

        return SQLAlchemyConnection(url, settings)
