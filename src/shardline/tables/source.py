"""What a source is: it lists its partitions, and reads one as Arrow batches.

A `Source` does no guessing. One whose settings came from detection is a `DetectedSource`, and one that changes the
rows of another is a `WrappingSource`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.spec.params import Param

if TYPE_CHECKING:
    from shardline.tables.pushdown import Condition

Observations = dict[str, Any]
"""What reading one partition showed besides its rows, as plain data. It is stored with the partition's result."""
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
        """A batch whose rows are numbered one after another from `start`."""
        return cls(table, lambda: np.arange(start, start + len(table)))

    def filter(self, keep: NDArray[np.bool_]) -> "Batch":
        if keep.all():
            return self
        return Batch(self.table.filter(keep), lambda: self.positions()[keep])


@dataclass(frozen=True)
class Rejection:
    """A bad row."""

    position: int
    reason: str
    content: str
    """The row as the source holds it, or as JSON."""
    remedy: str = ""
    fatal: bool = False
    """The rows after it cannot be trusted either, so no limit allows it."""
    column: str | None = None
    """The column whose value does not fit its type, if that is what is wrong."""


class ReadStopped(Exception):
    """A partition has more bad rows than the whole source may have."""


@dataclass
class ReadLog:
    """What the read of one partition leaves besides its rows."""

    limit: int
    """How many rows may be rejected before the read stops."""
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
    ruled_out_by: dict[str, Param] = field(default_factory=dict)
    """The parameters of `where` under other values of which some of those rows would be read."""
    observations: Observations = field(default_factory=dict)

    def reject(self, rejection: Rejection) -> None:
        self.rejections.append(rejection)
        if rejection.fatal or len(self.rejections) > self.limit:
            raise ReadStopped


@dataclass(frozen=True)
class Joined:
    """Neighbouring partitions that are read as one. Its positions run on from each member into the next."""

    partition: Any
    """What `Source.read` takes in their place."""
    members: Sequence[Any]
    logs: Sequence[ReadLog]
    """What joining has shown of each member. Its `extent` is the number of positions that are the member's."""

    @classmethod
    def alone(cls, partition: Partition) -> "Joined":
        return cls(partition, [partition], [])

    @cached_property
    def _starts(self) -> Positions:
        return np.cumsum([0, *(log.extent for log in self.logs[:-1])])

    def members_at(self, positions: Positions) -> Positions:
        """For each position, the index of the member that it lies in."""
        return np.searchsorted(self._starts, positions, side="right") - 1

    def share_out(self, log: ReadLog) -> Sequence[ReadLog]:
        """The members' logs, given that of the read. Each gets its own rejected rows, and the first gets all else."""
        if not self.logs:
            return [log]
        positions = np.array([rejection.position for rejection in log.rejections], np.int64)
        for rejection, member in zip(log.rejections, self.members_at(positions), strict=True):
            position = rejection.position - int(self._starts[member])
            self.logs[member].rejections.append(replace(rejection, position=position))
        first = self.logs[0]
        first.blank += log.blank
        first.empty += log.empty
        first.skipped += log.skipped
        first.observations |= log.observations
        return self.logs


P = TypeVar("P", bound=Partition)


class Source(ABC, Generic[P]):
    """An opened source. It is pickled to reach the workers, so it holds no open file or connection."""

    schema: pa.Schema
    unit = "row"
    """What positions count."""
    has_text_cells = False
    """Whether it is a table of untyped cells, like a CSV file or a sheet, in which text such as NA means missing."""
    unseen: Sequence[str] = ()
    """Columns that are text only because no value of theirs has been seen."""
    notices: Sequence[str] = ()
    """What to tell the user, as far as it is known before reading."""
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

    def joined(self, partitions: Sequence[P], limit: int) -> Iterator[Joined]:
        """Some small partitions in order, with those joined that can be read as one. `limit` is that of a `ReadLog`."""
        return map(Joined.alone, partitions)

    def narrow(self, condition: "Condition") -> None:
        """Learn what `where` asks, to leave rows unread that cannot meet it.

        A read that leaves out some rows of its partition must say so in `ReadLog.ruled_out` and `ruled_out_by`, or a
        later window would take the rest for all.
        """

    def prepare(self, unread: Sequence[P]) -> None:
        """Learn which partitions no earlier run has read, just before they are."""

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        """What to tell the user once every partition has been read. It may raise an InputError instead."""
        return []

    def release(self) -> None:
        """Let go of what was held since the partitions were listed, such as a database's snapshot."""


