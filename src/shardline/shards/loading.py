"""Reading shards back as batches, from any store."""

import itertools
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shardline.errors import InputError, import_extra, unknown
from shardline.features.schema import Schema
from shardline.shards.formats import BY_EXTENSION
from shardline.shards.order import Integers, Part, Share, batch_bounds
from shardline.shards.rows import Rows, count, take
from shardline.spec import file_urls
from shardline.store import failures
from shardline.store.artifact import Artifact, File
from shardline.store.pointers import followed

SCHEMA = "schema.json"

# A shuffled batch draws on this many shards. Changing it changes what a seed gives.
_LANES = 8
_SHARDS_AHEAD = 4
_BLOCKS_AHEAD = 2
_CELLS_PER_BLOCK = 4_000_000
_MOST_STEPS_PER_BLOCK = 64

_ALL = Share()
_Shard = tuple[Rows, Integers]
"""A shard's rows, and the order in which to take them."""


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


class Shards:
    """The output of the transform step, in any format, at any fsspec URI.

    `batch_size` counts the rows of a step over all workers. Each worker gets its part of every step, so all take
    the same number of steps whatever the shards are, and together they see every row once in each epoch. A part is
    empty only if its step has fewer rows than there are workers.

    With a `seed`, rows are shuffled anew for each `epoch`, and the steps are the same for any number of workers.
    """

    uri: str
    schema: Schema
    rows: dict[str, int]
    """By split."""

    def __init__(self, artifact: str | os.PathLike[str] | Artifact) -> None:
        if not isinstance(artifact, Artifact):
            with failures.explained():
                artifact = Artifact.open(followed(file_urls.hide(os.fspath(artifact))))
        self._artifact = artifact
        self.uri = self._artifact.uri
        if (step := self._artifact.manifest.step) != "transform":
            raise InputError(f"{self.uri} is the artifact of {step}; shards are in that of transform")
        self.schema = self._artifact.document(Schema, SCHEMA)
        self.rows = self._artifact.manifest.rows

    def sample(self) -> Rows:
        """The first train shard, which is a fair sample because shards are shuffled."""
        rows = self._read(self._files("train")[0])
        return {field.name: rows[field.name].astype(field.dtype, copy=False) for field in self.schema.fields}

    def steps(self, split: str, batch_size: int) -> int:
        """How many batches each worker gets in an epoch."""
        if split not in self.rows:
            raise InputError(unknown("split", split, self.rows))
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        return -(-self.rows[split] // batch_size)

    def batches(
        self,
        split: str,
        batch_size: int,
        *,
        seed: int | None = None,
        epoch: int = 0,
        worker: int = 0,
        workers: int = 1,
        start: int = 0,
    ) -> Iterator[Rows]:
        """One epoch from step `start`, as NumPy arrays by name, the label among them."""
        blocks = self.blocks(split, batch_size, Share(seed, epoch, worker, workers), start)
        return (take(b.rows, slice(*ends)) for b in blocks for ends in itertools.pairwise(b.bounds.tolist()))

    def tf_dataset(
        self,
        split: str,
        batch_size: int,
        *,
        seed: int | None = None,
        epoch: int = 0,
        epochs: int = 1,
        worker: int = 0,
        workers: int = 1,
    ) -> Any:
        """A `tf.data.Dataset` of (features by name, labels), for `epochs` epochs from `epoch`."""
        from shardline.shards import tf_data

        share = Share(seed, epoch, worker, workers)

        def blocks() -> Iterator[Block]:
            for each in range(epoch, epoch + epochs):
                yield from self.blocks(split, batch_size, replace(share, epoch=each))

        return tf_data.dataset(self.schema, blocks, epochs * self.steps(split, batch_size))

    def torch_dataset(
        self, split: str, batch_size: int, *, seed: int | None = None, worker: int = 0, workers: int = 1
    ) -> Any:
        """An `IterableDataset` of (features by name, labels), already batched. Call its `set_epoch` every epoch."""
        import_extra("torch", "a PyTorch dataset", "torch")
        from shardline.shards.torch_data import ShardDataset

        return ShardDataset(self, split, batch_size, Share(seed, 0, worker, workers))

    def blocks(self, split: str, batch_size: int, share: Share = _ALL, start: int = 0) -> Iterator[Block]:
        """The same rows as `batches`, up to 64 steps at a time."""
        steps, files, lanes = self.steps(split, batch_size), self._files(split), share.workers
        if not 0 <= start <= steps:
            raise InputError(f"start must be a step from 0 to {steps}, not {start}")
        seeds = None if share.seed is None else [share.seed, share.epoch]
        if seeds:
            files = [files[index] for index in np.random.default_rng(seeds).permutation(len(files))]
            lanes = min(_LANES, 2 ** max(0, len(files).bit_length() - 1))
        cells = batch_size * sum(field.width for field in self.schema.fields)
        length = min(_MOST_STEPS_PER_BLOCK, max(1, _CELLS_PER_BLOCK // cells))
        bounds = batch_bounds(self.rows[split], batch_size)
        parts = {
            step: Part(bounds[step : step + length + 1], self.rows[split], lanes, share.worker, share.workers)
            for step in range(start, steps, length)
        }
        return self._streamed(files, parts, seeds)

    def _streamed(self, files: list[File], parts: dict[int, Part], seeds: list[int] | None) -> Iterator[Block]:
        """Shards are fetched and blocks are put together in the background, each a little before it is needed."""
        ends = np.cumsum([file.rows or 0 for file in files])
        needs = {step: part.shards(ends) for step, part in parts.items()}
        last_use = {shard: step for step, shards in needs.items() for shard in shards}
        unread = deque(last_use)  # In order of first use.
        ahead: dict[int, Future[_Shard]] = {}
        held: dict[int, _Shard] = {}
        readers, assembler = ThreadPoolExecutor(_SHARDS_AHEAD), ThreadPoolExecutor(1)

        def assemble(step: int) -> Block:
            for shard in needs[step]:
                if shard not in held:
                    while unread and len(ahead) <= _SHARDS_AHEAD:
                        upcoming = unread.popleft()
                        ahead[upcoming] = readers.submit(self._shuffled, files[upcoming], seeds)
                    held[shard] = ahead.pop(shard).result()
            rows = self._gathered(parts[step].places(), ends, {shard: held[shard] for shard in needs[step]})
            for shard in needs[step]:
                if last_use[shard] == step:
                    del held[shard]
            return Block(step, rows, parts[step].bounds)

        try:
            coming: deque[Future[Block]] = deque()
            for step in parts:
                coming.append(assembler.submit(assemble, step))
                if len(coming) > _BLOCKS_AHEAD:
                    yield coming.popleft().result()
            while coming:
                yield coming.popleft().result()
        finally:
            assembler.shutdown(wait=False, cancel_futures=True)
            readers.shutdown(wait=False, cancel_futures=True)

    def _gathered(self, places: Integers, ends: Integers, shards: dict[int, _Shard]) -> Rows:
        """Each shard's rows go straight to their places, so that no second array of the block's size is needed."""
        owners = np.searchsorted(ends, places, "right")
        gathered = {field.name: np.empty((len(places), *field.shape), field.dtype) for field in self.schema.fields}
        for shard, (rows, order) in shards.items():
            targets = np.flatnonzero(owners == shard)
            chosen = order[places[targets] - (ends[shard] - len(order))]
            for name, values in gathered.items():
                values[targets] = rows[name].take(chosen, axis=0).astype(values.dtype, copy=False)
        return gathered

    def _shuffled(self, file: File, seeds: list[int] | None) -> _Shard:
        rows = self._read(file)
        if seeds is None:
            return rows, np.arange(count(rows))
        return rows, np.random.default_rng([*seeds, *file.path.encode()]).permutation(count(rows))

    def _files(self, split: str) -> list[File]:
        return [file for file in self._artifact.files_in(split) if file.rows]

    def _read(self, file: File) -> Rows:
        return BY_EXTENSION[file.path.rpartition(".")[2]].read(self._artifact.read(file.path), self.schema.fields)
