"""Putting a worker's batches together from shards, in the background and several steps at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from shardline.shards.order import Integers, Selection
from shardline.shards.rows import Rows, count
from shardline.store.artifact import File
from shardline.tasks.label import Field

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
    """The order in which to take the rows."""


class BlockStream:
    """The blocks of one epoch, to be gone through once. Each shard is read once, a little before it is needed."""

    def __init__(
        self,
        files: Sequence[File],
        read: Callable[[File], Rows],
        fields: Sequence[Field],
        selections: Mapping[int, Selection],
        seeds: Sequence[int] | None,
    ) -> None:
        """`selections` has the rows of each block, by its first step. With `seeds`, each shard is shuffled."""
        self._files = files
        self._read = read
        self._fields = fields
        self._selections = selections
        self._seeds = seeds

        self._shard_ends = np.cumsum([file.rows or 0 for file in files])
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
        rows = self._gather(selection.places(), needed)
        for index in needed:
            if self._last_use[index] == step:
                del self._held[index]
        return Block(step, rows, selection.bounds)

    def _read_ahead(self, readers: ThreadPoolExecutor) -> None:
        while self._unread and len(self._being_read) <= _SHARDS_AHEAD:
            index = self._unread.popleft()
            self._being_read[index] = readers.submit(self._read_shard, self._files[index])

    def _read_shard(self, file: File) -> _Shard:
        rows = self._read(file)
        if self._seeds is None:
            return _Shard(rows, np.arange(count(rows)))
        random = np.random.default_rng([*self._seeds, *file.path.encode()])
        return _Shard(rows, random.permutation(count(rows)))

    def _gather(self, places: Integers, shard_indices: Sequence[int]) -> Rows:
        """Each shard's rows go straight to their places, so that no second array of the block's size is needed."""
        shard_of_row = np.searchsorted(self._shard_ends, places, "right")
        gathered = {field.name: np.empty((len(places), *field.shape), field.dtype) for field in self._fields}
        for index in shard_indices:
            shard = self._held[index]
            shard_start = self._shard_ends[index] - len(shard.order)
            targets = np.flatnonzero(shard_of_row == index)
            chosen = shard.order[places[targets] - shard_start]
            for name, values in gathered.items():
                values[targets] = shard.rows[name].take(chosen, axis=0).astype(values.dtype, copy=False)
        return gathered
