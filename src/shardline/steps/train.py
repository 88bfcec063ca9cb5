"""train: launch the workers, and keep the best network."""

from collections.abc import Mapping
from typing import Any

from shardline import progress
from shardline.shards.loading import Shards
from shardline.spec.pipeline import Pipeline
from shardline.steps.job import Job, Outcome
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.training import schedule, trained
from shardline.training.assignment import Assignment
from shardline.training.launchers import launch
from shardline.training.recipe import Recipe
from shardline.wording import counted


class Train(Job):
    libraries = ("keras", "numpy", "tensorflow", "torch")

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        module = pipeline.train.module
        self._recipe = Recipe(settings=pipeline.train, code=pipeline.code[module] if module else None)

    def identity(self) -> Any:
        return self._recipe.code

    def run(self, attempt: Attempt) -> Outcome:
        settings, shards = self.pipeline.train, Shards(self.inputs["transform"])
        assignment = Assignment(
            pipeline=self.pipeline.name,
            recipe=self._recipe,
            shards=shards.uri,
            folder=files.join(attempt.root, "_checkpoints", attempt.key),
            batch_size=schedule.batch_size(settings, shards.rows["train"]),
        )
        progress.update("starting")
        last = launch(assignment)
        written = [attempt.write(path, content) for path, content in trained.contents(assignment, last).items()]
        files.remove(assignment.folder)

        position, validated = last.position, shards.rows["validation"] > 0
        done = position.schedule
        loss = f"{'validation' if validated else 'train'} loss {done.best_loss:.4f}"
        return Outcome(
            written,
            f"{loss} at epoch {done.best_epoch} of {len(done.epochs)}, {counted(position.parameters, 'weight')}",
            rows={split: shards.rows[split] for split in ("train", "validation")},
            details={
                "best_epoch": done.best_epoch,
                "best_loss": done.best_loss,
                "batch_size": assignment.batch_size,
                "parameters": position.parameters,
            },
            notices=[] if validated else ["the validation split is empty, so nothing guards against overfitting"],
        )
