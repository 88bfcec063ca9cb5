"""Data frames that were given in Python, as `_frames/CHECKSUM.parquet` in a root.

A file's name is made of its content. So an unchanged frame is the same source to the cache, and a changed one is not.
"""

import re
from typing import Any

import xxhash

from shardline.store import files

FOLDER = "_frames"
PATH = re.compile(rf"{FOLDER}/[0-9a-f]{{32}}\.parquet")
"""Matches a frame's path from the root."""


def save(root: str, parquet: Any) -> str:
    """Store the bytes of a Parquet file, and return its URI. A sound copy is left alone: a run may be reading it."""
    checksum = xxhash.xxh3_128_hexdigest(parquet)
    uri = files.join(root, FOLDER, f"{checksum}.parquet")
    if not files.exists(uri) or files.checksum(uri) != checksum:
        files.write(uri, parquet)
    return uri


def named_in(text: str) -> set[str]:
    """The frames that some settings or a manifest name, by their paths from the root."""
    return set(PATH.findall(text))
