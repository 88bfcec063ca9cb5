"""The files of a train artifact."""

from dataclasses import dataclass
from typing import Any

from shardline.spec.train import UNKEYED
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.store.names import HISTORY
from shardline.training import curves
from shardline.training.checkpoint import Arrays, Position, unpack
from shardline.training.recipe import Recipe

WEIGHTS, TREES, ESTIMATOR = "network/weights.npz", "network/trees.txt", "network/estimator.skops"
_RECIPE = "network/recipe.json"
_HISTORY_VERSION = 1


@dataclass(frozen=True)
class Fit:
    """A trained model of any kind."""

    recipe: Recipe
    position: Position
    """For trees, an epoch is a round, and `parameters` counts the leaves."""
    files: dict[str, bytes]
    loss: float
    """Cross-entropy or squared error on the validation split, whatever the model was trained on."""
    batch_size: int | None = None

    def read(self, path: str) -> bytes:
        return self.files[path]

    def contents(self) -> dict[str, Any]:
        position = self.position
        recipe = self.recipe.model_dump(mode="json", exclude={"settings": UNKEYED})
        history = position.schedule.model_dump(exclude={"learning_rate"}) | {"batch_size": self.batch_size}
        history |= position.model_dump(include={"parameters", "resumed", "fingerprints"})
        return {
            _RECIPE: files.to_json(recipe),
            HISTORY: files.to_json({"format_version": _HISTORY_VERSION, **history}),
            **self.files,
            **curves.logs(position),
        }


Stored = Artifact | Fit
"""A trained model's files, written or not yet."""


def recipe(artifact: Artifact) -> Recipe:
    return artifact.document(Recipe, _RECIPE)


def weights(train: Stored) -> Arrays:
    return unpack(train.read(WEIGHTS))
