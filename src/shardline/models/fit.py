"""What training gives, and the files of a train artifact."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shardline.store.file_names import HISTORY
from shardline.training.recipe import Recipe

if TYPE_CHECKING:
    from shardline.store.artifact import Artifact
    from shardline.training.checkpoint import Position

# Every family stores its files in network/, a name that the stored format fixes.
RECIPE = "network/recipe.json"
_HISTORY_VERSION = 1


@dataclass(frozen=True)
class Fit:
    """A trained model of any family."""

    recipe: Recipe
    position: Position
    """For trees, an epoch is a round, and `parameters` counts the leaves."""
    files: dict[str, bytes]
    """What `Predictor.load` will read, by path."""
    loss: float
    """The task's own loss on the validation split, whatever the model was trained on."""
    batch_size: int | None = None

    @classmethod
    def in_one_pass(
        cls, recipe: Recipe, files: dict[str, bytes], train_loss: float, validation_loss: float | None
    ) -> Fit:
        """For a model that has no epochs. The validation loss is None if that split is empty."""
        from shardline.training.checkpoint import Position
        from shardline.training.schedule import Schedule

        position = Position(schedule=Schedule(learning_rate=0), times=[time.time()])
        position.schedule.note(train_loss, validation_loss)
        return cls(recipe, position, files, train_loss if validation_loss is None else validation_loss)

    def read(self, path: str) -> bytes:
        return self.files[path]

    def contents(self) -> dict[str, bytes]:
        """All the files of its artifact, by path."""
        from shardline.store.files import to_json
        from shardline.training import curves

        history = {
            "format_version": _HISTORY_VERSION,
            **self.position.schedule.model_dump(exclude={"learning_rate"}),
            "batch_size": self.batch_size,
            **self.position.model_dump(include={"parameters", "resumed", "fingerprints"}),
        }
        return {
            RECIPE: to_json(self.recipe.document()),
            HISTORY: to_json(history),
            **self.files,
            **curves.logs(self.position),
        }


def read_recipe(train: Artifact) -> Recipe:
    return train.document(Recipe, RECIPE)
