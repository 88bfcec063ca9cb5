"""Training one model, of whatever kind."""

import os
from importlib import import_module

from shardline.compute import process
from shardline.shards.loading import Shards
from shardline.spec.train import NETWORKS, TrainSettings
from shardline.training.assignment import Assignment
from shardline.training.checkpoint import pack
from shardline.training.launchers import launch
from shardline.training.matrix import Matrix
from shardline.training.recipe import ModelSpec, Recipe
from shardline.training.scaling import Scaling
from shardline.training.trained import WEIGHTS, Fit


def new_recipe(settings: TrainSettings, code: str | None, shards: Shards) -> Recipe:
    if not settings.is_network:
        return Recipe(settings=settings, code=code, matrix=Matrix.of(shards, one_hot=settings.library == "sklearn"))
    if settings.model not in NETWORKS:
        return Recipe(settings=settings, code=code)
    spec = ModelSpec.of(shards)
    return Recipe(settings=settings, scaling=Scaling.of(spec.features, spec.sample, settings))


def fit(assignment: Assignment) -> Fit:
    if assignment.settings.library == "lightgbm":
        # In this process, since it is quiet and quick to import. Idle threads that spin for long starve a busy machine.
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
        return import_module("shardline.training.gbdt").fit(assignment)
    if assignment.settings.library == "sklearn":
        return process.call("shardline.training.estimator:fit", assignment)
    last = launch(assignment)
    loss = last.position.schedule.best_loss
    assert loss is not None
    return Fit(assignment.recipe, last.position, {WEIGHTS: pack(last.best)}, loss, assignment.batch_size)
