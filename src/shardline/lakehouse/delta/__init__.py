"""Delta Lake, from a table's folder or through Unity Catalog."""

from shardline.installation import Extra
from shardline.lakehouse.base import TableFormat
from shardline.lakehouse.delta.log import MARKER
from shardline.lakehouse.snapshot import Snapshot


class Delta(TableFormat):
    name = "delta"
    noun = "a Delta Lake table"
    extra = Extra("delta", "deltalake", "pyroaring")
    marker = MARKER

    def load(self, uri: str, version: str | None) -> Snapshot:
        from shardline.lakehouse.delta.loading import load_snapshot

        return load_snapshot(uri, version)
