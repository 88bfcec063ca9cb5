"""Listing and removing folders. One that is not there counts as empty."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from shardline.store import clients
from shardline.store.files import drafts
from shardline.store.files.locations import locate, reaching
from shardline.store.files.threads import concurrently

_FTP_TIME_DIGITS = len("YYYYMMDDhhmmss")


@dataclass(frozen=True)
class Listed:
    size: int
    modified: datetime
    inode: int | None = None
    """On a local disk, what all hard links to the file have in common."""
    links: int = 1


def children(folder: str) -> list[str]:
    """The names of what lies directly in a folder."""
    fs, path = locate(folder)
    fs.invalidate_cache()
    try:
        with reaching(folder):
            paths = [child.rstrip("/") for child in fs.ls(path, detail=False)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [child.rpartition("/")[2] for child in paths if child != path.rstrip("/")]


def sizes(folder: str) -> dict[str, int]:
    """The size of every file below a folder, by its path from there."""
    return {path: info["size"] for path, info in _files_below(folder).items()}


def listing(folder: str) -> dict[str, Listed]:
    """`sizes`, with times. On a store that tells none, every file counts as new."""
    now = datetime.now(UTC)
    return {
        path: Listed(info["size"], modified(info) or now, info.get("ino"), info.get("nlink", 1))
        for path, info in _files_below(folder).items()
    }


def modified(info: dict[str, Any]) -> datetime | None:
    """When a file was last written, from what a client's `info` gives."""
    webhdfs_milliseconds = info.get("modificationTime")
    if webhdfs_milliseconds:
        return datetime.fromtimestamp(webhdfs_milliseconds / 1000, UTC)
    ftp_time = str(info.get("modify", ""))[:_FTP_TIME_DIGITS]
    if ftp_time.isdecimal():
        return datetime.strptime(ftp_time, "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    time = info.get("mtime") or info.get("LastModified") or info.get("last_modified") or info.get("created")
    return datetime.fromtimestamp(time, UTC) if isinstance(time, int | float) else time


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
        concurrently(partial(_remove_file, fs), fs.find(path))


def _remove_file(fs: AbstractFileSystem, path: str) -> None:
    with suppress(FileNotFoundError):
        fs.rm_file(path)


def _files_below(folder: str) -> dict[str, dict[str, Any]]:
    """The client's `info` for every file below a folder, by its path from there."""
    fs, path = locate(folder)
    fs.invalidate_cache()
    try:
        with reaching(folder):
            if fs.async_impl:
                infos = fs.find(path, detail=True)
            elif fs.info(path)["type"] == "directory":
                # Left to itself, the walk would take a server that is down for an empty folder.
                infos = fs.find(path, detail=True, on_error=_raise_if_store_failed)
            else:
                return {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    if not isinstance(infos, dict):  # adlfs answers for a file with a list.
        return {}

    prefix = path.rstrip("/") + "/"
    names = [name for name in infos if name.startswith(prefix) and name != prefix]
    return {name.removeprefix(prefix): infos[name] for name in names}


def _raise_if_store_failed(error: OSError) -> None:
    """A root may hold folders that are not ours to read, like `lost+found`."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError):
        raise error
