"""BigQuery, as bigquery://PROJECT/DATASET."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shardline.databases.base import Database
from shardline.installation import Extra
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.databases.connections.connection import Connection


class BigQuery(Database):
    name = "bigquery"
    schemes = ("bigquery",)
    extra = Extra("bigquery", "google.cloud.bigquery_storage", "google.cloud.bigquery")

    def connection(self, url: str, settings: SourceSettings) -> Connection:
        from shardline.databases.bigquery.connection import BigQueryConnection

        return BigQueryConnection(url, settings)
