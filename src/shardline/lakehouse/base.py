"""What a table format is."""

from abc import ABC, abstractmethod
from typing import ClassVar

from shardline.installation import Extra
from shardline.lakehouse.markers import TableSignature
from shardline.lakehouse.snapshot import Snapshot


class TableFormat(ABC):
    name: ClassVar[str]
    """What `source.format` calls it."""
    noun: ClassVar[str]
    """What messages call one of its tables, with the article."""
    extra: ClassVar[Extra]
    """What installs its libraries."""
    marker: ClassVar[TableSignature]

    def is_metadata_file(self, name: str) -> bool:
        """Whether a file of this name may be given in place of a table's folder."""
        return False

    @abstractmethod
    def load(self, uri: str, version: str | None) -> Snapshot:
        """The version that `source.version` names, or with None the current one."""
