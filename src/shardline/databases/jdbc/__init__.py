"""Any database with a JDBC driver, on a JVM in this process."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shardline.databases.base import Database
from shardline.databases.jdbc.settings import JdbcSettings
from shardline.installation import Extra
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.databases.connections.connection import Connection


class Jdbc(Database):
    name = "jdbc"
    Settings = JdbcSettings
    schemes = ("jdbc",)
    extra = Extra("jdbc", "jpype")

    def connection(self, url: str, settings: SourceSettings) -> Connection:
        from shardline.databases.jdbc.connection import JdbcConnection

        return JdbcConnection(url, settings)
