"""The kinds of source. A new file format is one module and one row here."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from shardline.errors import InputError, SettingError, unknown
from shardline.sources.base import Source
from shardline.sources.databases.drivers import embedded_url, is_database
from shardline.sources.databases.source import DatabaseSource
from shardline.sources.listing import SourceFile, list_files
from shardline.spec.params import Params, fill
from shardline.spec.source import DATABASE_KEYS, SourceSettings


@dataclass(frozen=True)
class Format:
    name: str
    reader: str
    """`module:class` of a `FileSource`, imported when a file needs it."""
    magic: tuple[bytes, ...]


# The first whose magic bytes match is taken.
FORMATS = (
    Format("parquet", "shardline.sources.parquet:ParquetSource", (b"PAR1",)),
    Format("csv", "shardline.sources.text.source:TextSource", (b"",)),
)


def open_source(settings: SourceSettings, params: Params) -> Source[Any]:
    """List the source and look at its first rows. Its data is not read yet."""
    uri = fill(settings.uri, params, ("source", "uri"))
    if is_database(uri, settings):
        return DatabaseSource(uri, settings, params)
    files = list_files(uri)
    if not files:
        raise InputError(f"{uri} is empty")
    if url := embedded_url(files):
        return DatabaseSource(url, settings, params)
    for key, value in settings.model_dump(include=set(DATABASE_KEYS) - {"fingerprint"}, exclude_defaults=True).items():
        if value:
            raise SettingError(("source", key), f"is for a database, and {uri} is not one")
    module, name = _format(files, settings).reader.split(":")
    source: Source[Any] = getattr(import_module(module), name)(files, settings)
    return source


def _format(files: list[SourceFile], settings: SourceSettings) -> Format:
    if settings.format is not None:
        named = {format.name: format for format in FORMATS}
        if settings.format not in named:
            raise SettingError(("source", "format"), unknown("format", settings.format, named))
        return named[settings.format]
    found = {
        next(format for format in FORMATS if file.magic.startswith(format.magic)): file
        for file in [file for file in files if file.magic] or files
    }
    if len(found) > 1:
        examples = " and ".join(f"{format.name} ({file})" for format, file in found.items())
        raise SettingError(("source", "uri"), f"mixes formats: {examples}; use a glob that matches one")
    return next(iter(found))
