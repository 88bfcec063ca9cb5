"""PostgreSQL, as postgresql://USER@HOST/DATABASE."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shardline.databases.base import Database
from shardline.installation import Extra
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.databases.connections.connection import Connection


class PostgreSQL(Database):
    name = "postgresql"
    schemes = ("postgresql", "postgres")
    extra = Extra("postgresql", "adbc_driver_postgresql")

    def connection(self, url: str, settings: SourceSettings) -> Connection:
        from shardline.databases.postgresql.connection import PostgreSQLConnection

        return PostgreSQLConnection(url, settings)
