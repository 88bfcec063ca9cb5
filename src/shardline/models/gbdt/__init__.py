"""LightGBM's gradient-boosted trees. Another boosting library would be a family of its own."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING

from shardline import registry
from shardline.compute import startup
from shardline.errors import InputError
from shardline.models.gbdt import memory, objectives
from shardline.models.matrix.family import MatrixFamily
from shardline.models.offers import LightGbmBooster, OnnxGraph, Predictor, ScalarFormula, Stored, TensorFlowFunction
from shardline.spec.demands import Demand

if TYPE_CHECKING:
    from shardline.models.fit import Fit
    from shardline.models.matrix.size import MatrixSize
    from shardline.spec.tasks import TaskPlugin
    from shardline.tasks.label import Label
    from shardline.tasks.losses import Loss
    from shardline.training.assignment import Assignment
    from shardline.training.model_spec import ModelSpec
    from shardline.training.recipe import Recipe

# Every warm start adds trees, so without a limit the model would grow slower each night.
_MOST_ROUNDS = 4000
# LightGBM imports these for its estimators and for data frames, which takes most of its time. It is given arrays.
_UNUSED_IMPORTS = ("sklearn", "pandas")


class Gbdt(MatrixFamily):
    name = "gbdt"
    offers = (TensorFlowFunction, OnnxGraph, LightGbmBooster, ScalarFormula)
    libraries = ("lightgbm",)
    takes_options = True
    warm_starts = True
    meets = frozenset(Demand)
    one_hot = False
    needs_own_process = False  # LightGBM is quiet, and quick to import.
    most_classes = 2_000  # It grows a tree for each class in each round.
    advice_on_keys = "LightGBM's parameters go under `train.options`"

    def check_task(self, task: type[TaskPlugin]) -> None:
        if not task.takes_objective:
            objectives.refuse_in(self.settings.options, task.name)
        objectives.check_suits(self.settings.options, task)

    def working_bytes(self, size: MatrixSize) -> int:
        return memory.boosting_bytes(size, self.settings.options)

    def check_options(self, recipe: Recipe, label: Label) -> None:
        import_lightgbm()
        from shardline.models.gbdt.parameters import parameters

        parameters(self.settings, label, rows=0, validated=True)

    def train(self, assignment: Assignment) -> Fit:
        import_lightgbm()
        from shardline.models.gbdt import boosting

        return boosting.fit(assignment)

    def build(self, recipe: Recipe, spec: ModelSpec) -> Predictor:
        import_lightgbm()
        from shardline.models.gbdt.predictor import TreePredictor

        return TreePredictor(recipe, spec)

    def warm_start_obstacle(self, earlier: Recipe, stored: Stored) -> str | None:
        import_lightgbm()
        from shardline.models.gbdt import boosting

        if objectives.named_in(earlier.settings.options) != objectives.named_in(self.settings.options):
            return "the objective has changed"
        if boosting.load(stored).current_iteration() >= _MOST_ROUNDS:
            return f"it has grown to {_MOST_ROUNDS:,} rounds"
        return super().warm_start_obstacle(earlier, stored)

    def trained_loss(self) -> Loss | None:
        return objectives.loss_of(self.settings.options)

    def describe_fit(self, fit: Fit) -> str:
        schedule = fit.position.schedule
        return f"at round {schedule.best_epoch} of {len(schedule.epochs)}, {fit.position.parameters:,} leaves"


def import_lightgbm() -> None:
    os.environ.setdefault("GOMP_SPINCOUNT", startup.SHORT_SPINS["GOMP_SPINCOUNT"])
    # A plug-in may well use LightGBM's estimators, or ask a booster for a data frame.
    unused = () if registry.outside_packages() else _UNUSED_IMPORTS
    try:
        with startup.hidden(unused):
            import_module("lightgbm")
    except OSError as error:
        remedy = "it needs OpenMP: `apt-get install libgomp1`, or `brew install libomp`"
        raise InputError(f"LightGBM does not load ({str(error).splitlines()[0]}); {remedy}") from None
