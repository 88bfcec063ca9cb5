"""The two routes by which a part of ours comes by its results for one join, and the choice between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa

from shardline.compute.beam import Beam
from shardline.compute.dataset import Chunk, Dataset
from shardline.joins import cells
from shardline.joins.join import Join
from shardline.joins.matching import Matcher
from shardline.joins.shuffling import shuffle
from shardline.joins.time_ranges import RowGroup, TheirGroups

_MOST_REREADING = 2
"""The parts read their rows for themselves if that reads at most this many times the rows that a shuffle would move."""
_ROWS_PER_OPENING = 10_000
"""Reading a row group takes at least as long as this many rows do."""


class Route(Protocol):
    """How one part gets its results for one join."""

    @property
    def join(self) -> Join: ...

    @property
    def first_row(self) -> int: ...

    def results(self, part: pa.Table) -> pa.Table:
        """As `Matcher.match` gives them, with the part's rows numbered from `first_row`."""


@dataclass(frozen=True)
class _Direct:
    """The part's worker reads all that it can see of their table."""

    join: Join
    chunks: Sequence[Chunk]
    first_row: int = 0

    def results(self, part: pa.Table) -> pa.Table:
        columns = self.join.their_columns
        tables = [chunk.read(columns) for chunk in self.chunks] or [columns.empty_table()]
        their_rows = pa.concat_tables(self.join.prepare_theirs(table) for table in tables)
        return Matcher(self.join, their_rows).match(self.join.prepare_ours(part))


class Router:
    """Knows what each of our parts can see of one join's table. It takes a part by its index."""

    def __init__(self, join: Join, table: Dataset, parts: Sequence[Chunk]) -> None:
        self._join = join
        self._table = table
        self._parts = parts
        self._their_groups = TheirGroups(join, table)
        self._seen = self._their_groups.seen_by(parts)

    def identity(self, part: int) -> Any:
        """Names by their content the rows that a part can see."""
        return [self._table.identity_of(chunk) for chunk in self._their_groups.chunks_of(self._seen[part])]

    def routes(self, pending: Sequence[int], dataset: Dataset, beam: Beam) -> Sequence[Route]:
        """For each of the parts that are to be joined. If that takes a shuffle, it is run."""
        parts = [self._parts[index] for index in pending]
        seen = [self._seen[index] for index in pending]
        needed = {group for groups in seen for group in groups}
        if self._is_cheaper_direct(parts, seen, needed):
            return [_Direct(self._join, self._their_groups.chunks_of(groups)) for groups in seen]
        their_chunks = self._their_groups.chunks_of(group for group in self._their_groups.groups if group in needed)
        return shuffle(self._join, dataset.columns(self._join.settings.our_columns), parts, their_chunks, beam)

    def _is_cheaper_direct(self, parts: Sequence[Chunk], seen: Sequence[list[RowGroup]], needed: set[RowGroup]) -> bool:
        most_rows = cells.most_rows(self._join)
        if any(sum(group.rows for group in groups) > most_rows for groups in seen):
            return False
        direct_cost = sum(_cost_of_reading(groups) for groups in seen)
        shuffle_cost = _cost_of_reading(parts) + _cost_of_reading(needed)
        return direct_cost <= max(most_rows, _MOST_REREADING * shuffle_cost)


def _cost_of_reading(pieces: Iterable[Chunk | RowGroup]) -> int:
    """In rows."""
    return sum(max(piece.rows, _ROWS_PER_OPENING) for piece in pieces)
