"""How the folder of a table is recognised, for each format whose folders hold more than the table's rows."""

import re
from dataclasses import dataclass

from shardline.errors import InputError
from shardline.store import files


@dataclass(frozen=True)
class TableSignature:
    kind: str
    """As messages name such a table."""
    folder: str
    """What lies directly in the table's folder."""
    file_name: re.Pattern[str]
    """A name within that, which tells it from a folder that is only called the same."""
    format: str | None = None
    """The `source.format` that reads the table, if any does."""

    def is_in(self, table: str) -> bool:
        """Whether the folder at that URI is such a table."""
        return any(self.file_name.fullmatch(name) for name in names_in(files.join(table, self.folder)))


def can_look_around(uri: str) -> bool:
    """Whether the folders around a URI can be listed. Those of a web server or within an archive cannot."""
    return not uri.startswith(("http://", "https://")) and "::" not in uri


def names_in(folder: str) -> list[str]:
    """What lies directly in a folder. One that may not be listed, as is usual above a source, counts as empty."""
    try:
        return files.children(folder)
    except (PermissionError, InputError):  # What is wrong with the URI itself is reported when its files are listed.
        return []
