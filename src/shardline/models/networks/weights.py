"""What a built-in network has learnt, laid out in the same way for Keras and PyTorch."""

from dataclasses import dataclass, field
from typing import NamedTuple

from shardline.tensors.backends.arrow import Array


class Affine(NamedTuple):
    weight: Array
    """`[outputs, inputs]`, or `[layers, outputs, inputs]` for several layers side by side."""
    bias: Array


@dataclass
class LayerWeights:
    """Each list is in the order in which a row passes through the layers."""

    embeddings: dict[str, Array] = field(default_factory=dict)
    """The table of each feature that holds ids, by its name."""
    dense: list[Affine] = field(default_factory=list)
    parallel: list[Affine] = field(default_factory=list)
    """Of the layers that are several dense ones side by side."""
    scales: list[Array] = field(default_factory=list)
    """Weights that only multiply a value, as flat arrays."""
