"""What one version of a table holds, in terms that fit both formats."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.errors import SettingError
from shardline.lakehouse.columns import Column
from shardline.spec.params import parse_time
from shardline.tables.source import TableVersion

VERSION_KEY = ("source", "version")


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
        deleted = self.deletes.count if self.deletes else 0
        if self.rows is None or deleted is None:
            return None
        return self.rows - deleted

    @property
    def identity(self) -> Any:
        values = {name: str(value) for name, value in self.partition_values.items()}
        return [self.uri, self.size, self.added, values, self.deletes and vars(self.deletes)]


@dataclass(frozen=True)
class Statistics:
    """Of one column, with an item for each data file. An item is null where the table does not tell."""

    low: pa.Array
    high: pa.Array
    null_count: pa.Array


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


def as_number(version: str) -> int | None:
    return int(version) if re.fullmatch(r"-?[0-9]+", version) else None


def as_time(version: str) -> datetime | None:
    try:
        return parse_time(version, VERSION_KEY)
    except SettingError:
        return None


def from_milliseconds(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def iso(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def as_uri(location: str) -> str:
    """A location in a table's metadata as fsspec takes it. Hadoop writes local ones as `file:/path`."""
    without_file = re.sub(r"^file:(//)?", "", location)
    return re.sub(r"^s3[an]://", "s3://", without_file)


def one_line(error: BaseException) -> str:
    """A library's complaint, which may come with colours and line breaks."""
    plain = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    return " ".join(plain.split()) or type(error).__name__
