"""From the `source` section to an opened source: a database, a table, or files of some format."""

from collections.abc import Collection
from functools import partial
from typing import Any

from shardline.databases.drivers import embedded_url, is_database
from shardline.databases.source import DatabaseSource
from shardline.errors import NoRowsError, SettingError, unknown
from shardline.formats.base import FILE_FORMATS, FileFormat
from shardline.lakehouse import guard, tables
from shardline.source_files.listing import SourceFile, find_files, looked_into
from shardline.sources.hive import open_by_folders
from shardline.spec.params import Params, fill
from shardline.spec.source import DATABASE_KEYS, TABLE_FORMATS, SourceSettings
from shardline.tables.pushdown import Condition
from shardline.tables.source import Source

# A format that lacks one of these keys passes over it. Any other key that it lacks is a mistake.
_TOLERATED_KEYS = {"columns", "delimiter", "encoding", "header", "keep_empty_rows", "skip_lines", "units_row"}


class NotForThisFormat(SettingError):
    """A setting that only other formats have."""


def open_source(settings: SourceSettings, params: Params) -> Source[Any]:
    """List the source and look at its first rows. Its data is not read yet."""
    uri = fill(settings.uri, params, ("source", "uri"))
    if is_database(uri, settings) and not tables.catalog_format(uri):
        return _open_database(uri, settings, params)
    table_format = tables.table_format(uri, settings)
    if table_format:
        _refuse_database_keys(uri, settings)
        _refuse_keys(settings, ["version"], "a Delta Lake or Iceberg table")
        return tables.open_table(uri, table_format, settings, params)
    files = find_files(uri)
    if not files[0].folders and (first := looked_into(files[:1])) and embedded_url(first):
        return _open_database(str(embedded_url(looked_into(files))), settings, params)
    _refuse_database_keys(uri, settings)
    guard.refuse_table_files(files)
    _refuse_version(uri, settings)
    condition = Condition.of(settings, params)
    return open_by_folders(files, settings, condition, partial(_open_files, uri, condition))


def _open_database(url: str, settings: SourceSettings, params: Params) -> Source[Any]:
    if settings.select is not None:
        raise NotForThisFormat(("source", "select"), "does not apply to a database")
    _refuse_keys(settings, DATABASE_KEYS, "a database")
    return DatabaseSource(url, settings, params)


def _refuse_database_keys(uri: str, settings: SourceSettings) -> None:
    for key, value in settings.model_dump(include=set(DATABASE_KEYS) - {"fingerprint"}, exclude_defaults=True).items():
        if value:
            raise SettingError(("source", key), f"is for a database, and {uri} is not one")


def _refuse_version(uri: str, settings: SourceSettings) -> None:
    if settings.version is not None:
        raise SettingError(("source", "version"), f"is for a Delta Lake or Iceberg table, and {uri} is not one")


def _open_files(
    uri: str, condition: Condition | None, found: list[SourceFile], settings: SourceSettings
) -> Source[Any]:
    if not (files := looked_into(found)):
        raise NoRowsError(f"{uri} is empty")
    if not (filled := [file for file in files if file.head]):
        raise NoRowsError(f"{files[0]} is empty" + (", like all the other files" if files[1:] else ""))
    guard.refuse_archived_tables(files)
    format = _format(filled, settings)
    _refuse_keys(settings, format.Settings.model_fields, f"{format.name} files")
    source = format.open(filled, settings)
    if empty := [file for file in files if not file.head]:
        source.notices = [f"{empty[0]}{f' (and {len(empty) - 1} more)' if empty[1:] else ''} is empty", *source.notices]
    if condition:
        source.narrow(condition)
    return source


def _refuse_keys(settings: SourceSettings, own_keys: Collection[str], what: str) -> None:
    """Refuse the keys of other kinds of source."""
    for key in settings.part_keys:
        is_foreign = key not in own_keys and key not in _TOLERATED_KEYS and key not in DATABASE_KEYS
        if is_foreign and getattr(settings, key) is not None:
            raise NotForThisFormat(("source", key), f"does not apply to {what}")


def _format(files: list[SourceFile], settings: SourceSettings) -> FileFormat:
    if settings.format is not None:
        if settings.format not in FILE_FORMATS:
            problem = unknown("format", settings.format, [*FILE_FORMATS, *TABLE_FORMATS])
            raise SettingError(("source", "format"), problem)
        return FILE_FORMATS[settings.format]()
    formats = sorted((format() for format in FILE_FORMATS.values()), key=lambda format: -format.priority)
    found = {}
    for file in files:
        format = next(format for format in formats if format.recognises(file))
        found[format.reads_with or format.name] = format, file
    if len(found) > 1:
        examples = " and ".join(f"{format.name} ({file})" for format, file in found.values())
        raise SettingError(("source", "uri"), f"mixes formats: {examples}; use a glob that matches one")
    return next(iter(found.values()))[0]
