"""A small file that stands for an artifact, for an orchestrator that would copy all of the artifact itself."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from shardline.store.documents import parse_document

KEY = "shardline_uri"
_MOST_BYTES = 2**16


class Pointer(BaseModel):
    format_version: int = 1
    shardline_uri: str
    step: str
    rows: dict[str, int]


def followed(path: str) -> str:
    """The URI that a local file points to, or else the path itself."""
    with suppress(OSError):
        if Path(path).stat().st_size < _MOST_BYTES:
            content = Path(path).read_bytes()
            if f'"{KEY}"'.encode() in content:
                return parse_document(Pointer, content, path).shardline_uri
    return path
