"""Files at any fsspec URI. A file that is written here appears whole or not at all."""

from shardline.store.files.folders import Listed, children, listing, modified, remove, sizes
from shardline.store.files.locations import exists, join, local_path, locate, reaching
from shardline.store.files.reading import checksum, open_to_read, read, read_json, size, tag, tag_in
from shardline.store.files.threads import concurrently
from shardline.store.files.writing import Writer, Written, copy, create, link, open_to_write, share, to_json, write

__all__ = [
    "Listed",
    "Writer",
    "Written",
    "checksum",
    "children",
    "concurrently",
    "copy",
    "create",
    "exists",
    "join",
    "link",
    "listing",
    "local_path",
    "locate",
    "modified",
    "open_to_read",
    "open_to_write",
    "reaching",
    "read",
    "read_json",
    "remove",
    "share",
    "size",
    "sizes",
    "tag",
    "tag_in",
    "to_json",
    "write",
]
