"""Which of the training source's settings hold for a batch."""

from collections.abc import Mapping
from typing import Any

from shardline.databases.base import database_keys, embedded_url, is_database
from shardline.formats.base import FILE_FORMATS
from shardline.scoring.record import TrainedSource
from shardline.source_files.listing import find_files, with_heads_and_members
from shardline.spec.predict import PredictSettings
from shardline.spec.urls import scheme
from shardline.store import files

SPELLING = ("encoding", "delimiter", "header", "skip_lines", "skip_footer", "units_row", "decimal", "day_first")
"""The keys that say how one file is written. A batch inherits them only if it cannot be read otherwise."""
INHERITED_WHEN_OFF = ("skip_footer", "units_row")
"""Set to 0 or false these drop no row, so any batch whose format has them may inherit them."""
BY_COLUMN = ("types", "literal", "select", "derive", "where")
_OF_THAT_SOURCE = ("uri", "format", "version", "fingerprint")


def inherited(recorded: Mapping[str, Any], request: PredictSettings, uri: str) -> dict[str, Any]:
    """The recorded settings that may apply to the source at `uri`, less those that the request replaces."""
    dropped = {*_OF_THAT_SOURCE, *SPELLING}
    dropped -= {key for key in INHERITED_WHEN_OFF if recorded.get(key) == 0}
    dropped |= request.source.keys()

    if uri != recorded.get("uri"):
        dropped.add("password")  # It must not be offered to another server.
        if not database_keys().isdisjoint(recorded) and not _names_a_database(uri):
            dropped |= database_keys()
    if request.typed_secrets and request.typed_secrets.password:
        dropped.add("password")
    if "query" in request.source or "table" in request.source:
        dropped |= {"query", "table", "partition"}
    return {key: value for key, value in recorded.items() if key not in dropped}


def _names_a_database(uri: str) -> bool:
    """By its URL, or as SQLite's and DuckDB's may be, by its path."""
    if is_database(uri):
        return True
    path = None if scheme(uri) else files.local_path(uri)
    if path is None or not path.is_file():
        return False
    members = with_heads_and_members(find_files(uri))
    return bool(members and embedded_url(members))


def of_the_same_source(recorded: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The recorded settings that no other source inherits, but that hold when the same one is read again."""
    keys = {*_OF_THAT_SOURCE, *SPELLING} - {"uri", *given}
    if "query" in given or "table" in given:
        keys.discard("fingerprint")
    return {key: value for key, value in recorded.items() if key in keys}


def holds_where_it_fits(key: str) -> bool:
    """Whether an inherited key is a file format's, like `sheet`, and so holds only for a batch that has such a part."""
    return any(key in file_format.Settings.model_fields for file_format in FILE_FORMATS.values())


def training_spelling(trained: TrainedSource, given: Mapping[str, Any]) -> dict[str, Any]:
    """How the training source was written, where the caller does not say how the batch is."""
    known = {**trained.detected, **trained.settings}
    keys = list(SPELLING)
    format_name = known.get("format", "")
    # Shardline's own formats are told by their content, but a plug-in's may have to be named.
    if format_name in FILE_FORMATS and FILE_FORMATS.outside_package(format_name):
        keys.append("format")
    return {key: known[key] for key in keys if key in known and key not in given}
