"""Apache Iceberg, through a catalog, or from a table's folder or one of its metadata files."""

from shardline.installation import Extra
from shardline.lakehouse.base import TableFormat
from shardline.lakehouse.iceberg.marker import MARKER
from shardline.lakehouse.snapshot import Snapshot


class Iceberg(TableFormat):
    name = "iceberg"
    noun = "an Iceberg table"
    extra = Extra("iceberg", "pyiceberg")
    marker = MARKER

    def is_metadata_file(self, name: str) -> bool:
        return MARKER.file_name.fullmatch(name) is not None

    def load(self, uri: str, version: str | None) -> Snapshot:
        from shardline.lakehouse.iceberg.loading import load_snapshot

        return load_snapshot(uri, version)
