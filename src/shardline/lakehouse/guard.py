"""Refusing the data files of a table when they are reached as plain files, by a glob, a folder or their own name.

Beside its rows, a table's folder holds deleted rows, replaced files and those of writes that failed.
"""

import json
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress

from shardline.errors import SettingError
from shardline.lakehouse import markers
from shardline.lakehouse.markers import TableSignature
from shardline.lakehouse.messages import USE_A_QUERY_ENGINE
from shardline.lakehouse.tables import FORMATS
from shardline.source_files.file import SourceFile
from shardline.source_files.listing import above_partitions
from shardline.spec import urls
from shardline.store import clients, files

_KEY = ("source", "uri")
_OTHER_WAY = f"{USE_A_QUERY_ENGINE}, or export its rows"
_STREAMING_SINK = TableSignature("Spark streaming sink", "_spark_metadata", re.compile(r"\d+(\.compact)?"))
# A table can have the metadata of several formats. The first that is found counts.
_MARKERS = (
    *(format.marker for format in FORMATS.values()),
    TableSignature("Hudi table", ".hoodie", re.compile(r".+")),
    TableSignature("Paimon table", "schema", re.compile(r"schema-\d+")),
    _STREAMING_SINK,
)
# An export or a note that someone keeps in a table's folder is none of the table's files.
_TABLE_EXTENSIONS = ("parquet", "orc", "avro", "puffin", "")
# These keep their logs in a database. Hive pads its numbers to seven digits, which tells most of them from a date.
_WRITE_ID = r"(\d{7}|\d{8,}(?=.*/bucket_\d+))"
_BY_PATH = {
    "Hive ACID table": re.compile(rf"/(base|(delete_)?delta_{_WRITE_ID})_{_WRITE_ID}(_\d+)?(_v\d+)?/"),
    "DuckLake table": re.compile(r"/ducklake-[0-9a-f-]{36}[^/]*\.parquet$"),
}
_DATABRICKS_COMMIT = re.compile(r"_(committed|started)_(vacuum)?\d+")

Folders = dict[str, list[str]]
"""By a folder's URI, names that lie in it."""


def refuse_table_files(source_files: Sequence[SourceFile]) -> None:
    """Raise if any of the files belongs to a table.

    It costs a few small listings for each folder above the files, and one listing of those between them.
    """
    if not markers.can_look_around(source_files[0].uri):
        return
    by_folder = defaultdict(list)
    for file in source_files:
        _refuse_by_path(file)
        by_folder[_parent(file.uri)].append(file)

    top = _common_folder(list(by_folder))
    below = _listed_below(top, list(by_folder))
    may_be_data = any(file.extension in _TABLE_EXTENSIONS for file in source_files)
    kinds = _MARKERS if may_be_data else (_STREAMING_SINK,)
    for table, marker in [*_tables_among(below, kinds), *_tables_around(top, kinds)]:
        # Where the files lie in a linked folder, their URIs do not start with the table's.
        is_above = not table.startswith(f"{top}/")
        for file in source_files:
            is_data = marker is _STREAMING_SINK or file.extension in _TABLE_EXTENSIONS
            if is_data and (is_above or file.uri.startswith(f"{table}/")):
                raise _refusal(file, table, marker.kind, marker.format)

    for folder, folder_files in by_folder.items():
        names = below[folder] if below else _databricks_commits(folder)
        _refuse_uncommitted(folder, folder_files, names)


def refuse_archived_tables(source_files: Sequence[SourceFile]) -> None:
    """The same for the members of zip archives, which may hold a table's whole folder."""
    archives = {file.uri: file for file in source_files if file.member}
    for uri, file in archives.items():
        with files.open_to_read(uri) as stream, file.archive(stream) as archive:
            members: Folders = defaultdict(list)
            for member in archive.namelist():
                folder, _, name = f"{uri}/{member}".rpartition("/")
                members[folder].append(name)
        for table, marker in _tables_among(members, _MARKERS):
            if any(str(other).startswith(f"{table}/") for other in source_files):
                raise SettingError(_KEY, f"{table} is a zipped {marker.kind}; unpack it, and name its folder")


