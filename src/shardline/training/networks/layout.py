"""What the Keras and the PyTorch form of a network share."""

import numpy as np
from numpy.typing import NDArray

from shardline.features.schema import Field
from shardline.training.recipe import ModelSpec
from shardline.training.scaling import Scaling

# Numbers are squashed to within this many standard deviations, so that no outlier can swamp the rest.
REACH = 6.0
# A linear model must stay linear, so its numbers are only cut off, and far out.
LINEAR_REACH = 30.0
_MOST_TABLES = 50


def categories(spec: ModelSpec) -> list[Field]:
    return [field for table in tables(spec) for field in table]


def tables(spec: ModelSpec) -> list[list[Field]]:
    """The categories, by the table of embeddings that they may share.

    Each table adds dozens of nodes to a training graph. So where there are many, those of one width lie end to end.
    """
    fields, shared = [field for field in spec.features if field.size is not None], dict[object, list[Field]]()
    for field in fields:
        alone = len(fields) <= _MOST_TABLES or field.shape
        shared.setdefault(field.name if alone else embedding_width(field), []).append(field)
    return list(shared.values())


def numbers(spec: ModelSpec) -> list[Field]:
    return [field for field in spec.features if field.size is None]


def embedding_width(field: Field) -> int:
    assert field.size
    return min(16, round(1.6 * field.size**0.56))


def number_embedding_width(scaling: Scaling) -> int:
    """TabM's. It narrows where there are many numbers, as in an image, or the first layer would be huge."""
    return min(16, max(2, 1024 // max(1, len(scaling.centre))))


def vectors(field: Field) -> int:
    """How many embeddings a row gives. Those of a list are pooled into one."""
    return field.width if field.padding is None else 1


def first_adapter(spec: ModelSpec, scaling: Scaling, members: int, seed: int) -> NDArray[np.float32]:
    """TabM's [members, inputs]. A member starts with one normal draw for each feature's whole embedding."""
    widths = [embedding_width(field) * vectors(field) for field in categories(spec)]
    widths += [number_embedding_width(scaling)] * len(scaling.centre)
    return np.random.default_rng([seed, 0]).standard_normal((members, len(widths)), np.float32).repeat(widths, axis=1)


def first_number_embeddings(scaling: Scaling, seed: int) -> NDArray[np.float32]:
    """TabM's [numbers, 1 + pieces, width]. The pieces start at 0, so each embedding starts as a straight line."""
    (count, pieces), width = scaling.pieces()[0].shape, number_embedding_width(scaling)
    weights, bound = np.zeros((count, 1 + pieces, width), np.float32), width**-0.5
    weights[:, 0] = np.random.default_rng([seed, 1]).uniform(-bound, bound, (count, width))
    return weights
