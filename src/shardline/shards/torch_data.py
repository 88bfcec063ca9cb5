"""Shards as a PyTorch dataset."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from shardline.features.schema import Schema
from shardline.shards.blocks import Block
from shardline.shards.order import Share

Batch = tuple[dict[str, torch.Tensor], torch.Tensor]


class ShardDataset(IterableDataset[Batch]):
    """Batches of features by name, and labels. It prefetches by itself. In a `DataLoader`, pass `batch_size=None`."""

    def __init__(self, schema: Schema, blocks: Callable[[Share], Iterator[Block]], share: Share, steps: int) -> None:
        self._schema = schema
        self._blocks = blocks
        self._share = share
        self._steps = steps
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # A DataLoader's processes may persist.

    def set_epoch(self, epoch: int) -> None:
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return self._steps

    def __iter__(self) -> Iterator[Batch]:
        blocks = self._blocks(replace(self._share, epoch=int(self._epoch)))
        batches = (batch for block in blocks for batch in batches_of(block, self._schema))
        loader_process = get_worker_info()
        if loader_process is None:
            return batches
        return itertools.islice(batches, loader_process.id, None, loader_process.num_workers)


def batches_of(block: Block, schema: Schema, device: torch.device | None = None) -> Iterator[Batch]:
    """A block's batches. The block goes to the device in one piece for each field."""
    sizes = np.diff(block.bounds).tolist()
    names = [field.name for field in schema.features]
    columns = [torch.as_tensor(block.rows[field.name], device=device).split(sizes) for field in schema.fields]
    for *features, labels in zip(*columns, strict=True):
        yield dict(zip(names, features, strict=True)), labels