class DetectedSource(Source[P]):
    """A source that is read under settings which were detected, and which its later rows may disprove.

    It is read optimistically: every partition once, and again only if `revised` gives another source. Whatever was
    detected must be part of each partition's identity, so that no result outlives the settings that made it.
    """

    def detected(self) -> dict[str, Any]:
        """What was detected, as the keys of `source` that would pin it."""
        return {}

    def revised(self, observations: Sequence[Observations | None]) -> Source[P] | None:
        """The source to read instead, or None if the observations disprove nothing.

        There is an entry for each partition, and that of an unread one is None.
        """
        return None


def detected_settings(source: Source[Any]) -> dict[str, Any]:
    """`DetectedSource.detected`, for any source."""
    return source.detected() if isinstance(source, DetectedSource) else {}


def revised_source(source: Source[P], observations: Sequence[Observations | None]) -> Source[P] | None:
    """`DetectedSource.revised`, for any source."""
    return source.revised(observations) if isinstance(source, DetectedSource) else None


def had_text_cells(recorded: bool | None, detected: Mapping[str, Any]) -> bool:
    """`Source.has_text_cells`, as a manifest or a model has `recorded` it.

    The first release did not record it. There, exactly the tables of text cells have a `detected` header.
    """
    return "header" in detected if recorded is None else recorded


class WrappingSource(DetectedSource[P]):
    """A source that stands for another. A subclass overrides what it changes, and the rest is that of `inner`."""

    def __init__(self, inner: Source[P]) -> None:
        self.inner = inner
        self.schema = inner.schema
        self.unit = inner.unit
        self.has_text_cells = inner.has_text_cells
        self.unseen = inner.unseen
        self.notices = inner.notices
        self.version = inner.version
        self.ruled_out = inner.ruled_out

    @abstractmethod
    def around(self, inner: Source[P]) -> Source[P]:
        """The same wrapper around a revision of the inner source."""

    def fingerprint(self) -> Any:
        return self.inner.fingerprint()

    def partitions(self) -> Sequence[P]:
        partitions = self.inner.partitions()
        self.ruled_out = self.inner.ruled_out  # Listing them is what rules rows out.
        return partitions

    def read(self, partition: P, log: ReadLog) -> Iterator[Batch]:
        return self.inner.read(partition, log)

    def joined(self, partitions: Sequence[P], limit: int) -> Iterator[Joined]:
        return self.inner.joined(partitions, limit)

    def narrow(self, condition: "Condition") -> None:
        self.inner.narrow(condition)

    def prepare(self, unread: Sequence[P]) -> None:
        self.inner.prepare(unread)

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        return self.inner.notices_after_reading(observations)

    def release(self) -> None:
        self.inner.release()

    def detected(self) -> dict[str, Any]:
        return detected_settings(self.inner)

    def revised(self, observations: Sequence[Observations | None]) -> Source[P] | None:
        inner = revised_source(self.inner, observations)
        return None if inner is None else self.around(inner)


class WithNotices(WrappingSource[P]):
    """A source with some notices before its own, which its revisions keep."""

    def __init__(self, inner: Source[P], notices: Sequence[str]) -> None:
        super().__init__(inner)
        self._added = notices
        self.notices = [*notices, *inner.notices]

    def around(self, inner: Source[P]) -> Source[P]:
        return WithNotices(inner, self._added)
