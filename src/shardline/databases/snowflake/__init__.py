"""Snowflake, as snowflake://USER@ACCOUNT/DATABASE/SCHEMA?warehouse=W&role=R."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shardline.databases.base import Database
from shardline.installation import Extra
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.databases.connections.connection import Connection


class Snowflake(Database):
    name = "snowflake"
    schemes = ("snowflake",)
    extra = Extra("snowflake", "adbc_driver_snowflake")

    def connection(self, url: str, settings: SourceSettings) -> Connection:
        from shardline.databases.snowflake.connection import SnowflakeConnection

        return SnowflakeConnection(url, settings)
