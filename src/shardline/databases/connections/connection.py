"""What every driver implements: a connection that describes and streams results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from shardline.databases.connections.failures import Failure
from shardline.databases.sql.columns import Column
from shardline.databases.sql.dialect import Dialect
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.selection import Selection
from shardline.databases.sql.statements import Snapshot, Statement
from shardline.errors import ShardlineError
from shardline.lazy import pa
from shardline.spec.source import SourceSettings

BATCH_BYTES = 16 * 2**20


@dataclass(frozen=True)
class RawBatch:
    """Some rows as a driver delivers them. Any column may come as text, and is then parsed."""

    arrays: Sequence[pa.Array]
    lost: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """How many values the driver changed, by column and loss."""

    @property
    def num_rows(self) -> int:
        return len(self.arrays[0])


class Connection(ABC):
    """One connection, which is used by one thread at a time.

    Its methods let the driver's errors pass. The `Session` around it asks `diagnose` what they mean, and takes the
    secrets out of them.
    """

    dialect: Dialect
    """Set by the class, or else by `open`."""

    def __init__(self, url: str, settings: SourceSettings) -> None:
        self.url = url
        """Without its secrets, so that messages may show it."""
        self.settings = settings

    @abstractmethod
    def open(self, url: str, password: str | None) -> None:
        """Connect. This `url` has any secret properties that were typed into it, but never the password."""

    @abstractmethod
    def describe(self, relation: Statement) -> list[Column]:
        """The columns of a table or a subquery."""

    @abstractmethod
    def stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[RawBatch]:
        """The result, in bounded memory. With no `columns`, values may come as any type that shows them in full."""

    @abstractmethod
    def diagnose(self, error: Exception) -> Failure | None:
        """What an error of the driver means, or None for any other error. It may come from `open`."""

    @abstractmethod
    def close(self) -> None: ...

    def run(self, sql: str) -> None:
        """Run a statement that has no result."""
        list(self.stream(Statement(sql), None))

    def texts(self, statement: Statement) -> list[list[str]]:
        """The rows of a small result, as text."""
        rows = []
        for batch in self.stream(statement, None):
            for row in zip(*batch.arrays, strict=True):
                rows.append([str(cell) for cell in row])
        return rows

    def one_row(self, statement: Statement) -> list[str]:
        """The result of an aggregate, as text."""
        rows = self.texts(statement)
        if len(rows) != 1:
            raise ShardlineError(f"{self.url} sent {len(rows)} rows of a result that has one; run again")
        return rows[0]

    def rows(self, selection: Selection, within: Range | None) -> Iterator[RawBatch]:
        """The rows of a range, as `selection.delivered`."""
        return self.stream(selection.rows(within), selection.delivered)

    def size_of_last_result(self) -> int:
        """How many rows the server holds for the last call of `rows`. Needed if the dialect `stores_results`."""
        raise NotImplementedError

    def freeze(self, selection: Selection, ranges: Sequence[Range]) -> Snapshot | None:
        """Let other sessions see these ranges, or with none all rows, as they are now. None if the database cannot."""
        if self.dialect.export_snapshot is None:
            return None
        [name] = self.one_row(Statement(self.dialect.export_snapshot))
        return Snapshot(name=name)
