"""How the folder of a table is recognised, for each format whose folders hold more than the table's rows."""

import re
from dataclasses import dataclass

from shardline.errors import InputError
from shardline.store import files


@dataclass(frozen=True)
class Marker:
    kind: str
    """As messages name such a table."""
    folder: str
    """What lies directly in the table's folder."""
    holds: re.Pattern[str]
    """A name within that, which tells it from a folder that is only called the same."""
    format: str | None = None
    """The `source.format` that reads the table, if any does."""

    def is_in(self, table: str) -> bool:
        return any(self.holds.fullmatch(name) for name in names_in(files.join(table, self.folder)))


DELTA = Marker("Delta Lake table", "_delta_log", re.compile(r"\d+\..*(json|parquet)"), "delta")
ICEBERG = Marker("Iceberg table", "metadata", re.compile(r"v?\d+([-.].*)?\.metadata\.json"), "iceberg")
STREAMING_SINK = Marker("Spark streaming sink", "_spark_metadata", re.compile(r"\d+(\.compact)?"))
# A table can have the metadata of several formats. The first that is found counts.
MARKERS = (
    DELTA,
    ICEBERG,
    Marker("Hudi table", ".hoodie", re.compile(r".+")),
    Marker("Paimon table", "schema", re.compile(r"schema-\d+")),
    STREAMING_SINK,
)


def can_look_around(uri: str) -> bool:
    """A web server lists no folders, and what is in an archive has no neighbours."""
    return not uri.startswith(("http://", "https://")) and "::" not in uri


def names_in(folder: str) -> list[str]:
    """What lies directly in a folder. One that may not be listed, as is usual above a source, counts as empty."""
    try:
        return files.children(folder)
    except (PermissionError, InputError):  # What is wrong with the URI itself is reported when its files are listed.
        return []
