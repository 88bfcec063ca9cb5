"""Folders named `key=value`, as Hive and Spark write them. Each key is a column, whatever the files' format.

pyarrow.dataset reads `k=007` as the number 7, and dates, floats, booleans and 3000000000 as text.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.detection.column_types import detect_whole_column
from shardline.errors import InputError, SettingError
from shardline.formats.file_source import FilePart
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.tables import cells
from shardline.tables.column_names import selected
from shardline.tables.pushdown import Condition
from shardline.tables.source import Batch, Joined, ReadLog, Source, WrappingSource
from shardline.wording import counted

_NULL = "__HIVE_DEFAULT_PARTITION__"
_Opener = Callable[[list[SourceFile], SourceSettings], Source[Any]]


def open_by_folders(
    files: list[SourceFile], settings: SourceSettings, condition: Condition | None, open_files: _Opener
) -> Source[Any]:
    """The files as a source with a column for each key. Those in folders that `where` rules out are never opened."""
    keys = _shared_keys(files)
    if condition:
        condition = condition.among(keys)
    # The files' own columns are known only once some are open, and may show that the choice must be made again.
    while keys:
        texts = {key: pa.array([_folder_values(file)[key] for file in files], pa.string()) for key in keys}
        columns = [_key_column(key, texts[key], settings) for key in keys]
        kept = files
        if condition:
            values = pa.table({column.name: _typed(texts[column.name], column) for column in columns})
            kept = _may_match(files, values, condition)
        inner = open_files(kept, _without_keys(settings, keys))

        if condition:
            # `where` may mean a column of the files whose name differs from a key only in case, or the reverse.
            unambiguous = condition.among([*keys, *inner.schema.names])
            if unambiguous is not condition:
                condition = unambiguous
                continue
            inner.narrow(condition)
        # Where the files hold a key's column themselves, theirs counts.
        only_in_folders = [key for key in keys if key not in inner.schema.names]
        if only_in_folders == keys:
            wanted = selected(settings, keys)
            added = [column for column in columns if column.name in wanted]
            return _WithFolderColumns(inner, added, unopened_files=len(files) - len(kept))
        keys = only_in_folders
    return open_files(files, settings)


def _shared_keys(files: Sequence[SourceFile]) -> list[str]:
    keys = list(_folder_values(files[0]))
    for file in files:
        if list(_folder_values(file)) != keys:
            raise InputError(f"{file} is not in the same kind of key=value folders as {files[0]}")
    return keys


def _folder_values(file: SourceFile) -> dict[str, str | None]:
    values = {}
    for folder in file.folders:
        has_key = "=" in folder[1:]
        if has_key:
            _check_encoding(folder)
            key, _, value = folder.partition("=")
            values[unquote(key)] = None if value == _NULL else unquote(value)
    return values


def _check_encoding(folder: str) -> None:
    try:
        folder.encode()
    except UnicodeEncodeError:
        raise InputError(f"the name of the folder {os.fsencode(folder)!r} is not valid UTF-8; rename it") from None
    try:
        unquote(folder, errors="strict")
    except UnicodeDecodeError:
        raise InputError(f"the %-escapes in the name of the folder {folder!r} are not valid UTF-8; rename it") from None


def _may_match(files: list[SourceFile], values: pa.Table, condition: Condition) -> list[SourceFile]:
    """The files that may have a row which passes. If none may, the first is kept, to tell the columns."""
    possible = condition.may_hold_for(values)
    return [file for file, is_possible in zip(files, possible, strict=True) if is_possible] or files[:1]


def _key_column(key: str, texts: pa.Array, settings: SourceSettings) -> cells.Column:
    """The key's column, with its declared type, or else the one that all its values fit."""
    column = detect_whole_column(pa.table({key: texts}), settings)
    is_bad = cells.convert(texts, column).bad
    if is_bad is not None:
        reason, _ = column.complaint(texts[int(is_bad.argmax())])
        raise SettingError(("source", "types", key), f"a folder's {reason}")
    return replace(column, literal=True)


def _typed(texts: pa.Array, column: cells.Column) -> pa.Array:
    return arrays.decoded(cells.convert(texts, column).values)


def _without_keys(settings: SourceSettings, keys: Sequence[str]) -> SourceSettings:
    """The settings for the files alone."""
    types = {name: kind for name, kind in settings.types.items() if name not in keys}
    literal = tuple(name for name in settings.literal if name not in keys)
    select = None
    if settings.select:
        select = tuple(name for name in settings.select if name not in keys)
        if not select:
            raise SettingError(("source", "select"), "must list a column of the files, beside those of the folders")
    return settings.model_copy(update={"types": types, "literal": literal, "select": select})


@dataclass(frozen=True, kw_only=True)
class _AcrossFolders(FilePart):
    """Files that are read as one, though their folders may give them different values."""

    joined: Joined


class _WithFolderColumns(WrappingSource[FilePart]):
    def __init__(self, inner: Source[FilePart], columns: Sequence[cells.Column], unopened_files: int) -> None:
        super().__init__(inner)
        self._columns = columns
        self._unopened_files = unopened_files
        self.schema = pa.schema([*inner.schema, *(pa.field(column.name, column.type) for column in columns)])
        if unopened_files:
            notice = f"`where` ruled out {counted(unopened_files, 'file')} by folder name, unread"
            self.notices = [*inner.notices, notice]

    def around(self, inner: Source[FilePart]) -> Source[FilePart]:
        return _WithFolderColumns(inner, self._columns, self._unopened_files)

    def joined(self, partitions: Sequence[FilePart], limit: int) -> Iterator[Joined]:
        for joined in self.inner.joined(partitions, limit):
            first = joined.members[0]
            across = _AcrossFolders(origin=first.origin, identity=None, file=first.file, joined=joined)
            yield replace(joined, partition=across)

    def read(self, partition: FilePart, log: ReadLog) -> Iterator[Batch]:
        joined = partition.joined if isinstance(partition, _AcrossFolders) else Joined.alone(partition)
        folders = [_folder_values(member.file) for member in joined.members]
        values = {}
        for column in self._columns:
            values[column.name] = _typed(pa.array([texts[column.name] for texts in folders], pa.string()), column)
        for batch in self.inner.read(joined.partition, log):
            table = batch.table
            members = joined.members_at(batch.positions()) if len(folders) > 1 else np.zeros(len(table), np.int64)
            for name, by_member in values.items():
                table = table.append_column(name, by_member.take(members))
            yield Batch(table, batch.positions)
