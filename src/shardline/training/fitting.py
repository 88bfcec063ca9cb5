"""Training one model, of whatever kind."""

import os

from shardline.compute import process
from shardline.compute.machine import memory
from shardline.errors import InputError, SettingError
from shardline.shards.loading import Shards
from shardline.spec.train import NETWORKS, TrainSettings
from shardline.training.assignment import Assignment
from shardline.training.checkpoint import pack
from shardline.training.launchers import launch
from shardline.training.matrix import Matrix
from shardline.training.recipe import KEY, ModelSpec, Recipe
from shardline.training.scaling import Scaling
from shardline.training.trained import WEIGHTS, Fit


def new_recipe(settings: TrainSettings, code: str | None, shards: Shards) -> Recipe:
    if not settings.is_network:
        matrix = Matrix.of(shards, one_hot=settings.library == "sklearn")
        bytes_per_row = 4 * len(matrix.names)
        if settings.library == "lightgbm" and shards.schema.label.task == "multiclass":
            bytes_per_row += 16 * len(shards.schema.label.classes)  # A score and two derivatives for each.
        needed = bytes_per_row * (shards.rows["train"] + shards.rows["validation"])
        if needed > memory():
            raise SettingError(
                KEY,
                f"{settings.model} holds all rows in memory, which takes over {needed / 1e9:,.1f} GB, and there are "
                f"{memory() / 1e9:,.1f}; use a network, or with `auto` take gbdt out of `train.candidates`",
            )
        return Recipe(settings=settings, code=code, matrix=matrix)
    if settings.model not in NETWORKS:
        return Recipe(settings=settings, code=code)
    spec = ModelSpec.of(shards)
    return Recipe(settings=settings, scaling=Scaling.of(spec.features, spec.sample, settings))


def fit(assignment: Assignment) -> Fit:
    if assignment.settings.library == "lightgbm":
        # In this process, since it is quiet and quick to import. Idle threads that spin for long starve a busy machine.
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
        try:
            from shardline.training import gbdt
        except OSError as error:
            remedy = "it needs OpenMP: `apt-get install libgomp1`, or `brew install libomp`"
            raise InputError(f"LightGBM does not load ({str(error).splitlines()[0]}); {remedy}") from None
        return gbdt.fit(assignment)
    if assignment.settings.library == "sklearn":
        return process.call("shardline.training.estimator:fit", assignment)
    last = launch(assignment)
    loss = last.position.schedule.best_loss
    assert loss is not None
    return Fit(assignment.recipe, last.position, {WEIGHTS: bytes(pack(last.best))}, loss, assignment.batch_size)
