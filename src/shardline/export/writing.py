"""Writing the formats, and scoring with those that take features. Each function may run in a process of its own."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shardline import progress
from shardline.errors import SettingError
from shardline.export import deciding
from shardline.export.base import ExportFormat, format_named
from shardline.features.plan import Plan
from shardline.models import held_out
from shardline.models.base import blank_model, family_of, load_model
from shardline.models.fit import read_recipe
from shardline.models.offers import Predictor
from shardline.shards.loading import Shards
from shardline.spec.decision import DecisionSettings
from shardline.store.artifact import Artifact
from shardline.tasks.decision import Decision
from shardline.tensors.backends.arrow import Array
from shardline.training.model_spec import ModelSpec
from shardline.training.recipe import Recipe

_REHEARSED_ROWS = 3
_LONGEST_CAUSE = 300


@dataclass(frozen=True)
class Findings:
    """What was found out about a model while it was loaded."""

    expected: Array
    """The trainer's own scores for the features that were given."""
    decision: Decision | None
    validation_scores: Array | None
    """For the step to measure. None if train has done that, as it does for a model that it can load in its process."""


def write(
    transform: Artifact,
    train: Artifact,
    formats: Sequence[str],
    settings: DecisionSettings,
    folder: Path,
    features: list[Array],
) -> Findings:
    """Fit the decision, and write each format into `folder`."""
    shards = Shards(transform)
    recipe = read_recipe(train)
    with recipe.blaming():
        predictor = load_model(recipe, ModelSpec.of(shards), train)
    decision, validation_scores = _on_validation_split(predictor, recipe, shards, settings)
    plan = Plan.of(transform)
    plan = plan.changed(label=plan.label.deciding_by(decision))
    with recipe.blaming():
        for format in map(format_named, formats):
            progress.update(f"writing {format.name}")
            format.write(predictor, plan, folder / format.path)
        return Findings(predictor.predict(features), decision, validation_scores)


def _on_validation_split(
    predictor: Predictor, recipe: Recipe, shards: Shards, settings: DecisionSettings
) -> tuple[Decision | None, Array | None]:
    """The decision and `Findings.validation_scores`, for which the split is scored at most once."""
    lacks_metrics = family_of(recipe.settings).needs_own_process
    if settings.key_that_learns is None:
        decision = deciding.fixed(settings.threshold)
        if not lacks_metrics or not held_out.can_measure(shards):
            return decision, None
        with recipe.blaming():
            return decision, predictor.validation_scores(shards)

    progress.update("scoring the validation split")
    with recipe.blaming():
        scores = predictor.validation_scores(shards)
    return deciding.fit(settings, shards, scores), scores if lacks_metrics else None


def score_again(
    transform: Artifact, train: Artifact, formats: Sequence[str], folder: Path, features: list[Array]
) -> dict[str, Array]:
    """The scores that each of some written formats, which take features, gives for them."""
    recipe = read_recipe(train)
    spec = ModelSpec.of(Shards(transform))
    scores = {}
    for format in map(format_named, formats):
        progress.update(f"checking {format.name}")
        scores[format.name] = format.score(folder / format.path, blank_model(recipe, spec), features)
    return scores


def rehearse(transform: Artifact, recipe: Recipe, formats: Sequence[str]) -> None:
    """Write and load a user's network before it is trained, so that one which a format cannot hold wastes no night."""
    shards = Shards(transform)
    plan = Plan.of(transform)
    spec = ModelSpec.of(shards)
    sample = shards.sample()
    features = [sample[field.name][:_REHEARSED_ROWS] for field in shards.schema.inputs]
    for format in map(format_named, formats):
        progress.update(f"trying {format.name}")
        predictor = blank_model(recipe, spec)
        with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
            path = Path(folder, format.path)
            try:
                format.write(predictor, plan, path)
                if format.takes_raw_rows:
                    format.load(path)
                else:
                    format.score(path, predictor, features)
            except SettingError:
                raise
            except Exception as error:  # Each converter has errors of its own.
                raise _cannot_hold(recipe, format, error) from None


def _cannot_hold(recipe: Recipe, format: ExportFormat, error: Exception) -> SettingError:
    first_line = str(error).strip().partition("\n")[0]
    cause = f"{type(error).__name__}: {first_line[:_LONGEST_CAUSE]}"
    return SettingError(("export",), f"{recipe.settings.model} cannot go into {format.name}: {cause}")
