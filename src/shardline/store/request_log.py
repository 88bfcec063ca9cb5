"""The layout of the log that `serve` writes and `monitor` reads.

LOG/_request_log.json                 marks the folder, and holds the format's version
LOG/served_on=2026-01-31/*.jsonl.gz   a line for each row that was answered on that day, in UTC

A line holds the row under the model's names, the joined values that were filled in, and the columns below.
"""

from pydantic import BaseModel

from shardline.store import files
from shardline.store.documents import read_document

MARKER = "_request_log.json"
DAY = "served_on"
"""The key of the Hive folders."""
TIME = "served_at"
REQUEST = "served_request"
"""The request's id."""
ROW = "served_row"
"""The row's place in its request, from 0."""
VERSION = "served_version"
PREDICTION = "served_prediction"
"""An object as in the response. The JSON reader flattens it to columns like `served_prediction.label`."""
DERIVED = "served_derived"
"""Starts the names of the columns for derived values that a request brought ready made."""
OTHER = "served_other"
"""The text of a JSON object, with those of the row's keys that got no column."""
_RESERVED = {DAY, TIME, REQUEST, ROW, VERSION, PREDICTION, DERIVED, OTHER}


class Marker(BaseModel):
    format_version: int = 1


def derived(name: str) -> str:
    """The column for a derived value. It is null in the rows for which the server computed that."""
    return f"{DERIVED}.{name}"


def is_reserved(key: str) -> bool:
    """Whether a key of a request's row would be taken for one of the log's own columns."""
    return key.partition(".")[0].lower() in _RESERVED


def is_request_log(uri: str) -> bool:
    """Whether a folder is a request log. One in a later release's format is refused."""
    if not files.exists(files.join(uri, MARKER)):
        return False
    read_document(Marker, uri, MARKER, "a request log")
    return True


def begin(uri: str) -> None:
    """Mark a folder as a request log, unless it is one. Replicas that race write the same bytes."""
    if not is_request_log(uri):
        files.write(files.join(uri, MARKER), files.to_json(Marker().model_dump()))
