"""What a network is in either framework."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

from shardline.models.offers import NamedWeights, OnnxGraph, Stored

if TYPE_CHECKING:
    from shardline.shards.rows import Rows
    from shardline.tensors.backends.arrow import Array


class Network(OnnxGraph, NamedWeights):
    @abstractmethod
    def call_model(self, rows: Rows) -> Array:
        """What `model` itself returns for its named inputs, in whatever shape."""

    def load(self, stored: Stored) -> None:
        from shardline.training.checkpoint import WEIGHTS, unpack

        self.restore(unpack(stored.read(WEIGHTS)))
