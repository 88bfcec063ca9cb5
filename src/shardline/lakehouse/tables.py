"""Telling that a source is a Delta Lake or Iceberg table, and opening it at one version."""

from shardline.errors import SettingError
from shardline.lakehouse import markers
from shardline.lakehouse.base import TableFormat
from shardline.lakehouse.delta import Delta
from shardline.lakehouse.iceberg import Iceberg
from shardline.lakehouse.locations import as_uri
from shardline.lakehouse.source import TableSource
from shardline.lakehouse.versions import VERSION_KEY
from shardline.spec.lakehouse import TableSettings
from shardline.spec.params import Params, fill
from shardline.spec.source import CATALOG_SCHEMES, SourceSettings
from shardline.tables.pushdown import Condition

FORMATS: dict[str, TableFormat] = {format.name: format for format in (Delta(), Iceberg())}
"""A table can have the metadata of several formats. Then the first of these reads it."""


def catalog_format(uri: str) -> str | None:
    """The format of the table, if the URI names one in a catalog."""
    if "://" not in uri:
        return None
    return CATALOG_SCHEMES.get(uri.partition("://")[0])


def table_format(uri: str, settings: SourceSettings) -> str | None:
    """The format of the table that the URI names, or None if it names none."""
    in_catalog = catalog_format(uri)
    if in_catalog:
        if settings.format not in (None, in_catalog):
            raise SettingError(("source", "format"), f"must be {in_catalog} for {uri}, or left out")
        return in_catalog
    if settings.format is not None:
        return settings.format if settings.format in FORMATS else None

    file_name = uri.rpartition("/")[2]
    for format in FORMATS.values():
        if format.is_metadata_file(file_name):
            return format.name
    if "*" in uri or not markers.can_look_around(uri):
        return None
    for format in FORMATS.values():
        if format.marker.is_in(uri):
            return format.name
    return None


def open_table(uri: str, format_name: str, settings: SourceSettings, params: Params) -> TableSource:
    format = FORMATS[format_name]
    format.extra.require(f"{uri} is {format.noun}, which")

    # A parameter that is left empty names the current version.
    template = settings.part(TableSettings).version or ""
    version = fill(template, params, VERSION_KEY).strip() or None
    snapshot = format.load(as_uri(uri).rstrip("/"), version)

    source = TableSource(uri, snapshot, settings, Condition.of(settings, params))
    # An old version outlives its files. For the current one, it is enough to see that the store gives them.
    source.check_files(1 if version is None else None)
    return source
