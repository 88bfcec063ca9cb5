"""Which of `auto`'s candidates to keep.

On a few hundred rows, the lowest validation loss is often luck. So the first candidate stays unless the best one beats
it by more than the standard error of their difference.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from shardline.compute import process
from shardline.export import networks
from shardline.shards.loading import Shards
from shardline.training.matrix import row_losses
from shardline.training.recipe import ModelSpec
from shardline.training.trained import Fit
from shardline.training.weighting import Weighting

# These many rows tell how far the differences spread.
_BATCH, _MOST_BATCHES = 1024, 64


def choose(fits: Sequence[Fit], shards: str, weighting: Weighting) -> tuple[Fit, float | None]:
    """The one to keep, and the standard error if one was needed."""
    first, best = fits[0], min(fits, key=lambda fit: fit.loss)
    if best is first:
        return first, None
    error = process.call(standard_error, first, best, shards, weighting)
    return best if first.loss - best.loss > error else first, error


def standard_error(one: Fit, other: Fit, uri: str, weighting: Weighting) -> float:
    """Of the difference between two validation losses, which are paired by row."""
    shards, differences = Shards(uri), []
    schema, spec = shards.schema, ModelSpec.of(shards)
    pair = [networks.blank(fit.recipe, spec) for fit in (one, other)]
    for network, fit in zip(pair, (one, other), strict=True):
        network.load(fit)
    for rows in itertools.islice(shards.batches("validation", _BATCH), _MOST_BATCHES):
        features, labels = [rows[field.name] for field in schema.inputs], rows[schema.label.column]
        first, second = (row_losses(schema.label, labels, network.predict(features)) for network in pair)
        differences.append((first - second) * weighting.of(rows, schema, "validation"))
    return float(np.concatenate(differences).std()) / math.sqrt(shards.rows["validation"])
