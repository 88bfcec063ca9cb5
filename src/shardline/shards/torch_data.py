"""Shards as a PyTorch dataset."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from shardline.features.schema import Schema
from shardline.shards.loading import Block, Shards
from shardline.shards.order import Share

Batch = tuple[dict[str, torch.Tensor], torch.Tensor]


class ShardDataset(IterableDataset[Batch]):
    """It prefetches by itself. Inside a `DataLoader`, pass `batch_size=None`."""

    def __init__(self, shards: Shards, split: str, batch_size: int, share: Share) -> None:
        self._shards, self._split, self._batch_size, self._share = shards, split, batch_size, share
        self._steps = shards.steps(split, batch_size)
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # A DataLoader's processes may persist.

    def set_epoch(self, epoch: int) -> None:
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return self._steps

    def __iter__(self) -> Iterator[Batch]:
        blocks = self._shards.blocks(self._split, self._batch_size, replace(self._share, epoch=int(self._epoch)))
        batches = (batch for block in blocks for batch in batches_of(block, self._shards.schema))
        if process := get_worker_info():
            return itertools.islice(batches, process.id, None, process.num_workers)
        return batches


def batches_of(block: Block, schema: Schema, device: torch.device | None = None) -> Iterator[Batch]:
    sizes, names = np.diff(block.bounds).tolist(), [field.name for field in schema.features]
    columns = [torch.as_tensor(block.rows[field.name], device=device).split(sizes) for field in schema.fields]
    for *features, labels in zip(*columns, strict=True):
        yield dict(zip(names, features, strict=True)), labels
