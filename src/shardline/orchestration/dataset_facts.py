"""What a step tells its orchestrator of the data that it read and wrote, for the sake of lineage.

It travels with the step's result, because a worker that only starts pods may have no access to the store.
"""

from typing import Any

from shardline.orchestration.step_sources import MAIN_SOURCE
from shardline.store.artifact import Manifest
from shardline.store.details import Details, JoinResult, TableVersionDetails

KEYS = ("columns", "sources")
"""The keys that `of` adds to a result, the least useful first."""


class _Reading(Details):
    """What the details of any step say of the sources that it read."""

    read: int | None = None
    types: dict[str, str] | None = None
    table: TableVersionDetails | None = None
    joins: dict[str, JoinResult] = {}


def of(manifest: Manifest) -> dict[str, Any]:
    """`columns` has the type of each of the artifact's, and `sources` the rows and the version of each, by name."""
    reading = manifest.details_as(_Reading)
    sources = {MAIN_SOURCE: _source(reading.read, reading.table)}
    for name, join in reading.joins.items():
        sources[name] = _source(join.their_table.read, join.their_table.table)
    has_raw_rows = reading.types is not None
    return {"columns": manifest.details["columns"] if has_raw_rows else {}, "sources": sources}


def _source(rows: int | None, table: TableVersionDetails | None) -> dict[str, Any]:
    return {"rows": rows, "version": table.version if table else None}
