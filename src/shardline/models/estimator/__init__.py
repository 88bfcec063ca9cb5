"""A scikit-learn estimator, named by its class or built by a function of the user's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shardline.installation import Extra
from shardline.models import user_function
from shardline.models.estimator import losses
from shardline.models.matrix.family import MatrixFamily
from shardline.models.offers import OnnxGraph, Predictor, SklearnEstimator
from shardline.models.user_function import SKLEARN_CLASS
from shardline.spec.base import Problem

if TYPE_CHECKING:
    from shardline.models.fit import Fit
    from shardline.tasks.label import Label
    from shardline.tasks.losses import Loss
    from shardline.training.assignment import Assignment
    from shardline.training.model_spec import ModelSpec
    from shardline.training.recipe import Recipe


class Estimator(MatrixFamily):
    name = "estimator"
    title = "a scikit-learn estimator"
    offers = (OnnxGraph, SklearnEstimator)
    libraries = ("sklearn",)
    needs_argument = True
    takes_options = True
    most_classes = 5_000  # Its export holds a matrix of classes by classes.

    @classmethod
    def claims(cls, model: str, framework: str) -> bool:
        if SKLEARN_CLASS.fullmatch(model):
            return True
        return user_function.is_function(model) and framework == "sklearn"

    @classmethod
    def expand(cls, section: dict[str, Any]) -> dict[str, Any]:
        named = SKLEARN_CLASS.fullmatch(str(section["model"]))
        if not named:
            return section
        return {"framework": "sklearn", **section, "model": f"{named['module']}:{named['name']}"}

    @property
    def module(self) -> str | None:
        model = self.settings.model
        return user_function.file_of(model) if user_function.is_function(model) else None

    def check(self) -> None:
        if self.settings.framework != "sklearn":
            raise Problem(("framework",), f"must be sklearn for {self.settings.model}")
        super().check()

    def check_installed(self) -> None:
        Extra("sklearn", "skl2onnx").require("`train.framework: sklearn`")

    def check_options(self, recipe: Recipe, label: Label) -> None:
        user_function.check_options(recipe)

    def train(self, assignment: Assignment) -> Fit:
        from shardline.compute import process

        return process.call("shardline.models.estimator.fitting:fit", self, assignment)

    def build(self, recipe: Recipe, spec: ModelSpec) -> Predictor:
        from shardline.models.estimator.predictor import EstimatorPredictor

        return EstimatorPredictor(recipe, spec)

    def trained_loss(self) -> Loss | None:
        named = SKLEARN_CLASS.fullmatch(self.settings.model)
        return losses.loss_of(named["name"], self.settings.options) if named else None
