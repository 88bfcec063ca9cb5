"""A blend of bagged trees and perceptrons, whose settings are searched within a budget.

| module | job |
| --- | --- |
| `folds`, `rows` | the train and validation rows, cut into folds |
| `columns` | the columns that are derived from the matrix: combinations of numbers, and target statistics |
| `learners` | fitting one model on one fold, and the bag of a trial's models |
| `space`, `objective`, `abandoning`, `outcomes` | the settings to try, one trial, and what it stores |
| `pacing`, `memory` | the time, threads and rows that each fold's model gets, and the memory that they take |
| `blend`, `latency` | which trials to keep, with what weights |
| `fitting`, `predictor` | the whole training, and the trained model |
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from shardline.models.ensemble import memory
from shardline.models.ensemble.settings import EnsembleSettings
from shardline.models.gbdt import import_lightgbm
from shardline.models.matrix.family import MatrixFamily
from shardline.models.offers import OnnxGraph, Predictor, TensorFlowFunction
from shardline.spec.demands import Demand
from shardline.wording import counted

if TYPE_CHECKING:
    from shardline.models.fit import Fit
    from shardline.models.matrix.size import MatrixSize
    from shardline.training.assignment import Assignment
    from shardline.training.model_spec import ModelSpec
    from shardline.training.recipe import Recipe


class Ensemble(MatrixFamily):
    name = "ensemble"
    Settings = EnsembleSettings
    offers = (TensorFlowFunction, OnnxGraph)
    libraries = ("lightgbm",)
    meets = frozenset(Demand)
    cross_validates = True
    default_budget = 600
    one_hot = False
    needs_own_process = False
    most_classes = 200  # Each fold of each trial grows a tree for each class in each round.

    def working_bytes(self, size: MatrixSize) -> int:
        from shardline.compute.machine import cores

        folds = self.settings.part(EnsembleSettings).folds
        return memory.working_bytes(size, folds, cores(), self.settings.search_budget)

    def train(self, assignment: Assignment) -> Fit:
        import_lightgbm()
        from shardline.models.ensemble import fitting

        return fitting.fit(assignment)

    def build(self, recipe: Recipe, spec: ModelSpec) -> Predictor:
        import_lightgbm()
        from shardline.models.ensemble.predictor import EnsemblePredictor

        return EnsemblePredictor(recipe, spec)

    def describe_fit(self, fit: Fit) -> str:
        from shardline.models.ensemble.composition import Composition

        composition = Composition.read(fit)
        description = f"out of fold, blending {len(composition.members)} of {counted(composition.trials, 'trial')}"
        if composition.latency is not None:
            description += f", {composition.latency * 1000:.2g} ms a row"
        share = max(member.share_of_rows for member in composition.members)
        if share < 1:
            description += f"; the budget left each model time for only {share:.0%} of its rows"
        return description
