"""Writing the formats, and scoring with those that take features. Each function may run in a process of its own."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from shardline import progress
from shardline.errors import SettingError
from shardline.export import networks
from shardline.export.formats import FORMATS
from shardline.features.plan import Plan
from shardline.shards.loading import Shards
from shardline.store.artifact import Artifact
from shardline.tensors.backends.arrow import Array
from shardline.training import trained
from shardline.training.recipe import ModelSpec, Recipe


def export(transform: Artifact, train: Artifact, formats: Sequence[str], folder: Path, features: list[Array]) -> Array:
    """Write each format into `folder`. Returns what the trainer's own model gives for `features`."""
    plan, recipe = Plan.of(transform), trained.recipe(train)
    with recipe.blaming():
        network = networks.blank(recipe, ModelSpec.of(Shards(transform)))
        network.load(train)
        for name in formats:
            progress.update(f"writing {name}")
            FORMATS[name].module.write(plan, network, folder / FORMATS[name].path)
        return network.predict(features)


def reloaded(
    transform: Artifact, train: Artifact, formats: Sequence[str], folder: Path, features: list[Array]
) -> dict[str, Array]:
    """What each of some formats that take features gives for them."""
    recipe, spec, found = trained.recipe(train), ModelSpec.of(Shards(transform)), {}
    for name in formats:
        progress.update(f"checking {name}")
        found[name] = FORMATS[name].module.score(folder / FORMATS[name].path, networks.blank(recipe, spec), features)
    return found


def rehearse(transform: Artifact, recipe: Recipe, formats: Sequence[str]) -> None:
    """Write and load a user's network before it is trained, so that one which a format cannot hold wastes no night."""
    shards, plan = Shards(transform), Plan.of(transform)
    spec, sample = ModelSpec.of(shards), shards.sample()
    features = [sample[field.name][:3] for field in shards.schema.inputs]
    for name in formats:
        progress.update(f"trying {name}")
        network, format = networks.blank(recipe, spec), FORMATS[name]
        with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
            try:
                format.module.write(plan, network, Path(folder, format.path))
                format.module.score(Path(folder, format.path), network, features)
            except SettingError:
                raise
            except Exception as error:  # Each converter has errors of its own.
                cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"
                raise SettingError(("export",), f"{recipe.settings.model} cannot go into {name}: {cause}") from None
