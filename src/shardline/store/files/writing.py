"""Writing a file so that it appears whole or not at all, by the means that its store offers."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import xxhash
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from shardline.errors import InputError
from shardline.spec import urls
from shardline.store import clients, failures
from shardline.store.files import disk, drafts
from shardline.store.files.locations import exists, local_path, locate
from shardline.store.files.reading import open_to_read

_COPY_BYTES = 8 * 2**20
_MOST_BYTES_IN_ONE_REQUEST = 8 * 2**20


@dataclass(frozen=True)
class Written:
    """A file's size and its XXH3-128 checksum, as `xxh128sum` prints it."""

    size: int
    xxh128: str


class Writer:
    """A stream that counts and checksums what passes through it."""

    closed = False

    def __init__(self, stream: IO[bytes], guard: Callable[[], AbstractContextManager[None]] = nullcontext) -> None:
        self._stream = stream
        self._guard = guard
        self._hash = xxhash.xxh3_128()
        self._size = 0

    def write(self, data: Any) -> int:
        view = memoryview(data)
        with self._guard():
            self._stream.write(view)
        self._hash.update(view)
        self._size += view.nbytes
        return view.nbytes

    def tell(self) -> int:
        return self._size

    def flush(self) -> None:
        pass

    @property
    def written(self) -> Written:
        return Written(self._size, self._hash.hexdigest())


def to_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


@contextmanager
def open_to_write(uri: str) -> Iterator[Writer]:
    """Write a file, which takes its name only if the block ends without an error."""
    fs, path = locate(uri)
    if isinstance(fs, LocalFileSystem):
        with disk.open_to_write(path) as stream:
            yield Writer(stream)
        return

    _check_writable(uri)
    on_object_store = clients.is_object_store(fs)
    opening = _upload(fs, path) if on_object_store else drafts.open_to_write(fs, path)
    # Only the store's own calls are guarded. An error in the caller's block may be about another file.
    guard = partial(failures.at, uri, writing=on_object_store)
    with ExitStack() as stack:
        with guard():
            stream = stack.enter_context(opening)
        yield Writer(stream, guard)
        with guard():
            stack.close()


def write(uri: str, data: Any) -> Written:
    """Write a whole file from bytes, or from anything else that has a buffer."""
    fs, path = locate(uri)
    if clients.is_object_store(fs) and memoryview(data).nbytes <= _MOST_BYTES_IN_ONE_REQUEST:
        content = bytes(data)
        with failures.at(uri, writing=True):
            fs.pipe_file(path, content)  # One request, where a stream takes three.
        return Written(len(content), xxhash.xxh3_128_hexdigest(content))
    with open_to_write(uri) as writer:
        writer.write(data)
    return writer.written


def create(uri: str, data: bytes) -> bool:
    """Write a file unless it exists, in one atomic step. Returns whether this call made it."""
    fs, path = locate(uri)
    if isinstance(fs, LocalFileSystem):
        return disk.create(path, data)
    _check_writable(uri)
    if exists(uri):  # Some stores ignore the condition below. On those, this leaves a race of milliseconds.
        return False
    try:
        with failures.at(uri, writing=clients.is_object_store(fs)):
            if not clients.is_object_store(fs):
                return drafts.create(fs, path, data)
            fs.pipe_file(path, data, mode="create")
    except OSError:
        # Stores word their refusal differently, and s3fs makes a FileExistsError only of Amazon's.
        if exists(uri):
            return False
        raise
    return True


def copy(source: str, target: str) -> Written:
    with open_to_read(source) as stream, open_to_write(target) as writer:
        shutil.copyfileobj(stream, writer, _COPY_BYTES)
    return writer.written


def link(source: str, target: str) -> bool:
    """Give a file that never changes a second name, which takes no room. False if its store has no hard links."""
    source_path = local_path(source)
    target_path = local_path(target)
    if source_path is None or target_path is None:
        return False
    try:
        disk.link(source_path, target_path)
    except OSError:
        return False
    return True


def share(source: str, target: str) -> Written | None:
    """`copy` for a file that never changes, by the cheapest means: a hard link, or else a copy within the server.

    Returns what was written only if the bytes had to pass through here.
    """
    if source == target or link(source, target) or _copy_within_server(source, target):
        return None
    return copy(source, target)


def _copy_within_server(source: str, target: str) -> bool:
    """False if the store cannot. Azure's client returns before its copy is complete, so it is not asked."""
    fs, source_path = locate(source)
    target_fs, target_path = locate(target)
    if fs is not target_fs or not clients.speaks(fs, *urls.S3, *urls.GCS):
        return False
    with failures.at(source):
        fs.cp_file(source_path, target_path)
    return True


def _check_writable(uri: str) -> None:
    if urls.scheme(uri) in urls.WEB:
        server = urls.split_secrets(uri).server
        raise InputError(f"cannot write to {server}, since a web server is only read from; choose a folder or a bucket")


@contextmanager
def _upload(fs: AbstractFileSystem, path: str) -> Iterator[IO[bytes]]:
    """A stream to an object store, which shows the file only when the upload is committed."""
    upload = fs.open(path, "wb", autocommit=False)
    try:
        yield upload
        upload.close()
    except BaseException:
        with suppress(Exception):
            upload.discard()
        upload.closed = True  # Else its finalizer would upload what is buffered.
        raise
    upload.commit()
