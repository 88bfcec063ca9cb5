"""Reading a file's bytes, or what its store tells about them."""

import json
from typing import IO, Any

import xxhash
from fsspec.implementations.local import LocalFileSystem

from shardline.spec import urls
from shardline.store import clients, encoded
from shardline.store.files.locations import locate, reaching

_BLOCK_BYTES = 2**20
# What object stores call a hash or version of the content, best first.
_CONTENT_TAGS = ("md5Hash", "crc32c", "ETag", "etag", "generation")


def open_to_read(uri: str) -> IO[bytes]:
    """A file's bytes as they are stored, whatever its `Content-Encoding`."""
    fs, path = locate(uri)
    if isinstance(fs, LocalFileSystem):
        return open(path, "rb")
    fs.invalidate_cache(path)
    with reaching(uri):
        stream = fs.open(path, "rb", block_size=_BLOCK_BYTES)
    if clients.is_object_store(fs) and encoded.is_decoded_by_client(stream.details):
        stream.close()
        return encoded.open_as_stored(fs, path, stream.size, _BLOCK_BYTES)
    if not fs.cachable:
        stream.client = fs  # An archive's client closes its files when it is freed.
    return stream


def read(uri: str, start: int | None = None, end: int | None = None) -> bytes:
    """A whole file, or its bytes from `start` up to `end`."""
    if "://" not in uri:  # fsspec would double the time for a small file.
        with open(uri, "rb") as stream:
            return _read_range(stream, start or 0, end)
    fs, path = locate(uri)
    if end is not None and end <= (start or 0):
        return b""
    with reaching(uri):
        if clients.is_object_store(fs) or clients.speaks(fs, *urls.WEB):
            return fs.cat_file(path, start=start, end=end)
        if clients.speaks(fs, "hdfs"):
            fs.info(path)  # libhdfs prints a stack trace when it cannot open a file, and many that we try are absent.
        # `cat_file` of Arrow's wrapper cannot read from the very start to a given end.
        with fs.open(path, "rb", block_size=_BLOCK_BYTES) as stream:
            return _read_range(stream, start or 0, end)


def read_json(uri: str) -> Any:
    """The file's content, or None if there is no such file."""
    try:
        return json.loads(read(uri))
    except (FileNotFoundError, NotADirectoryError):
        return None


def checksum(uri: str) -> str:
    """The file's XXH3-128 checksum, as `xxh128sum` prints it."""
    hasher = xxhash.xxh3_128()
    with reaching(uri), open_to_read(uri) as stream:
        for block in iter(lambda: stream.read(_BLOCK_BYTES), b""):
            hasher.update(block)
    return hasher.hexdigest()


def size(uri: str) -> int | None:
    """The file's size in bytes, or None if there is no such file."""
    return _info(uri).get("size")


def tag(uri: str) -> str | None:
    """An object store's name for the file's content, which changes with it. None elsewhere, or for a missing file."""
    fs, _ = locate(uri)
    return tag_in(_info(uri)) if clients.is_object_store(fs) else None


def tag_in(info: dict[str, Any]) -> str | None:
    """`tag`, from what a client's `info` gives."""
    return next((str(info[name]) for name in _CONTENT_TAGS if info.get(name)), None)


def _info(uri: str) -> dict[str, Any]:
    """What the client tells of a file. It is empty if there is none."""
    fs, path = locate(uri)
    fs.invalidate_cache(path)
    try:
        with reaching(uri):
            return fs.info(path)
    except (FileNotFoundError, NotADirectoryError):
        return {}


def _read_range(stream: IO[bytes], start: int, end: int | None) -> bytes:
    stream.seek(start)
    if end is None:
        return stream.read()
    return stream.read(max(0, end - start))
