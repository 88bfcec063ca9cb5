"""The weights with which `tabm` starts, which are the same in Keras and in PyTorch."""

import numpy as np
from numpy.typing import NDArray

from shardline.models.networks import layout
from shardline.models.networks.scaling import Scaling
from shardline.training.model_spec import ModelSpec

_NARROWEST_EMBEDDING = 2
_WIDEST_EMBEDDING = 16
_WIDTH_OF_ALL_EMBEDDINGS = 1024


def adapter(spec: ModelSpec, scaling: Scaling, members: int, seed: int) -> NDArray[np.float32]:
    """[members, inputs]. A member starts with one normal draw for each feature's whole embedding."""
    widths = [layout.embedding_width(field) * layout.vectors(field) for field in layout.categories(spec)]
    widths += [_number_embedding_width(scaling)] * len(scaling.centre)
    draws = np.random.default_rng([seed, 0]).standard_normal((members, len(widths)), np.float32)
    return draws.repeat(widths, axis=1)


def number_embeddings(scaling: Scaling, seed: int) -> NDArray[np.float32]:
    """[numbers, 1 + pieces, width]. The pieces start at 0, so each embedding starts as a straight line."""
    starts, _ = scaling.pieces()
    numbers, pieces = starts.shape
    width = _number_embedding_width(scaling)
    bound = width**-0.5
    weights = np.zeros((numbers, 1 + pieces, width), np.float32)
    weights[:, 0] = np.random.default_rng([seed, 1]).uniform(-bound, bound, (numbers, width))
    return weights


def _number_embedding_width(scaling: Scaling) -> int:
    """It narrows where there are many numbers, as in an image, or the first layer would be huge."""
    share = _WIDTH_OF_ALL_EMBEDDINGS // max(1, len(scaling.centre))
    return min(_WIDEST_EMBEDDING, max(_NARROWEST_EMBEDDING, share))
