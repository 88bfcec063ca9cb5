"""What the Keras and the PyTorch form of the built-in model share."""

import numpy as np
from numpy.typing import NDArray

from shardline.features.schema import Field
from shardline.training.recipe import ModelSpec

# Numbers are squashed to within this many standard deviations, so that no outlier can swamp the rest.
REACH = 6.0


def categories(spec: ModelSpec) -> list[Field]:
    return [field for field in spec.features if field.size is not None]


def numbers(spec: ModelSpec) -> list[Field]:
    return [field for field in spec.features if field.size is None]


def embedding_width(field: Field) -> int:
    assert field.size
    return min(16, round(1.6 * field.size**0.56))


def centre_and_factor(spec: ModelSpec) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For `REACH * tanh((numbers - centre) * factor)`. The plan may leave numbers on any scale."""
    sample = [spec.sample[field.name].reshape(-1, field.width) for field in numbers(spec)]
    mean = np.concatenate([values.mean(axis=0, dtype=np.float64) for values in sample])
    std = np.concatenate([values.std(axis=0, dtype=np.float64) for values in sample])
    flags = np.concatenate([((values == 0) | (values == 1)).all(axis=0) for values in sample])
    return mean, 1 / (np.where(flags | (std < 1e-30), 1, std) * REACH)
