"""Folders named `key=value`, as Hive and Spark write them. Each key is a column, whatever the files' format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.detection import guessing
from shardline.errors import InputError, SettingError
from shardline.formats.file_source import FilePart, selected
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.tables import cells
from shardline.tables.pushdown import Condition
from shardline.tables.source import Batch, Evidence, ReadLog, Source
from shardline.wording import counted

_NULL = "__HIVE_DEFAULT_PARTITION__"
_Opener = Callable[[list[SourceFile], SourceSettings], Source[Any]]


def open_by_folders(
    files: list[SourceFile], settings: SourceSettings, condition: Condition | None, opener: _Opener
) -> Source[Any]:
    """The files of folders that `where` rules out are never opened."""
    keys = list(_values(files[0]))
    for file in files:
        if list(_values(file)) != keys:
            raise InputError(f"{file} is not in the same kind of key=value folders as {files[0]}")
    condition = condition.among(keys) if condition else None
    while keys:
        texts = pa.table({key: pa.array([_values(file)[key] for file in files], pa.string()) for key in keys})
        columns = [_column(texts.select([key]), settings) for key in keys]
        known = pa.table({column.name: _typed(texts[column.name], column) for column in columns})
        possible = condition.may_hold_for(known) if condition else [True] * len(files)
        kept = [file for file, needed in zip(files, possible, strict=True) if needed] or files[:1]
        inner = opener(kept, _without(settings, keys))
        if condition:
            # `where` may mean a column of the files whose name differs from a key only in case, or the reverse.
            certain = condition.among([*keys, *inner.schema.names])
            if certain is not condition:
                condition = certain
                continue
            inner.narrow(condition)
        # Where the files hold a key's column themselves, theirs counts.
        if not (doubled := set(keys) & set(inner.schema.names)):
            given = [column for column in columns if selected(settings, [column.name])]
            return _Keyed(inner, given, len(files) - len(kept))
        keys = [key for key in keys if key not in doubled]
    return opener(files, settings)


def _values(file: SourceFile) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in file.folders if "=" in folder[1:])
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs}


def _column(texts: pa.Table, settings: SourceSettings) -> cells.Column:
    (column,) = guessing.guess_columns(guessing.Sample.of(texts, settings), settings, ",")
    typed = cells.convert(arrays.whole(texts[0]), column)
    if typed.bad is not None and column.basis == "declared":
        value = texts[0][int(typed.bad.argmax())]
        raise SettingError(("source", "types", column.name), f"a folder's {column.complaint(value)[0]}")
    fits = typed.bad is None and not typed.wider and not typed.order and column.kind != "empty"
    return replace(column, literal=True, kind=column.kind if fits else "string")


def _typed(texts: arrays.Column, column: cells.Column) -> pa.Array:
    return arrays.decoded(cells.convert(arrays.whole(texts), column).values)


def _without(settings: SourceSettings, keys: Sequence[str]) -> SourceSettings:
    types = {name: kind for name, kind in settings.types.items() if name not in keys}
    literal, select = (
        tuple(name for name in names or () if name not in keys) for names in (settings.literal, settings.select)
    )
    if settings.select and not select:
        raise SettingError(("source", "select"), "must list a column of the files, beside those of the folders")
    return settings.model_copy(update={"types": types, "literal": literal, "select": select or None})


@dataclass
class _Keyed(Source[FilePart]):
    inner: Source[Any]
    keys: Sequence[cells.Column]
    passed_over: int

    def __post_init__(self) -> None:
        self.schema = pa.schema([*self.inner.schema, *(pa.field(key.name, key.type) for key in self.keys)])
        self.unit, self.unseen, self.notices = self.inner.unit, self.inner.unseen, list(self.inner.notices)
        if count := self.passed_over:
            self.notices.append(f"`where` ruled out {counted(count, 'file')} by folder name, unread")

    def fingerprint(self) -> Any:
        return self.inner.fingerprint()

    def partitions(self) -> Sequence[FilePart]:
        return self.inner.partitions()

    def read(self, partition: FilePart, log: ReadLog) -> Iterator[Batch]:
        texts = _values(partition.file)
        values = {key.name: _typed(pa.array([texts[key.name]], pa.string()), key) for key in self.keys}
        for batch in self.inner.read(partition, log):
            table, everywhere = batch.table, np.zeros(len(batch.table), np.int32)
            for name, value in values.items():
                table = table.append_column(name, value.take(everywhere))
            yield Batch(table, batch.positions)

    def revised(self, evidence: Sequence[Evidence | None]) -> "_Keyed | None":
        inner = self.inner.revised(evidence)
        return _Keyed(inner, self.keys, self.passed_over) if inner else None

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        return self.inner.findings(evidence)

    def detected(self) -> dict[str, Any]:
        return self.inner.detected()
