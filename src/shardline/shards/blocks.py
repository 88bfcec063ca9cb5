"""Putting a worker's batches together from shards, in the background and several steps at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from shardline.features.schema import Schema
from shardline.shards.order import Integers, Selection, places_in_runs
from shardline.shards.rows import Rows
from shardline.store.artifact import File
from shardline.tasks import groups

_SHARDS_AHEAD = 4
_BLOCKS_AHEAD = 2


@dataclass(frozen=True)
class Block:
    """One worker's batches for several steps, joined. Work per block is much cheaper than work per batch."""

    step: int
    """The first of its steps."""
    rows: Rows
    bounds: Integers
    """Where each batch starts in `rows`, and the last one ends."""

    @property
    def steps(self) -> int:
        return len(self.bounds) - 1


@dataclass(frozen=True)
class _Shard:
    rows: Rows
    order: Integers
    """The order in which to take the rows, or else the groups."""
    group_bounds: Integers | None
    """If it holds whole groups: where each starts, and the last one ends."""


@dataclass(frozen=True)
class _Move:
    """Rows or groups that go from a shard into a block, by their places in each."""

    shard: _Shard
    sources: Integers
    targets: Integers


def _unit_count(file: File, schema: Schema) -> int:
    """How many a shard holds of what batches are made of: whole groups if the label has groups, and else rows."""
    if schema.group_counts is None:
        return file.rows or 0
    return schema.group_counts[file.path]


class BlockStream:
    """The blocks of one epoch, to be gone through once. Each shard is read once, a little before it is needed."""

    def __init__(
        self,
        files: Sequence[File],
        read: Callable[[File], Rows],
        schema: Schema,
        selections: Mapping[int, Selection],
        seeds: Sequence[int] | None,
    ) -> None:
        """`selections` has the rows of each block, by its first step. With `seeds`, each shard is shuffled."""
        self._files = files
        self._read = read
        self._schema = schema
        self._selections = selections
        self._seeds = seeds

        self._shard_ends = np.cumsum([_unit_count(file, schema) for file in files])
        self._needed = {step: selection.shards(self._shard_ends) for step, selection in selections.items()}
        self._last_use = {index: step for step, indices in self._needed.items() for index in indices}
        # A shard moves from each of these three to the next.
        self._unread = deque(self._last_use)  # In order of first use.
        self._being_read: dict[int, Future[_Shard]] = {}
        self._held: dict[int, _Shard] = {}

    def __iter__(self) -> Iterator[Block]:
        readers = ThreadPoolExecutor(_SHARDS_AHEAD)
        assembler = ThreadPoolExecutor(1)
        try:
            coming: deque[Future[Block]] = deque()
            for step in self._selections:
                coming.append(assembler.submit(self._assemble, step, readers))
                if len(coming) > _BLOCKS_AHEAD:
                    yield coming.popleft().result()
            while coming:
                yield coming.popleft().result()
        finally:
            assembler.shutdown(wait=False, cancel_futures=True)
            readers.shutdown(wait=False, cancel_futures=True)

    def _assemble(self, step: int, readers: ThreadPoolExecutor) -> Block:
        needed = self._needed[step]
        for index in needed:
            if index not in self._held:
                self._read_ahead(readers)
                self._held[index] = self._being_read.pop(index).result()
        selection = self._selections[step]
        places = selection.places()
        moves = self._moves(places, needed)
        bounds = selection.bounds
        if self._schema.group_counts is not None:
            moves, group_bounds = _of_groups_rows(moves, len(places))
            bounds = group_bounds[bounds]
        rows = self._gather(moves, bounds[-1])
        for index in needed:
            if self._last_use[index] == step:
                del self._held[index]
        return Block(step, rows, bounds)

    def _read_ahead(self, readers: ThreadPoolExecutor) -> None:
        while self._unread and len(self._being_read) <= _SHARDS_AHEAD:
            index = self._unread.popleft()
            self._being_read[index] = readers.submit(self._read_shard, self._files[index])

    def _read_shard(self, file: File) -> _Shard:
        rows = self._read(file)
        group_bounds = None
        if self._schema.group and self._schema.group_counts is not None:
            group_bounds = groups.bounds(rows[self._schema.group])
        units = _unit_count(file, self._schema)
        if self._seeds is None:
            return _Shard(rows, np.arange(units), group_bounds)
        random = np.random.default_rng([*self._seeds, *file.path.encode()])
        return _Shard(rows, random.permutation(units), group_bounds)

    def _moves(self, places: Integers, shard_indices: Sequence[int]) -> list[_Move]:
        """One for each shard. Where shards hold whole groups, they count groups."""
        shard_of_place = np.searchsorted(self._shard_ends, places, "right")
        moves = []
        for index in shard_indices:
            shard = self._held[index]
            shard_start = self._shard_ends[index] - len(shard.order)
            targets = np.flatnonzero(shard_of_place == index)
            moves.append(_Move(shard, shard.order[places[targets] - shard_start], targets))
        return moves

    def _gather(self, moves: Sequence[_Move], rows: int) -> Rows:
        """Each shard's rows go straight to their places, so that no second array of the block's size is needed."""
        gathered = {field.name: np.empty((rows, *field.shape), field.dtype) for field in self._schema.fields}
        for move in moves:
            for name, values in gathered.items():
                values[move.targets] = move.shard.rows[name].take(move.sources, axis=0).astype(values.dtype, copy=False)
        return gathered


def _of_groups_rows(moves: Sequence[_Move], group_count: int) -> tuple[list[_Move], Integers]:
    """Moves of groups as the moves of their rows. Also where each group starts in the block, and the last one ends."""
    source_starts = np.empty(group_count, np.int64)
    sizes = np.empty(group_count, np.int64)
    for move in moves:
        shard_bounds = move.shard.group_bounds
        assert shard_bounds is not None
        source_starts[move.targets] = shard_bounds[move.sources]
        sizes[move.targets] = shard_bounds[move.sources + 1] - shard_bounds[move.sources]
    bounds = np.append(0, np.cumsum(sizes))

    row_moves = []
    for move in moves:
        sources = places_in_runs(source_starts[move.targets], sizes[move.targets])
        targets = places_in_runs(bounds[move.targets], sizes[move.targets])
        row_moves.append(_Move(move.shard, sources, targets))
    return row_moves, bounds
