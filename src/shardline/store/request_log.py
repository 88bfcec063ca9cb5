"""The layout of the log that `serve` writes and `monitor` reads.

LOG/_request_log.json                 marks the folder, and holds the format's version
LOG/served_on=2026-01-31/*.jsonl.gz   a line for each row that was answered on that day, in UTC

A line holds the row as it was sent, the joined values that were filled in, and the columns below.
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


class Marker(BaseModel):
    format_version: int = 1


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
