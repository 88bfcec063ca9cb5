"""Which of `auto`'s candidates to train, and which to keep.

On a few hundred rows, the lowest validation loss is often luck. So the first candidate stays unless the best one beats
it by more than the standard error of their difference.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from shardline.compute import forks, process
from shardline.errors import SettingError
from shardline.models.base import family_of, load_model
from shardline.models.fit import Fit
from shardline.shards.loading import Shards
from shardline.spec.train import TrainSettings
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tasks.survey import MOST_CLASSES
from shardline.training.model_spec import ModelSpec
from shardline.training.recipe import MODEL_KEY
from shardline.training.weighting import Weighting

# The standard error is estimated from at most this many batches of validation rows.
_BATCH_SIZE = 1024
_MOST_BATCHES = 64


def able_candidates(label: Label, candidates: Sequence[TrainSettings]) -> list[TrainSettings]:
    """Those that take as many classes as the label has. It is an error if none does."""
    classes = len(label.classes)
    able = [settings for settings in candidates if classes <= family_of(settings).most_classes]
    if not able:
        first = candidates[0]
        raise SettingError(
            MODEL_KEY,
            f"{first.model} takes up to {family_of(first).most_classes:,} classes, and the label {label.column!r} has "
            f"{classes:,}; group the rare ones with `source.derive`, or use `mlp` or `linear`, which take "
            f"{MOST_CLASSES:,}",
        )
    return able


def choose(fits: Sequence[Fit], shards_uri: str, weighting: Weighting) -> tuple[Fit, float | None]:
    """The one to keep, and the standard error if one was needed."""
    first = fits[0]
    best = min(fits, key=lambda fit: fit.loss)
    if best is first:
        return first, None
    libraries = {*first.recipe.settings.family.libraries, *best.recipe.settings.family.libraries}
    error = process.call(standard_error, first, best, shards_uri, weighting, library=forks.shared_library(libraries))
    if first.loss - best.loss > error:
        return best, error
    return first, error


def standard_error(first: Fit, second: Fit, shards_uri: str, weighting: Weighting) -> float:
    """Of the difference between two validation losses, which are paired by row or by group."""
    shards = Shards(shards_uri)
    schema = shards.schema
    task = task_of(schema.label)
    spec = ModelSpec.of(shards)
    first_model = load_model(first.recipe, spec, first)
    second_model = load_model(second.recipe, spec, second)

    differences = []
    rows_seen = 0
    for rows in itertools.islice(shards.batches("validation", _BATCH_SIZE), _MOST_BATCHES):
        features = [rows[field.name] for field in schema.inputs]
        truth = weighting.truth_of(rows, schema, "validation")
        first_losses, weights = task.weighted_losses(truth, first_model.predict(features))
        second_losses, _ = task.weighted_losses(truth, second_model.predict(features))
        differences.append((first_losses - second_losses) * weights)
        rows_seen += len(truth)
    paired = np.concatenate(differences)
    return float(paired.std()) / math.sqrt(len(paired) * shards.rows["validation"] / rows_seen)
