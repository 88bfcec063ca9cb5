"""Files at any fsspec URI. A file that is written here appears whole or not at all."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import fsspec
import xxhash
from fsspec.implementations.local import LocalFileSystem

from shardline.errors import InputError
from shardline.spec import file_urls
from shardline.store import clients, drafts, encoded, failures

A = TypeVar("A")
B = TypeVar("B")

_BLOCK = 2**20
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
    """The client for a URI, and the path by which that client knows it."""
    with reaching(uri):
        return clients.locate(uri)


def reaching(uri: str) -> AbstractContextManager[None]:
    """Around requests for a URI, to sort what a remote store's client raises. A disk's errors are clear as they are."""
    return nullcontext() if _is_local(uri) else failures.at(uri)


def local_path(uri: str) -> Path | None:
    return Path(locate(uri)[1]) if _is_local(uri) else None


def _is_local(uri: str) -> bool:
    return clients.scheme_of(uri) in ("", "file", "local")


def join(uri: str, *parts: str) -> str:
    return "/".join([uri.rstrip("/"), *parts])


def concurrently(work: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """Map in threads, for small reads whose cost is the wait."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(work, items))


def exists(uri: str) -> bool:
    fs, path = locate(uri)
    fs.invalidate_cache()
    try:
        with reaching(uri):
            if isinstance(fs, LocalFileSystem) or clients.is_object_store(fs):
                return bool(fs.exists(path))
            fs.info(path)  # The other clients' `exists` answers no when the store cannot be reached.
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def open_to_read(uri: str) -> IO[bytes]:
    """A file's bytes as they are stored, whatever its `Content-Encoding`."""
    fs, path = locate(uri)
    if isinstance(fs, LocalFileSystem):
        return open(path, "rb")
    fs.invalidate_cache(path)
    with reaching(uri):
        stream = fs.open(path, "rb", block_size=_BLOCK)
    if clients.is_object_store(fs) and encoded.is_decoded_by_client(stream.details):
        stream.close()
        return encoded.open_as_stored(fs, path, stream.size, _BLOCK)
    if not fs.cachable:
        stream.client = fs  # An archive's client closes its files when it is freed.
    return stream


def read(uri: str, start: int | None = None, end: int | None = None) -> bytes:
    if "://" not in uri:  # fsspec would double the time for a small file.
        with open(uri, "rb") as stream:
            stream.seek(start or 0)
            return stream.read(-1 if end is None else max(0, end - (start or 0)))
    fs, path = locate(uri)
    if end is not None and end <= (start or 0):
        return b""
    with reaching(uri):
        if clients.is_object_store(fs) or clients.speaks(fs, *clients.WEB):
            return fs.cat_file(path, start=start, end=end)
        if clients.speaks(fs, "hdfs"):
            fs.info(path)  # libhdfs prints a stack trace when it cannot open a file, and many that we try are absent.
        # `cat_file` of Arrow's wrapper cannot read from the very start to a given end.
        with fs.open(path, "rb", block_size=_BLOCK) as stream:
            stream.seek(start or 0)
            return stream.read() if end is None else stream.read(end - (start or 0))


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
    _check_writable(uri)
    on_object_store = clients.is_object_store(fs)
    opened = _upload(fs, path) if on_object_store else drafts.open_to_write(fs, path)
    # Only the store's own calls are guarded. An error in the caller's block may be about another file.
    guard = partial(failures.at, uri, writing=on_object_store)
    with ExitStack() as stack:
        with guard():
            remote = stack.enter_context(opened)
        yield Writer(remote, guard)
        with guard():
            stack.close()


def _check_writable(uri: str) -> None:
    if clients.scheme_of(uri) in clients.WEB:
        server = file_urls.FileUrl.parse(uri).server
        raise InputError(f"cannot write to {server}, since a web server is only read from; choose a folder or a bucket")


@contextmanager
def _upload(fs: fsspec.AbstractFileSystem, path: str) -> Iterator[IO[bytes]]:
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


def write(uri: str, data: Any) -> Written:
    fs, path = locate(uri)
    if clients.is_object_store(fs) and memoryview(data).nbytes <= _CHUNK:  # One request, where a stream takes three.
        content = bytes(data)
        with failures.at(uri, writing=True):
            fs.pipe_file(path, content)
        return Written(len(content), xxhash.xxh3_128_hexdigest(content))
    with open_to_write(uri) as writer:
        writer.write(data)
    return writer.written


def create(uri: str, data: bytes) -> bool:
    """Write a file unless it exists, in one atomic step. Returns whether this call made it."""
    fs, path = locate(uri)
    if isinstance(fs, LocalFileSystem):
        return _create_locally(path, data)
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
    with reaching(uri), open_to_read(uri) as stream:
        while chunk := stream.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def children(folder: str) -> list[str]:
    """The names of what lies directly in a folder."""
    fs, path = locate(folder)
    fs.invalidate_cache()
    try:
        with reaching(folder):
            found = [name.rstrip("/") for name in fs.ls(path, detail=False)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [name.rpartition("/")[2] for name in found if name != path.rstrip("/")]


def sizes(folder: str) -> dict[str, int]:
    """The size of every file below a folder, by its path from there."""
    return {path: info["size"] for path, info in _below(folder).items()}


def listing(folder: str) -> dict[str, Listed]:
    """`sizes`, with times. On a store that tells none, every file counts as new."""
    now = datetime.now(UTC)
    return {path: Listed(info["size"], modified(info) or now) for path, info in _below(folder).items()}


def modified(info: dict[str, Any]) -> datetime | None:
    """When a file was last written, from what a client's `info` gives."""
    if info.get("modificationTime"):  # WebHDFS
        return datetime.fromtimestamp(info["modificationTime"] / 1000, UTC)
    if str(info.get("modify", ""))[:14].isdecimal():  # FTP
        return datetime.strptime(info["modify"][:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    time = info.get("mtime") or info.get("LastModified") or info.get("last_modified") or info.get("created")
    return datetime.fromtimestamp(time, UTC) if isinstance(time, int | float) else time


def _below(folder: str) -> dict[str, dict[str, Any]]:
    fs, path = locate(folder)
    fs.invalidate_cache()
    prefix = path.rstrip("/") + "/"
    try:
        with reaching(folder):
            if fs.async_impl:
                found = fs.find(path, detail=True)
            elif fs.info(path)["type"] == "directory":
                # Left to itself, the walk would take a server that is down for an empty folder.
                found = fs.find(path, detail=True, on_error=_raise_if_store_failed)
            else:
                return {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    if not isinstance(found, dict):  # adlfs answers for a file with a list.
        return {}
    below = {name.removeprefix(prefix): info for name, info in found.items() if name.startswith(prefix)}
    return {name: info for name, info in below.items() if name}


def _raise_if_store_failed(error: OSError) -> None:
    """A root may hold folders that are not ours to read, like `lost+found`."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError):
        raise error


def remove(uri: str) -> None:
    """Remove a file or a whole folder, if it is there. The URI is never taken for a glob."""
    fs, path = locate(uri)
    if isinstance(fs, LocalFileSystem) and os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
        return
    fs.invalidate_cache()
    with reaching(uri):
        if not isinstance(fs, LocalFileSystem) and not clients.is_object_store(fs):
            drafts.remove(fs, path)
            return
        for name in fs.find(path):
            with suppress(FileNotFoundError):
                fs.rm_file(name)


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
