"""What one version of a table holds, in terms that fit both formats."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.lakehouse.columns import Column
from shardline.tables.source import TableVersion


class Deletes(Protocol):
    """Rows of one data file that are no longer in the table. Its fields are plain data, and tell it from any other."""

    @property
    def count(self) -> int | None:
        """How many they are, if that is known without reading them."""

    def positions(self) -> NDArray[np.int64]:
        """Their row numbers in the data file, from 0, sorted and distinct."""


@dataclass(frozen=True)
class DataFile:
    uri: str
    size: int
    added: int
    """Tells the commit that added it from others, should a name be used twice."""
    rows: int | None
    """With the deleted ones."""
    partition_values: Mapping[str, pa.Scalar]
    """The columns that have one value in all its rows, which the file need not hold."""
    deletes: Deletes | None

    @property
    def live_rows(self) -> int | None:
        """How many of its rows are still in the table, if that is known without reading it."""
        deleted = self.deletes.count if self.deletes else 0
        if self.rows is None or deleted is None:
            return None
        return self.rows - deleted

    @property
    def identity(self) -> Any:
        """Plain data that changes whenever its rows do."""
        values = {name: str(value) for name, value in self.partition_values.items()}
        deletes = vars(self.deletes) if self.deletes else None
        return [self.uri, self.size, self.added, values, deletes]


@dataclass(frozen=True)
class Statistics:
    """Of one column, with an item for each data file. An item is null where the table does not tell."""

    low: pa.Array
    high: pa.Array


@dataclass(frozen=True)
class Snapshot:
    table_id: str
    """A table that is dropped and made again gets another."""
    version: TableVersion
    columns: Sequence[Column]
    files: Sequence[DataFile]
    """The oldest first, so that an append leaves the earlier rows in their places."""
    statistics: Callable[[Column], Statistics | None]
    notices: Sequence[str] = ()
