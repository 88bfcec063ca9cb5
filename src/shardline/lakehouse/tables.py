"""Telling that a source is a Delta Lake or Iceberg table, and opening it at one version."""

from importlib import import_module

from shardline.errors import SettingError, import_extra
from shardline.lakehouse import markers
from shardline.lakehouse.snapshot import VERSION_KEY, as_uri
from shardline.lakehouse.source import TableSource
from shardline.spec.params import Params, fill
from shardline.spec.source import CATALOG_SCHEMES, TABLE_FORMATS, SourceSettings
from shardline.tables.pushdown import Condition

# By format, which is also the name of its extra and of its module here.
_LIBRARIES = {"delta": ("deltalake", "pyroaring"), "iceberg": ("pyiceberg",)}
_CALLED = {"delta": "a Delta Lake table", "iceberg": "an Iceberg table"}


def catalog_format(uri: str) -> str | None:
    return CATALOG_SCHEMES.get(uri.partition("://")[0]) if "://" in uri else None


def table_format(uri: str, settings: SourceSettings) -> str | None:
    """The format of the table that the URI names, or None if it names none."""
    in_catalog = catalog_format(uri)
    if in_catalog and settings.format not in (None, in_catalog):
        raise SettingError(("source", "format"), f"must be {in_catalog} for {uri}, or left out")
    if in_catalog:
        return in_catalog
    if settings.format is not None:
        return settings.format if settings.format in TABLE_FORMATS else None
    if markers.ICEBERG.holds.fullmatch(uri.rpartition("/")[2]):
        return "iceberg"
    if "*" in uri or not markers.can_look_around(uri):
        return None
    return next((marker.format for marker in (markers.DELTA, markers.ICEBERG) if marker.is_in(uri)), None)


def open_table(uri: str, format: str, settings: SourceSettings, params: Params) -> TableSource:
    for library in _LIBRARIES[format]:
        import_extra(library, f"{uri} is {_CALLED[format]}, which", format)
    # A parameter that is left empty names the current version.
    version = fill(settings.version or "", params, VERSION_KEY).strip() or None
    snapshot = import_module(f"{__package__}.{format}").load(as_uri(uri).rstrip("/"), version)
    source = TableSource(uri, snapshot, settings, Condition.of(settings, params))
    # An old version outlives its files. For the current one, it is enough to see that the store gives them.
    source.check_files(1 if version is None else None)
    return source
