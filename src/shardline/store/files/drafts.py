"""Whole files on a remote store that has folders, such as HDFS or SFTP.

There a file is visible while it is being written, so it is written under a hidden name and then renamed.
"""

import errno
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from fsspec import AbstractFileSystem
from fsspec.implementations.arrow import ArrowFSWrapper

from shardline.store import clients
from shardline.store.files.locations import path_exists


@contextmanager
def open_to_write(fs: AbstractFileSystem, path: str) -> Iterator[IO[bytes]]:
    draft = _draft_beside(path)
    _make_folder(fs, posixpath.dirname(path))
    try:
        with fs.open(draft, "wb") as stream:
            yield stream
        _replace(fs, draft, path)
    except BaseException:
        with suppress(Exception):  # The store may be what failed.
            fs.rm_file(draft)
        raise


def create(fs: AbstractFileSystem, path: str, data: bytes) -> bool:
    """Write a file that was absent a moment ago. On HDFS, only one of several racing calls succeeds."""
    if not _is_hdfs(fs):
        with open_to_write(fs, path) as stream:
            stream.write(data)
        return True
    # Arrow replaces a file that is named as the target. A move into a folder is left to HDFS, which never does.
    folder, name = posixpath.split(path)
    draft_folder = _draft_beside(path)
    draft = posixpath.join(draft_folder, name)
    try:
        fs.makedirs(draft_folder, exist_ok=True)
        fs.pipe_file(draft, data)
        fs.mv(draft, folder)
        return not path_exists(fs, draft)
    finally:
        with suppress(Exception):
            fs.rm(draft_folder, recursive=True)


def remove(fs: AbstractFileSystem, path: str) -> None:
    """Remove a file, or a folder with all that is in it."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if fs.info(path)["type"] != "directory":
            fs.rm_file(path)
        elif _is_hdfs(fs) or isinstance(fs, ArrowFSWrapper):  # The other clients take the path for a pattern.
            fs.rm(path, recursive=True)
        else:
            for child in fs.ls(path, detail=True):
                remove(fs, child["name"])
            fs.rmdir(path)


def _make_folder(fs: AbstractFileSystem, folder: str) -> None:
    if _is_hdfs(fs):
        fs.makedirs(folder, exist_ok=True)
        return
    if folder in ("", "/") or path_exists(fs, folder):
        return
    _make_folder(fs, posixpath.dirname(folder))
    try:
        fs.mkdir(folder, create_parents=False)
    except Exception:
        if not path_exists(fs, folder):  # Else another task has made it meanwhile.
            raise


def _replace(fs: AbstractFileSystem, draft: str, path: str) -> None:
    fs.mv(draft, path)
    # WebHDFS reports success for a rename that it has refused, as it does whenever the target exists.
    if not clients.speaks(fs, "webhdfs") or not path_exists(fs, draft):
        return
    fs.rm_file(path)
    fs.mv(draft, path)
    if path_exists(fs, draft):
        if not path_exists(fs, path):
            raise OSError(errno.EIO, "HDFS refused to rename the file")
        fs.rm_file(draft)  # Another writer came in between, and counts as the later one.


def _is_hdfs(fs: AbstractFileSystem) -> bool:
    return clients.speaks(fs, "hdfs", "webhdfs")


def _draft_beside(path: str) -> str:
    return posixpath.join(posixpath.dirname(path), f".{uuid.uuid4().hex}.draft")