def _refusal(file: SourceFile, table: str, kind: str, format: str | None = None) -> SettingError:
    problem = f"{file} belongs to the {kind} {table}, whose files also hold rows that are not in it"
    if format:
        return SettingError(_KEY, f"{problem}; name {table} itself, with no other `format` than {format}")
    return SettingError(_KEY, f"{problem}; {_OTHER_WAY}")


def _tables_among(listed: Folders, kinds: Sequence[TableSignature]) -> Iterator[tuple[str, TableSignature]]:
    """The tables whose markers are in a listing."""
    for marker in kinds:
        for folder, names in listed.items():
            table, _, name = folder.rpartition("/")
            if name == marker.folder and any(map(marker.file_name.fullmatch, names)):
                yield table, marker


def _tables_around(top: str, kinds: Sequence[TableSignature]) -> list[tuple[str, TableSignature]]:
    """The tables that a folder is or lies in, the nearest first."""
    above = list(_upwards(top))
    if "://" not in top:
        above += [folder for folder in _upwards(os.path.realpath(top or "/")) if folder not in above]
    candidates = [(folder, marker) for folder in above for marker in kinds]

    def is_table(candidate: tuple[str, TableSignature]) -> bool:
        folder, marker = candidate
        return marker.is_in(folder)

    return list(compress(candidates, files.concurrently(is_table, candidates)))


def _listed_below(top: str, folders: Sequence[str]) -> Folders:
    """All names down to the markers beside the deepest file. Nothing is listed if the files share one folder."""
    below: Folders = defaultdict(list)
    if len(folders) == 1:
        return below
    fs, path = files.locate(top or "/")
    deepest_folder = max(folder.removeprefix(top).count("/") for folder in folders)
    depth = deepest_folder + 2  # A marker's folder, and the names in that.
    # An object store lists everything below a prefix at once, but down to a depth only folder by folder.
    with files.reaching(top):
        names = fs.find(path, maxdepth=None if clients.is_object_store(fs) else depth)
    for name in names:
        folder, _, file_name = name.removeprefix(path.rstrip("/")).rpartition("/")
        below[top + folder].append(file_name)
    return below


def _refuse_by_path(file: SourceFile) -> None:
    for kind, pattern in _BY_PATH.items():
        match = pattern.search(file.uri)
        if match:
            raise _refusal(file, above_partitions(file.uri[: match.start()]), kind)


def _databricks_commits(folder: str) -> list[str]:
    """Names in a folder, among which are its commit files. The folder may be far larger than the source."""
    fs, path = files.locate(folder or "/")
    if not clients.speaks(fs, *urls.S3, *urls.GCS):
        return markers.names_in(folder or "/")
    try:
        with files.reaching(folder):
            names = fs.find(path, prefix="_")
    except PermissionError:
        return []
    return [posixpath.basename(name) for name in names if posixpath.dirname(name) == path]


def _refuse_uncommitted(folder: str, source_files: Sequence[SourceFile], names: Sequence[str]) -> None:
    """Refuse the files that, by Databricks' lists of what each write added and removed, are not current."""
    commits = [name for name in names if _DATABRICKS_COMMIT.fullmatch(name)]
    if not commits:
        return
    added = set()
    removed = set()
    for name in commits:
        if not name.startswith("_committed"):
            continue
        try:
            commit = json.loads(files.read(files.join(folder, name)))
        except ValueError:  # The write was cut short, so it added nothing.
            continue
        added.update(commit.get("added", ()))
        removed.update(commit.get("removed", ()))
    for file in source_files:
        name = file.uri.rpartition("/")[2]
        if name in removed or name not in added:
            table = above_partitions(folder)
            problem = f"{file} is no committed file of the Databricks table {table}, by its `_committed_*` files"
            raise SettingError(_KEY, f"{problem}; run VACUUM on it, or {_OTHER_WAY}")


def _parent(uri: str) -> str:
    return uri.rpartition("/")[0]


def _common_folder(folders: Sequence[str]) -> str:
    shared = folders[0]
    while not all(f"{folder}/".startswith(f"{shared}/") for folder in folders):
        shared = _parent(shared)
    return shared


def _upwards(folder: str) -> Iterator[str]:
    """The folder and those above it, up to a bucket or a disk's root."""
    while folder and not folder.endswith(("/", ":")):
        yield folder
        folder = _parent(folder)
