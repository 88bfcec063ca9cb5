"""Putting a worker's batches together from shards, in the background and several steps at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardline.features.schema import Field, Schema
from shardline.shards import buffers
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
class _Pick:
    """The rows or groups that a block takes from a shard."""

    shard: _Shard
    indices: Integers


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
        places, positions = selection.sorted_places()
        picks = self._picks(places, needed)
        bounds = selection.bounds
        if self._schema.group_counts is not None:
            picks, positions, group_bounds = _groups_as_rows(picks, positions)
            bounds = group_bounds[bounds]
        order = _inverse(positions)
        rows = {field.name: _gather(field, picks, order) for field in self._schema.fields}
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

    def _picks(self, places: Integers, shard_indices: Sequence[int]) -> list[_Pick]:
        """One for each shard, from sorted places. Where shards hold whole groups, they count groups."""
        picks = []
        for index in shard_indices:
            shard = self._held[index]
            shard_end = self._shard_ends[index]
            shard_start = shard_end - len(shard.order)
            first, stop = places.searchsorted([shard_start, shard_end])
            picks.append(_Pick(shard, shard.order[places[first:stop] - shard_start]))
        return picks


def _groups_as_rows(picks: Sequence[_Pick], positions: Integers) -> tuple[list[_Pick], Integers, Integers]:
    """The picks and positions of groups as those of their rows. Also where each group starts, and the last one ends."""
    row_picks = []
    sizes_by_pick = [np.empty(0, np.int64)]
    for pick in picks:
        shard_bounds = pick.shard.group_bounds
        assert shard_bounds is not None
        starts = shard_bounds[pick.indices]
        sizes_by_pick.append(shard_bounds[pick.indices + 1] - starts)
        row_picks.append(_Pick(pick.shard, places_in_runs(starts, sizes_by_pick[-1])))
    sizes = np.concatenate(sizes_by_pick)
    bounds = np.append(0, np.cumsum(sizes[_inverse(positions)]))
    return row_picks, places_in_runs(bounds[positions], sizes), bounds


def _inverse(permutation: Integers) -> Integers:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def _gather(field: Field, picks: Sequence[_Pick], order: Integers) -> NDArray[Any]:
    """A field's values in the picked rows, which are laid end to end and then taken in this order."""
    count = len(order)
    stored_type = picks[0].shard.rows[field.name].dtype if picks else np.dtype(field.dtype)
    # With a row as one item, NumPy copies it in one piece, and does not first copy a shard that is not aligned.
    row_type = np.dtype((np.void, field.width * stored_type.itemsize))
    picked = buffers.empty(count, row_type)
    start = 0
    for pick in picks:
        source = pick.shard.rows[field.name].ravel().view(row_type)
        stop = start + len(pick.indices)
        source.take(pick.indices, out=picked[start:stop], mode="clip")  # The default mode writes to a copy of `out`.
        start = stop
    ordered = picked.take(order, out=buffers.empty(count, row_type), mode="clip")

    values: NDArray[Any] = ordered.view(stored_type)
    if stored_type != field.dtype:
        values = buffers.empty(len(values), np.dtype(field.dtype))
        values[:] = ordered.view(stored_type)
    return values.reshape(count, *field.shape)
