"""A source has two duties: list its partitions, and read one as Arrow batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

if TYPE_CHECKING:
    from shardline.tables.pushdown import Condition

Evidence = dict[str, Any]
Positions = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True)
class Partition:
    """A part of a source that one task reads. Sources add the fields that they need."""

    origin: str
    """The file or table, as messages name it."""
    identity: Any
    """Plain data that changes whenever the partition's rows might. None if that cannot be told."""
    first: int | None = 1
    """The number of its first line or row, or None if it goes on from the partition before."""
    times: tuple[str, int, int] | None = None
    """A date or timestamp column, and the microseconds from and before which all its values lie."""
    inside_window: bool = False
    """Every row is known to meet each term of `where` that has a parameter."""

    def time_range(self, column: str) -> tuple[int, int] | None:
        """The microseconds from and before which all the column's values lie, if they are known."""
        if self.times and self.times[0] == column:
            return self.times[1:]
        return None


@dataclass(frozen=True)
class TableVersion:
    """The version of a Delta Lake or Iceberg table that is read."""

    format: str
    version: str
    """What `source.version` takes to read it again. It is text, since JSON's readers round a snapshot's id."""
    committed: str | None
    """An ISO time, if the table still tells it."""

    def __str__(self) -> str:
        return f"{'snapshot' if self.format == 'iceberg' else 'version'} {self.version}"


@dataclass(frozen=True)
class Batch:
    """Rows of the source's schema. Text columns may be dictionary-encoded."""

    table: pa.Table
    positions: Callable[[], Positions]
    """Each row's line or row number from 0 within the partition. Asked for only when a row is rejected."""

    @classmethod
    def counted(cls, table: pa.Table, start: int) -> "Batch":
        return cls(table, lambda: np.arange(start, start + len(table)))

    def filter(self, keep: NDArray[np.bool_]) -> "Batch":
        return self if keep.all() else Batch(self.table.filter(keep), lambda: self.positions()[keep])


@dataclass(frozen=True)
class Rejection:
    position: int
    reason: str
    content: str
    """The row as the source holds it, or as JSON."""
    remedy: str = ""
    fatal: bool = False
    """The rows after it cannot be trusted either, so no limit allows it."""


class ReadStopped(Exception):
    """A partition has more bad rows than the whole source may have."""


@dataclass
class ReadLog:
    """What a read found besides its rows."""

    limit: int
    rejections: list[Rejection] = field(default_factory=list)
    blank: int = 0
    """Lines with nothing in them, which are not rows."""
    empty: int = 0
    """Rows that were left out because none of their cells holds anything."""
    skipped: int = 0
    """Rows around a table that were left out, such as titles, units and totals. The source's notices show them."""
    extent: int = 0
    """The lines that were read, for numbering those of the next partition."""
    ruled_out: int = 0
    """Rows that were not read, because none of them can meet `where`."""
    evidence: Evidence = field(default_factory=dict)
    """Plain data for `Source.revised` and `Source.findings`."""

    def reject(self, rejection: Rejection) -> None:
        self.rejections.append(rejection)
        if rejection.fatal or len(self.rejections) > self.limit:
            raise ReadStopped


P = TypeVar("P", bound=Partition)


class Source(ABC, Generic[P]):
    """An opened source. It is pickled to reach the workers, so it holds no open file or connection."""

    unit = "row"
    """What positions count."""
    schema: pa.Schema
    """The columns as far as they are known. Reading may show that they are wider: see `revised`."""
    unseen: Sequence[str] = ()
    """Columns that are text only because no value of theirs has been seen."""
    notices: Sequence[str] = ()
    version: TableVersion | None = None
    ruled_out: int = 0
    """Rows that are in no partition, because none of them can meet `where`. They count as filtered."""

    @abstractmethod
    def fingerprint(self) -> Any:
        """Plain data that changes whenever the source's data does."""

    @abstractmethod
    def partitions(self) -> Sequence[P]:
        """The partitions in source order. They never depend on the number of workers."""

    @abstractmethod
    def read(self, partition: P, log: ReadLog) -> Iterator[Batch]:
        """The partition's rows in source order, in bounded memory."""

    def narrow(self, condition: "Condition") -> None:
        """Learn what `where` asks, to leave rows unread that cannot meet it."""

    def revised(self, evidence: Sequence[Evidence | None]) -> "Source[P] | None":
        """The source to read instead, if evidence disproves a guess. Unread partitions have None."""
        return None

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        """Notices about what reading all partitions showed."""
        return []

    def prepare(self, unread: Sequence[P]) -> None:
        """Learn which partitions no earlier run has read, just before they are."""

    def release(self) -> None:
        """Let go of what was held since the partitions were listed, such as a database's snapshot."""

    def detected(self) -> dict[str, Any]:
        """What was guessed, as the `source` settings that would pin it."""
        return {}
