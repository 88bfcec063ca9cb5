"""The kinds of source. A new file format is one module and one row here."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any

from shardline.errors import NoRowsError, SettingError, unknown
from shardline.sources.base import Source
from shardline.sources.databases.drivers import embedded_url, is_database
from shardline.sources.databases.source import DatabaseSource
from shardline.sources.hive import open_by_folders
from shardline.sources.lakehouse import guard, tables
from shardline.sources.listing import SourceFile, find_files, looked_into
from shardline.sources.pushdown import Condition
from shardline.sources.text.encoding import first_text
from shardline.sources.tfrecord.framing import is_tfrecord
from shardline.spec.params import Params, fill
from shardline.spec.source import DATABASE_KEYS, TABLE_FORMATS, SourceSettings

_Test = Callable[[SourceFile], object]
_HDF5 = rb"(.{512})?\x89HDF\r\n\x1a\n"
# A text file's first cell may start with a bracket too, as in "[1] name" or "<DATE>".
_JSON = r'(\[\s*)*\{\s*("|\}|$)|\[\s*[\[\]]|\[\s*"[^"\n]*"\s*[,\]]|\[.*,.*\]\s*(\n|$)'
_XML = r"<(\?xml|!--|!(?i:doctype)|[\w:.-]+(\s[^>]*)?>\s*<[\w!](?s:.*)(</|/>))"


class NotForThisFormat(SettingError):
    """A setting that only other formats have."""


@dataclass(frozen=True)
class Format:
    name: str
    reader: str
    """`module:name` in this package of what makes a source of files and settings, imported when a file needs it."""
    fits: _Test
    keys: tuple[str, ...] = ()
    """The settings that it has, and that most formats do not."""


def _starts(pattern: bytes) -> _Test:
    return lambda file: re.match(pattern, file.head, re.DOTALL)


def _reads(pattern: str, *extensions: str) -> _Test:
    """The name counts too, so that a broken file is refused as what it was meant to be."""
    return lambda file: re.match(pattern, first_text(file)) or file.extension in extensions


_ARRAY_KEYS = ("variables", "sample_dimension")
# The first that fits is taken.
FORMATS = (
    Format("tfrecord", "tfrecord.source:TFRecordSource", lambda file: is_tfrecord(file.head)),
    Format("parquet", "petastorm:open_parquet", _starts(rb"PAR[1E].*[\0\x02-\x08\x15]|PAR1$")),
    Format("orc", "orc:OrcSource", _starts(rb"ORC.*[\0\x02-\x08]")),
    Format("avro", "avro:AvroSource", _starts(rb"Obj\x01")),
    Format("arrow", "feather:FeatherSource", _starts(rb"ARROW1\0\0|\xff{4}")),
    Format("netcdf", "ndarrays.source:ArraySource", _starts(rb"CDF[\x01\x02\x05]"), _ARRAY_KEYS),
    Format("hdf5", "ndarrays.source:ArraySource", _starts(_HDF5), _ARRAY_KEYS),
    Format("npy", "ndarrays.source:ArraySource", _starts(rb"\x93NUMPY")),
    Format("npz", "ndarrays.source:ArraySource", lambda file: file.container == "npz", ("variables",)),
    Format(
        "workbook",
        "workbooks.source:WorkbookSource",
        lambda file: file.container == "workbook",
        ("sheet", "skip_footer"),
    ),
    Format("json", "documents.json_source:JsonSource", _reads(_JSON, "json", "jsonl", "ndjson"), ("records",)),
    Format("xml", "documents.xml_source:XmlSource", _reads(_XML, "xml"), ("records",)),
    Format("csv", "text.source:TextSource", lambda file: True, ("skip_footer",)),
)
_OWN_KEYS = sorted({key for format in FORMATS for key in format.keys})


def open_source(settings: SourceSettings, params: Params) -> Source[Any]:
    """List the source and look at its first rows. Its data is not read yet."""
    uri = fill(settings.uri, params, ("source", "uri"))
    if is_database(uri, settings) and not tables.catalog_format(uri):
        return _open_database(uri, settings, params)
    table_format = tables.table_format(uri, settings)
    if table_format:
        _refuse_database_keys(uri, settings)
        _refuse_keys(settings, _OWN_KEYS, "a Delta Lake or Iceberg table")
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
    _refuse_keys(settings, ["select", "version", *_OWN_KEYS], "a database")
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
    _refuse_keys(settings, [key for key in _OWN_KEYS if key not in format.keys], f"{format.name} files")
    source: Source[Any] = resolve_name(f"{__package__}.{format.reader}")(filled, settings)
    if empty := [file for file in files if not file.head]:
        source.notices = [f"{empty[0]}{f' (and {len(empty) - 1} more)' if empty[1:] else ''} is empty", *source.notices]
    if condition:
        source.narrow(condition)
    return source


def _refuse_keys(settings: SourceSettings, keys: list[str], what: str) -> None:
    for key in keys:
        if getattr(settings, key) is not None:
            raise NotForThisFormat(("source", key), f"does not apply to {what}")


def _format(files: list[SourceFile], settings: SourceSettings) -> Format:
    if settings.format is not None:
        named = {format.name: format for format in FORMATS}
        if settings.format not in named:
            raise SettingError(("source", "format"), unknown("format", settings.format, [*named, *TABLE_FORMATS]))
        return named[settings.format]
    found = {}
    for file in files:
        format = next(format for format in FORMATS if format.fits(file))
        found[format.reader] = format, file
    if len(found) > 1:
        examples = " and ".join(f"{format.name} ({file})" for format, file in found.values())
        raise SettingError(("source", "uri"), f"mixes formats: {examples}; use a glob that matches one")
    return next(iter(found.values()))[0]
