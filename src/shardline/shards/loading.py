"""Reading shards back as batches, from any store."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shardline.errors import InputError, unknown
from shardline.features.schema import Schema
from shardline.installation import import_extra
from shardline.shards import buffers
from shardline.shards.blocks import Block, BlockStream
from shardline.shards.formats import BY_EXTENSION
from shardline.shards.order import Extent, Selection, Share
from shardline.shards.rows import Rows, cells_per_row, count, take
from shardline.spec import urls
from shardline.store import failures
from shardline.store.artifact import Artifact, DamagedArtifactError, File
from shardline.store.pointers import followed

SCHEMA = "schema.json"

# A shuffled batch draws on this many shards. Changing it changes what a seed gives.
_MOST_LANES = 8
_CELLS_PER_BLOCK = 4_000_000
_MOST_STEPS_PER_BLOCK = 64

_ALL_ROWS_IN_ORDER = Share()


class Shards:
    """The output of the transform step, in any format, at any fsspec URI.

    `batch_size` counts the rows of a step over all workers. Each worker gets its part of every step, so all take
    the same number of steps whatever the shards are, and together they see every row once in each epoch. A part is
    empty only if its step has fewer rows than there are workers.

    With a `seed`, rows are shuffled anew for each `epoch`, and the steps are the same for any number of workers.

    If the label has groups, as in ranking, a group takes the place of a row: each part holds whole groups, whose rows
    lie together, and a step has as many groups as have `batch_size` rows on average.
    """

    uri: str
    """The artifact's folder."""
    schema: Schema
    """Its `schema.json`, with the `features` and the `label`."""
    rows: dict[str, int]
    """How many rows each split has."""

    def __init__(self, artifact: str | os.PathLike[str] | Artifact) -> None:
        if not isinstance(artifact, Artifact):
            with failures.explained():
                artifact = Artifact.open(followed(urls.hide(os.fspath(artifact))))
        self._artifact = artifact
        self.uri = self._artifact.uri
        step = self._artifact.manifest.step
        if step != "transform":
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
        return extent_of(self, split).steps(batch_size)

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
        return _batches_of(blocks)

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
            for number in range(epoch, epoch + epochs):
                yield from self.blocks(split, batch_size, replace(share, epoch=number))

        return tf_data.dataset(self.schema, blocks, epochs * self.steps(split, batch_size))

    def torch_dataset(
        self, split: str, batch_size: int, *, seed: int | None = None, worker: int = 0, workers: int = 1
    ) -> Any:
        """An `IterableDataset` of (features by name, labels), already batched. Call its `set_epoch` every epoch."""
        import_extra("torch", "a PyTorch dataset", "torch")
        from shardline.shards.torch_data import ShardDataset

        share = Share(seed, 0, worker, workers)
        return ShardDataset(self.schema, partial(self.blocks, split, batch_size), share, self.steps(split, batch_size))

    def blocks(self, split: str, batch_size: int, share: Share = _ALL_ROWS_IN_ORDER, start: int = 0) -> Iterator[Block]:
        """The same rows as `batches`, up to 64 steps at a time."""
        steps = self.steps(split, batch_size)
        if not 0 <= start <= steps:
            raise InputError(f"start must be a step from 0 to {steps}, not {start}")
        files = self._files(split)
        if share.seed is None:
            seeds = None
            lanes = share.workers
        else:
            seeds = [share.seed, share.epoch]
            files = [files[index] for index in np.random.default_rng(seeds).permutation(len(files))]
            lanes = min(_MOST_LANES, _power_of_two_up_to(len(files)))

        cells_per_step = batch_size * cells_per_row(self.schema.fields)
        steps_per_block = min(_MOST_STEPS_PER_BLOCK, max(1, _CELLS_PER_BLOCK // cells_per_step))
        extent = extent_of(self, split)
        bounds = extent.bounds(batch_size)
        selections = {}
        for step in range(start, steps, steps_per_block):
            block_bounds = bounds[step : step + steps_per_block + 1]
            selections[step] = Selection(block_bounds, extent.units, lanes, share.worker, share.workers)
        return iter(BlockStream(files, self._read, self.schema, selections, seeds))

    def _files(self, split: str) -> list[File]:
        return [file for file in self._artifact.files_in(split) if file.rows]

    def _read(self, file: File) -> Rows:
        _, _, extension = file.path.rpartition(".")
        rows = BY_EXTENSION[extension].read(self._artifact.read_with(file.path, buffers.read), self.schema.fields)
        if count(rows) != file.rows:
            raise DamagedArtifactError(self.uri, file.location)
        return rows


def extent_of(shards: Shards, split: str) -> Extent:
    return Extent(shards.rows[split], shards.schema.groups_in(split))


def _batches_of(blocks: Iterator[Block]) -> Iterator[Rows]:
    for block in blocks:
        for start, stop in itertools.pairwise(block.bounds.tolist()):
            yield take(block.rows, slice(start, stop))


def _power_of_two_up_to(number: int) -> int:
    """The largest that is not above the number, but at least 1."""
    return 2 ** max(0, number.bit_length() - 1)
