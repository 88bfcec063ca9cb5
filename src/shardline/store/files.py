"""Files at any fsspec URI. A file that is written here appears whole or not at all."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, TypeVar

import fsspec
import xxhash
from fsspec.implementations.local import LocalFileSystem

from shardline.errors import InputError, missing_extra

A = TypeVar("A")
B = TypeVar("B")

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_CHUNK = 8 * 2**20


@dataclass(frozen=True)
class Written:
    """A file's size and its XXH3-128 checksum, as `xxh128sum` prints it."""

    size: int
    xxh128: str


@dataclass(frozen=True)
class Listed:
    size: int
    modified: datetime


def locate(uri: str) -> tuple[fsspec.AbstractFileSystem, str]:
    protocol, found, _ = uri.partition("://")
    if not found:
        return fsspec.filesystem("file"), os.path.abspath(uri)
    try:
        # Other machines write to the same store, so no listing is ever kept.
        return fsspec.url_to_fs(uri, use_listings_cache=False) if protocol in _EXTRAS else fsspec.url_to_fs(uri)
    except ImportError as error:
        if protocol in _EXTRAS:
            raise missing_extra(f"{protocol}://", _EXTRAS[protocol]) from error
        raise InputError(f"cannot open {protocol}:// URIs: {error}") from error
    except ValueError as error:
        raise InputError(f"cannot open {protocol}:// URIs: {error}") from error


def local_path(uri: str) -> Path | None:
    fs, path = locate(uri)
    return Path(path) if isinstance(fs, LocalFileSystem) else None


def join(uri: str, *parts: str) -> str:
    return "/".join([uri.rstrip("/"), *parts])


