"""Which files a path, a folder or a pattern names on a store.

A folder that cannot be listed is an error. fsspec's own walk passes over it, and so over its rows.
"""

import functools
import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.utils import glob_translate

from shardline.spec import urls
from shardline.store import clients, files

Info = dict[str, Any]
"""What fsspec tells of a file or a folder."""

# Hadoop's S3 clients, as on EMR, put an empty object of this ending beside each folder.
_FOLDER_MARKER = "_$folder$"


@dataclass(frozen=True)
class Entry:
    uri: str
    info: Info
    folders: tuple[str, ...]
    """Those between the folder that the source names and the file."""


def find(uri: str) -> list[Entry]:
    """The visible files in name order. Raises FileNotFoundError if a URI that is no pattern names nothing."""
    fs, path = files.locate(uri)
    fs.invalidate_cache()
    is_local = files.local_path(uri) is not None

    def entry(name: str, info: Info, folders: tuple[str, ...]) -> Entry:
        file_uri = name if is_local else clients.uri_of(name, uri, path)
        return Entry(file_uri, fs.info(name) if info.get("islink") else info, folders)

    at_path = _look_up(fs, path, uri)
    if at_path and not _is_folder(fs, path, at_path):
        return [entry(path, at_path, ())]

    if at_path:
        base = path.rstrip("/") + "/"
        pattern = "**"
    else:
        base = _fixed_start(path)
        pattern = path.removeprefix(base)
    if not fs.async_impl:
        listed = dict(_walk(fs, base, pattern.split("/")))
    elif at_path:
        listed = _find_in_folder(fs, path.rstrip("/"))
    else:
        listed = _find_by_pattern(fs, path)

    entries = []
    for name, info in sorted(_without_folders(listed).items()):
        below = name.removeprefix(base).lstrip("/")
        if name.startswith(base) and not is_hidden(below) and _matches(pattern, below):
            entries.append(entry(name, info, _folders_in(below)))
    return entries


def folders_below(pattern: str, name: str) -> tuple[str, ...] | None:
    """The folders between what a path or a pattern names and a file, or None if it does not name that file."""
    if name == pattern:
        return ()
    if not pattern or name.startswith(f"{pattern}/"):
        below = name.removeprefix(pattern).lstrip("/")
    elif _matches(pattern, name):
        below = name.removeprefix(_fixed_start(pattern))
    else:
        return None
    return None if is_hidden(below) else _folders_in(below)


def is_hidden(path: str) -> bool:
    """Whether a part of the path starts with a dot, or with an underscore and is no key=value folder."""
    if path.endswith(_FOLDER_MARKER):
        return True
    return any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in path.split("/"))


def _folders_in(path: str) -> tuple[str, ...]:
    return tuple(path.split("/")[:-1])


def _without_folders(listed: dict[str, Info]) -> dict[str, Info]:
    """The listing without folders, and without the empty objects that stand for them."""
    parents = {name.rpartition("/")[0] for name in listed}
    ancestors = parents | {str(ancestor) for parent in parents for ancestor in PurePosixPath(parent).parents}
    only_files = {}
    for name, info in listed.items():
        is_folder = info["type"] == "directory" or name.endswith("/") or (not info["size"] and name in ancestors)
        if not is_folder:
            only_files[name] = info
    return only_files


def _look_up(fs: AbstractFileSystem, path: str, uri: str) -> Info | None:
    """What lies at the very path, or None if it can only be a pattern."""
    if clients.is_object_store(fs) and "/" not in path.rstrip("/") and not glob.has_magic(path):
        return {"type": "directory"}  # A key that may list a bucket is often not allowed to describe it.
    try:
        with files.reaching(uri):
            return fs.info(path)
    except (FileNotFoundError, NotADirectoryError):
        # In a web address, a question mark starts the query.
        without_query = path.partition("?")[0] if clients.speaks(fs, *urls.WEB) else path
        if glob.has_magic(without_query):
            return None
        raise FileNotFoundError(path) from None
    except PermissionError:
        if "*" in path:  # Some stores refuse to say that there is no such file.
            return None
        raise


def _is_folder(fs: AbstractFileSystem, path: str, info: Info) -> bool:
    """Whether it is a folder, or the empty object of the same name with which some tools mark one."""
    if info["type"] == "directory":
        return True
    return clients.is_object_store(fs) and not info["size"] and bool(_find_in_folder(fs, path))


def _fixed_start(pattern: str) -> str:
    """The folders of a pattern that come before its first wildcard, with the last slash."""
    start = re.split(r"[*?\[]", pattern)[0]
    return start[: start.rfind("/") + 1]


def _matches(pattern: str, path: str) -> bool:
    """Whether a pattern names a file, or a folder that the file is in."""
    expression = _compiled(pattern)
    parts = path.split("/")
    return any(expression.match("/".join(parts[:length])) for length in range(len(parts), 0, -1))


@functools.lru_cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(glob_translate(pattern))


def _find_by_pattern(fs: AbstractFileSystem, pattern: str) -> dict[str, Info]:
    """What a pattern matches, and all below that. It suits an object store, which lists a whole tree at once."""
    start = _fixed_start(pattern).rstrip("/")
    if clients.speaks(fs, *urls.AZURE) and fs.isfile(start):  # adlfs's glob fails below a blob of a folder's name.
        return _find_in_folder(fs, start)
    matches = fs.glob(pattern, detail=True)
    for name, info in list(matches.items()):
        if _is_folder(fs, name, info):
            matches |= _find_in_folder(fs, name.rstrip("/"))
    return matches


def _find_in_folder(fs: AbstractFileSystem, folder: str) -> dict[str, Info]:
    listed = fs.find(f"{folder}/", detail=True)
    if not isinstance(listed, dict):  # adlfs stops at a blob of the folder's name.
        parent, _, name = folder.rpartition("/")
        listed = fs.find(parent, prefix=name, detail=True)
    return {name: info for name, info in listed.items() if name.startswith(f"{folder}/")}


def _walk(fs: AbstractFileSystem, folder: str, pattern: list[str]) -> Iterator[tuple[str, Info]]:
    """The files below a folder, in those of its visible folders that the parts of a pattern allow."""
    try:
        children = fs.ls(folder.rstrip("/") or folder, detail=True)
    except (FileNotFoundError, NotADirectoryError):
        return
    for info in children:
        name = info["name"].rstrip("/")
        child = name.rpartition("/")[2]
        if info["type"] != "directory":
            yield name, info
        elif name == folder.rstrip("/") or is_hidden(child):
            continue
        elif not pattern or "**" in pattern[0]:
            yield from _walk(fs, name, [])
        elif fnmatchcase(child, pattern[0]):
            yield from _walk(fs, name, pattern[1:])
