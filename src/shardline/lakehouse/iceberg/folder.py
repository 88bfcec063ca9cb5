"""An Iceberg table's metadata from its folder, with no catalog to say which metadata file is the current one."""

import re
from collections import Counter

from pydantic import ValidationError
from pyiceberg import exceptions
from pyiceberg.serializers import FromInputFile
from pyiceberg.table.metadata import TableMetadata

from shardline.errors import InputError, SettingError
from shardline.lakehouse.iceberg.marker import MARKER
from shardline.lakehouse.iceberg.store_io import StoreIO
from shardline.lakehouse.messages import LONGEST_CAUSE, one_line
from shardline.store import files

_KEY = ("source", "uri")
_BY_CATALOG = "name it by its catalog, as iceberg://CATALOG/NAMESPACE.TABLE"


def table_metadata(uri: str) -> tuple[TableMetadata, list[str]]:
    """The metadata, and notices. `uri` is the table's folder or one metadata file."""
    if uri.endswith(".metadata.json"):
        return _read(uri), []
    folder = files.join(uri, MARKER.folder)
    numbers = {}
    for name in sorted(files.children(folder)):
        match = re.match(r"v?(\d+)[-.]", name)
        if match and MARKER.file_name.fullmatch(name):
            numbers[name] = int(match[1])
    if not numbers:
        raise SettingError(_KEY, f"there is no Iceberg table at {uri}: it has no numbered metadata file; {_BY_CATALOG}")

    newest = max(numbers, key=lambda name: numbers[name])
    metadata = _read(files.join(folder, newest))
    for name in _other_candidates(numbers, newest):
        is_later = _read(files.join(folder, name)).last_updated_ms > metadata.last_updated_ms
        if is_later or numbers[name] == numbers[newest]:
            problem = f"either {newest} or {name} may be the current metadata of {uri}"
            raise SettingError(_KEY, f"{problem}; {_BY_CATALOG}, or name one of those files")
    # In a table that has no catalog, a commit is the making of the file `vN`.
    if newest.startswith("v"):
        return metadata, []
    return metadata, [f"read the newest metadata in {uri}, which may be of a commit that failed; {_BY_CATALOG}"]


def _other_candidates(numbers: dict[str, int], newest: str) -> list[str]:
    """The files that would show a failed commit, or a table that was dropped and made again in the same folder."""
    files_by_number = Counter(numbers.values())
    lowest = min(files_by_number)
    candidates = []
    for name, number in numbers.items():
        is_suspect = files_by_number[number] > 1 or number == lowest
        if is_suspect and name != newest:
            candidates.append(name)
    return candidates


def _read(uri: str) -> TableMetadata:
    try:
        return FromInputFile.table_metadata(StoreIO().new_input(uri))
    except FileNotFoundError:
        problem = f"there is no metadata file {uri}"
        raise SettingError(_KEY, f"{problem}; name the table's folder, or {_BY_CATALOG}") from None
    except (exceptions.ValidationError, ValidationError, UnicodeDecodeError) as error:
        remedy = "read the table through a query engine, with a database URL as the source"
        raise InputError(f"pyiceberg cannot read {uri}: {one_line(error)[:LONGEST_CAUSE]}; {remedy}") from None
