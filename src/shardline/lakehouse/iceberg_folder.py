"""An Iceberg table's metadata from its folder, with no catalog to say which metadata file is the current one."""

import re
from collections import Counter

from pydantic import ValidationError
from pyiceberg import exceptions
from pyiceberg.serializers import FromInputFile
from pyiceberg.table.metadata import TableMetadata

from shardline.errors import InputError, SettingError
from shardline.lakehouse.iceberg_io import StoreIO
from shardline.lakehouse.markers import ICEBERG
from shardline.lakehouse.snapshot import one_line
from shardline.store import files

_KEY = ("source", "uri")
_BY_CATALOG = "name it by its catalog, as iceberg://CATALOG/NAMESPACE.TABLE"


def table_metadata(uri: str) -> tuple[TableMetadata, list[str]]:
    """The metadata, and notices. `uri` is the table's folder or one metadata file."""
    if uri.endswith(".metadata.json"):
        return _read(uri), []
    folder = files.join(uri, ICEBERG.folder)
    numbers = {}
    for name in sorted(files.children(folder)):
        match = re.match(r"v?(\d+)[-.]", name)
        if match and ICEBERG.holds.fullmatch(name):
            numbers[name] = int(match[1])
    if not numbers:
        raise SettingError(_KEY, f"there is no Iceberg table at {uri}: it has no numbered metadata file; {_BY_CATALOG}")

    newest = max(numbers, key=numbers.__getitem__)
    metadata = _read(files.join(folder, newest))
    for name in _rivals(numbers, newest):
        is_later = _read(files.join(folder, name)).last_updated_ms > metadata.last_updated_ms
        if is_later or numbers[name] == numbers[newest]:
            problem = f"either {newest} or {name} may be the current metadata of {uri}"
            raise SettingError(_KEY, f"{problem}; {_BY_CATALOG}, or name one of those files")
    # In a table that has no catalog, a commit is the making of the file `vN`.
    if newest.startswith("v"):
        return metadata, []
    return metadata, [f"read the newest metadata in {uri}, which may be of a commit that failed; {_BY_CATALOG}"]


def _rivals(numbers: dict[str, int], newest: str) -> list[str]:
    """The files that would show a failed commit, or a table that was dropped and made again in the same folder."""
    uses = Counter(numbers.values())
    lowest = min(uses)
    return [name for name, number in numbers.items() if name != newest and (uses[number] > 1 or number == lowest)]


def _read(uri: str) -> TableMetadata:
    try:
        return FromInputFile.table_metadata(StoreIO().new_input(uri))
    except FileNotFoundError:
        raise SettingError(
            _KEY, f"there is no metadata file {uri}; name the table's folder, or {_BY_CATALOG}"
        ) from None
    except (exceptions.ValidationError, ValidationError, UnicodeDecodeError) as error:
        remedy = "read the table through a query engine, with a database URL as the source"
        raise InputError(f"pyiceberg cannot read {uri}: {one_line(error)[:300]}; {remedy}") from None
