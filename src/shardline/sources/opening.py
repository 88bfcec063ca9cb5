"""From the `source` section to an opened source: a database, a table, or files of some format."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from shardline.databases.base import database_for, database_keys, embedded_url, is_database
from shardline.databases.reading.source import DatabaseSource
from shardline.detection import notices
from shardline.errors import NoRowsError, SettingError, unknown
from shardline.formats.base import FILE_FORMATS, FileFormat, by_priority
from shardline.lakehouse import guard, tables
from shardline.source_files.file import SourceFile
from shardline.source_files.listing import find_files, with_heads_and_members
from shardline.sources.hive import open_by_folders
from shardline.spec.lakehouse import TableSettings
from shardline.spec.params import Params, fill
from shardline.spec.source import TABLE_FORMATS, SourceSettings
from shardline.tables.pushdown import Condition
from shardline.tables.source import Source, WithNotices

_A_DATABASE = "a database"
_A_TABLE = "a Delta Lake or Iceberg table"
# A source that lacks one of these keys passes over it, since released pipeline files rely on that.
_TOLERATED_KEYS = {
    "columns",
    "delimiter",
    "encoding",
    "fingerprint",
    "header",
    "keep_empty_rows",
    "skip_lines",
    "units_row",
}


class InapplicableKeyError(SettingError):
    """A key of `source` that only other kinds of source have."""


def open_source(settings: SourceSettings, params: Params) -> Source[Any]:
    """List the source and look at its first rows. Its data is not read yet."""
    uri = fill(settings.uri, params, ("source", "uri"))
    if is_database(uri, settings) and not tables.catalog_format(uri):
        return _open_database(uri, settings, params)

    table_format = tables.table_format(uri, settings)
    if table_format:
        _refuse_other_keys(settings, TableSettings.model_fields, _A_TABLE, uri)
        return tables.open_table(uri, table_format, settings, params)

    files = find_files(uri)
    database_url = _embedded_database(files)
    if database_url:
        return _open_database(database_url, settings, params)

    guard.refuse_table_files(files)
    condition = Condition.of(settings, params)
    return open_by_folders(files, settings, condition, partial(_open_files, uri, condition))


def _embedded_database(files: Sequence[SourceFile]) -> str | None:
    """The URL of a database that was named by its path. Unless the first file is one, no other is opened."""
    if files[0].folders:
        return None
    first = with_heads_and_members(files[:1])
    if not first or not embedded_url(first):
        return None
    return embedded_url(with_heads_and_members(files))


def _open_database(url: str, settings: SourceSettings, params: Params) -> Source[Any]:
    if settings.select is not None:
        raise InapplicableKeyError(("source", "select"), f"does not apply to {_A_DATABASE}")
    _refuse_other_keys(settings, database_for(url).source_keys(), _A_DATABASE)
    return DatabaseSource(url, settings, params)


def _open_files(
    uri: str, condition: Condition | None, unopened: list[SourceFile], settings: SourceSettings
) -> Source[Any]:
    files = with_heads_and_members(unopened)
    with_content = [file for file in files if file.head]
    empty = [file for file in files if not file.head]
    if not with_content:
        others = ", like all the other files" if len(empty) > 1 else ""
        raise NoRowsError(f"{empty[0] if empty else uri} is empty{others}")
    guard.refuse_archived_tables(files)

    format = _choose_format(with_content, settings)
    _refuse_other_keys(settings, format.Settings.model_fields, f"{format.name} files", uri)
    _require_keys(settings, format)
    source = format.open(with_content, settings)
    if condition:
        source.narrow(condition)
    if not empty:
        return source
    return WithNotices(source, notices.of_files((file, "is empty") for file in empty))


def _refuse_other_keys(settings: SourceSettings, own_keys: Collection[str], kind: str, path: str | None = None) -> None:
    """Refuse a key that this `kind` of source lacks. A source at a `path` may not be of the kind that was meant."""
    for key in settings.part_keys:
        if key in own_keys or key in _TOLERATED_KEYS:
            continue
        if path and key in database_keys():
            problem = f"is for {_A_DATABASE}, and {path} is not one"
        elif path and key in TableSettings.model_fields:
            problem = f"is for {_A_TABLE}, and {path} is not one"
        else:
            problem = f"does not apply to {kind}"
        raise InapplicableKeyError(("source", key), problem)


def _require_keys(settings: SourceSettings, format: FileFormat) -> None:
    """Refuse settings that lack a key with no default. Only the files tell the format, so loading cannot see that."""
    for key, field in format.Settings.model_fields.items():
        if field.is_required() and key not in settings.part_keys:
            raise SettingError(("source", key), f"must be set to read {format.name} files")


def _choose_format(files: Sequence[SourceFile], settings: SourceSettings) -> FileFormat:
    """The format that the settings name, or else the one that recognises all the files."""
    if settings.format is not None:
        if settings.format not in FILE_FORMATS:
            problem = unknown("format", settings.format, [*FILE_FORMATS, *TABLE_FORMATS])
            raise SettingError(("source", "format"), problem)
        return FILE_FORMATS[settings.format]()

    formats = [format() for format in by_priority()]
    examples: dict[str, tuple[FileFormat, SourceFile]] = {}
    for file in files:
        format = next(format for format in formats if format.recognises(file))  # CSV takes any file.
        examples[format.reader_group or format.name] = (format, file)
    if len(examples) > 1:
        mixture = " and ".join(f"{format.name} ({file})" for format, file in examples.values())
        raise SettingError(("source", "uri"), f"mixes formats: {mixture}; use a glob that matches one")
    ((format, _),) = examples.values()
    return format
