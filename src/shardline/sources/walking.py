"""Which files a path, a folder or a pattern names on a store.

A folder that cannot be listed is an error. fsspec's own walk passes over it, and so over its rows.
"""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.utils import glob_translate

from shardline.store import clients, files

Info = dict[str, Any]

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
    local = files.local_path(uri) is not None

    def entry(name: str, info: Info, folders: tuple[str, ...]) -> Entry:
        full = name if local else clients.uri_of(name, uri, path)
        return Entry(full, fs.info(name) if info.get("islink") else info, folders)

    named = _look_up(fs, path, uri)
    if named and named["type"] != "directory" and not _stands_for_folder(fs, path, named):
        return [entry(path, named, ())]
    base = path.rstrip("/") + "/" if named else _fixed_start(path)
    pattern = "**" if named else path.removeprefix(base)
    listed = _list_by_prefix(fs, path, bool(named)) if fs.async_impl else dict(_walk(fs, base, pattern.split("/")))
    parents = {name.rpartition("/")[0] for name in listed}
    entries = []
    for name, info in sorted(listed.items()):
        below = name.removeprefix(base).lstrip("/")
        is_folder = info["type"] == "directory" or name.endswith("/") or (not info["size"] and name in parents)
        if name.startswith(base) and not is_folder and not is_hidden(below) and _matches(pattern, below):
            entries.append(entry(name, info, tuple(below.split("/")[:-1])))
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
    return None if is_hidden(below) else tuple(below.split("/")[:-1])


def is_hidden(path: str) -> bool:
    if path.endswith(_FOLDER_MARKER):
        return True
    return any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in path.split("/"))


def _look_up(fs: AbstractFileSystem, path: str, uri: str) -> Info | None:
    """What lies at the very path, or None if it can only be a pattern."""
    try:
        with files.reaching(uri):
            return fs.info(path)
    except (FileNotFoundError, NotADirectoryError):
        # In a web address, a question mark starts the query.
        if glob.has_magic(path.partition("?")[0] if clients.speaks(fs, *clients.WEB) else path):
            return None
        raise FileNotFoundError(path) from None
    except PermissionError:
        if "*" in path:  # Some stores refuse to say that there is no such file.
            return None
        raise


def _stands_for_folder(fs: AbstractFileSystem, path: str, info: Info) -> bool:
    """Some tools mark a folder in an object store with an empty object of its name."""
    return clients.is_object_store(fs) and not info["size"] and bool(_list_by_prefix(fs, path, True).keys() - {path})


def _fixed_start(pattern: str) -> str:
    """The folders of a pattern that come before its first wildcard, with the last slash."""
    start = re.split(r"[*?\[]", pattern)[0]
    return start[: start.rfind("/") + 1]


def _matches(pattern: str, path: str) -> bool:
    """Whether a pattern names a file, or a folder that the file is in."""
    expression = re.compile(glob_translate(pattern))
    parts = path.split("/")
    return any(expression.match("/".join(parts[:length])) for length in range(len(parts), 0, -1))


def _list_by_prefix(fs: AbstractFileSystem, path: str, is_folder: bool) -> dict[str, Info]:
    """An object store lists a whole tree at once."""
    if is_folder:
        return fs.find(path.rstrip("/") + "/", detail=True)
    matches = fs.glob(path, detail=True)
    for name in [name for name, info in matches.items() if info["type"] == "directory"]:
        matches |= fs.find(name, detail=True)
    return matches


def _walk(fs: AbstractFileSystem, folder: str, pattern: list[str]) -> Iterator[tuple[str, Info]]:
    """The files below a folder, in those of its visible folders that the parts of a pattern allow."""
    try:
        children = fs.ls(folder.rstrip("/") or folder, detail=True)
    except (FileNotFoundError, NotADirectoryError):
        return
    for info in children:
        name = info["name"].rstrip("/")
        last = name.rpartition("/")[2]
        if info["type"] != "directory":
            yield name, info
        elif name == folder.rstrip("/") or is_hidden(last):
            continue
        elif not pattern or "**" in pattern[0]:
            yield from _walk(fs, name, [])
        elif fnmatchcase(last, pattern[0]):
            yield from _walk(fs, name, pattern[1:])