def concurrently(work: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """Map in threads, for small reads whose cost is the wait."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(work, items))


def exists(uri: str) -> bool:
    fs, path = locate(uri)
    fs.invalidate_cache()
    return bool(fs.exists(path))


def open_to_read(uri: str) -> IO[bytes]:
    fs, path = locate(uri)
    if isinstance(fs, LocalFileSystem):
        return open(path, "rb")
    fs.invalidate_cache(path)
    return fs.open(path, "rb", block_size=2**20)


def read(uri: str, start: int | None = None, end: int | None = None) -> bytes:
    if "://" not in uri:  # fsspec would double the time for a small file.
        with open(uri, "rb") as stream:
            stream.seek(start or 0)
            return stream.read(-1 if end is None else max(0, end - (start or 0)))
    fs, path = locate(uri)
    return fs.cat_file(path, start=start, end=end)


def read_json(uri: str) -> Any:
    """The file's content, or None if there is no such file."""
    try:
        return json.loads(read(uri))
    except (FileNotFoundError, NotADirectoryError):
        return None


def to_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


class Writer:
    """A stream that counts and checksums what passes through it."""

    closed = False

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._hash, self._size = stream, xxhash.xxh3_128(), 0

    def write(self, data: Any) -> int:
        view = memoryview(data)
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


@contextmanager
def open_to_write(uri: str) -> Iterator[Writer]:
    """Write a file, which takes its name only if the block ends without an error."""
    fs, path = locate(uri)
    if isinstance(fs, LocalFileSystem):
        with _draft(path) as draft:
            with open(draft, "wb") as stream:
                yield Writer(stream)
            os.replace(draft, path)
        return
    if _has_folders(fs):
        fs.makedirs(fs._parent(path), exist_ok=True)
    upload = fs.open(path, "wb", autocommit=False)
    try:
        yield Writer(upload)
        upload.close()
    except BaseException:
        with suppress(Exception):
            upload.discard()
        upload.closed = True  # Else its finalizer would upload what is buffered.
        raise
    upload.commit()


def write(uri: str, data: Any) -> Written:
    fs, path = locate(uri)
    if not _has_folders(fs) and memoryview(data).nbytes <= _CHUNK:  # One request, where a stream takes three.
        fs.pipe_file(path, content := bytes(data))
        return Written(len(content), xxhash.xxh3_128_hexdigest(content))
    with open_to_write(uri) as writer:
        writer.write(data)
    return writer.written


def create(uri: str, data: bytes) -> bool:
    """Write a file unless it exists, in one atomic step. Returns whether this call made it."""
    fs, path = locate(uri)
    if isinstance(fs, LocalFileSystem):
        return _create_locally(path, data)
    if exists(uri):  # Some stores ignore the condition below. On those, this leaves a race of milliseconds.
        return False
    if _has_folders(fs):
        fs.makedirs(fs._parent(path), exist_ok=True)
    try:
        fs.pipe_file(path, data, mode="create")
    except OSError:
        # Stores word their refusal differently, and s3fs makes a FileExistsError only of Amazon's.
        if exists(uri):
            return False
        raise
    return True


def _create_locally(path: str, data: bytes) -> bool:
    try:
        with _draft(path) as draft:
            draft.write_bytes(data)
            try:
                os.link(draft, path)
            except PermissionError:  # No hard links here, as on some network and FUSE mounts.
                with open(path, "xb") as stream:
                    stream.write(data)
    except FileExistsError:
        return False
    return True


def copy(source: str, target: str) -> Written:
    with open_to_read(source) as stream, open_to_write(target) as writer:
        shutil.copyfileobj(stream, writer, _CHUNK)
    return writer.written


def share(source: str, target: str) -> str:
    """`copy` for a file that never changes, which on one disk takes no room. Returns its checksum."""
    if (old := local_path(source)) and (new := local_path(target)):
        with suppress(OSError), _draft(str(new)) as draft:  # Not every file system has hard links.
            os.link(old, draft)
            os.replace(draft, new)
            return checksum(target)
    return copy(source, target).xxh128


def checksum(uri: str) -> str:
    digest = xxhash.xxh3_128()
    with open_to_read(uri) as stream:
        while chunk := stream.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def children(folder: str) -> list[str]:
    """The names of what lies directly in a folder."""
    fs, path = locate(folder)
    fs.invalidate_cache()
    try:
        found = [name.rstrip("/") for name in fs.ls(path, detail=False)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [name.rpartition("/")[2] for name in found if name != path.rstrip("/")]


def sizes(folder: str) -> dict[str, int]:
    """The size of every file below a folder, by its path from there."""
    return {path: info["size"] for path, info in _below(folder).items()}


def listing(folder: str) -> dict[str, Listed]:
    """`sizes`, with times. On a store that tells none, every file counts as new."""

    def modified(info: dict[str, Any]) -> datetime:
        time = next((info[name] for name in ("mtime", "LastModified", "last_modified") if info.get(name)), None)
        return datetime.fromtimestamp(time, UTC) if isinstance(time, int | float) else time or datetime.now(UTC)

    return {path: Listed(info["size"], modified(info)) for path, info in _below(folder).items()}


def _below(folder: str) -> dict[str, dict[str, Any]]:
    fs, path = locate(folder)
    fs.invalidate_cache()
    prefix = path.rstrip("/") + "/"
    found = fs.find(path, detail=True)
    return {name.removeprefix(prefix): info for name, info in found.items() if name.startswith(prefix)}


def remove(uri: str) -> None:
    """Remove a file or a whole folder, if it is there. The URI is never taken for a glob."""
    fs, path = locate(uri)
    if isinstance(fs, LocalFileSystem) and os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
        return
    fs.invalidate_cache()
    for name in fs.find(path):
        with suppress(FileNotFoundError):
            fs.rm_file(name)


def _has_folders(fs: fsspec.AbstractFileSystem) -> bool:
    """Object stores have none, and their clients take `makedirs` as an order to create the bucket."""
    protocols = [fs.protocol] if isinstance(fs.protocol, str) else fs.protocol
    return not {"s3", "gs", "abfs"} & set(protocols)


@contextmanager
def _draft(path: str) -> Iterator[Path]:
    draft = Path(path).with_name(f".{uuid.uuid4().hex}.draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            error.filename = path
        raise
    finally:
        draft.unlink(missing_ok=True)
