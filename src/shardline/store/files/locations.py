"""From a URI to the place that it names, and whether anything is there."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from shardline.spec import urls
from shardline.store import clients, failures


def join(uri: str, *parts: str) -> str:
    return "/".join([uri.rstrip("/"), *parts])


def locate(uri: str) -> tuple[AbstractFileSystem, str]:
    """The client for a URI, and the path by which that client knows it."""
    with reaching(uri):
        return clients.locate(uri)


def reaching(uri: str) -> AbstractContextManager[None]:
    """Around requests for a URI, to sort what a remote store's client raises. A disk's errors are clear as they are."""
    return nullcontext() if _is_local(uri) else failures.at(uri)


def local_path(uri: str) -> Path | None:
    """The path of a URI on this machine's disk, or None for one on a remote store."""
    if not _is_local(uri):
        return None
    _, path = locate(uri)
    return Path(path)


def exists(uri: str) -> bool:
    """Whether a file or a folder is there. A store that cannot be reached raises."""
    fs, path = locate(uri)
    fs.invalidate_cache()
    return path_exists(fs, path, reaching(uri))


def path_exists(fs: AbstractFileSystem, path: str, guard: AbstractContextManager[None] | None = None) -> bool:
    """`exists`, for a client and one of its paths. `guard` sorts the client's errors before they are judged."""
    try:
        with guard or nullcontext():
            if isinstance(fs, LocalFileSystem) or clients.is_object_store(fs):
                return bool(fs.exists(path))
            fs.info(path)  # The other clients' `exists` answers no when the store cannot be reached.
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def _is_local(uri: str) -> bool:
    return "://" not in uri or urls.scheme(uri) in ("file", "local")
