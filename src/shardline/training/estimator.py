"""A user's scikit-learn estimator. It is stored with skops, so no step ever loads a pickle."""

import time
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np
import skl2onnx
import skops.io
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from shardline import progress
from shardline.errors import SettingError
from shardline.features.schema import Label
from shardline.shards.loading import Shards
from shardline.training.assignment import Assignment
from shardline.training.checkpoint import Position
from shardline.training.recipe import KEY, ModelSpec, Recipe
from shardline.training.schedule import Schedule
from shardline.training.trained import ESTIMATOR, Fit, Stored

_TRUSTED = {"sklearn", "numpy", "scipy"}
# An export computes in float32, which loses the spread of a label whose mean is further from 0 than this.
_MOST_DEVIATIONS = 2


def fit(assignment: Assignment) -> Fit:
    recipe, shards = assignment.recipe, Shards(assignment.shards)
    label, estimator = shards.schema.label, build(recipe, ModelSpec.of(shards))
    _check(estimator, label)
    weighted = _weight_parameter(estimator) if assignment.weighting.means else None
    packages, params = _packages(estimator), estimator.get_params()
    unseeded = [name for name, value in params.items() if name.split("__")[-1] == "random_state" and value is None]
    estimator.set_params(**dict.fromkeys(unseeded, recipe.settings.seed))
    if label.task == "regression" and abs(label.mean) > _MOST_DEVIATIONS * label.std and not _positive(estimator):
        estimator = TransformedTargetRegressor(estimator, transformer=StandardScaler(with_std=False))

    assert recipe.matrix
    progress.update("reading the shards")
    train = recipe.matrix.read(shards, "train", assignment.weighting)
    # One wild value at serving time would make a linear model overflow, and all neighbours equally far.
    matrix = recipe.matrix.around(train.values)
    validation = matrix.read(shards, "validation", assignment.weighting)
    progress.update("fitting")
    try:
        with recipe.blaming():
            labels = train.labels if label.classes else train.labels.astype(float)
            estimator.fit(train.values, labels, **({weighted: train.weights} if weighted else {}))
            losses = [t.loss(label, scores(estimator, t.values, label)) for t in (train, validation) if len(t.labels)]
    except (ValueError, TypeError) as error:
        raise SettingError(KEY, f"scikit-learn says: {error}") from None

    position = Position(schedule=Schedule(learning_rate=0), times=[time.time()])
    position.schedule.note(losses[0], losses[1] if losses[1:] else None)
    stored = skops.io.dumps(estimator)
    _trusted(stored, packages)
    return Fit(recipe.model_copy(update={"matrix": matrix}), position, {ESTIMATOR: stored}, losses[-1])


def build(recipe: Recipe, spec: ModelSpec) -> Any:
    if recipe.settings.module:
        return recipe.build(spec, BaseEstimator)
    module, _, name = recipe.settings.model.partition(":")
    try:
        kind = getattr(import_module(module), name)
    except (ImportError, AttributeError):
        raise SettingError(KEY, f"scikit-learn has no {module}.{name}") from None
    try:
        return kind(**recipe.settings.options)
    except TypeError as error:
        raise SettingError(("train", "options"), str(error)) from None


def load(train: Stored, like: Any) -> Any:
    """`like` is the estimator as `build` gives it."""
    stored = train.read(ESTIMATOR)
    return skops.io.loads(stored, trusted=_trusted(stored, _packages(like)))


def scores(estimator: Any, values: NDArray[np.float32], label: Label) -> NDArray[Any]:
    """Probabilities, or the label in standard deviations as [rows, 1]."""
    if label.task == "regression":
        inner, offset = centred(estimator)
        return (inner.predict(values).reshape(-1, 1).astype(float) + (offset - label.mean)) / label.std
    return estimator.predict_proba(values) @ class_places(estimator, label)


def centred(estimator: Any) -> tuple[Any, float]:
    """A regressor without the wrapper that `fit` may have put around it, and what that adds to its predictions."""
    scaler = estimator.transformer_ if isinstance(estimator, TransformedTargetRegressor) else None
    if isinstance(scaler, StandardScaler) and scaler.with_mean and not scaler.with_std:
        return estimator.regressor_, float(scaler.mean_[0])
    return estimator, 0.0


def class_places(estimator: Any, label: Label) -> NDArray[np.float32]:
    """From the classes that the train split holds to all the label's classes."""
    return (estimator.classes_[:, None] == np.arange(len(label.classes))).astype(np.float32)


def _check(estimator: Any, label: Label) -> None:
    name, regression = type(estimator).__name__, label.task == "regression"
    if not (is_regressor if regression else is_classifier)(estimator):
        raise SettingError(
            KEY, f"a {label.task} label needs a {'regressor' if regression else 'classifier'}, not {name}"
        )
    if not regression and not hasattr(estimator, "predict_proba"):
        raise SettingError(KEY, f"{name} gives no probabilities; wrap it in a CalibratedClassifierCV")
    for step in _steps(estimator):
        try:
            skl2onnx.get_model_alias(type(step))
        except RuntimeError:
            remedy = "register one in your module with `skl2onnx.update_registered_converter`"
            raise SettingError(KEY, f"skl2onnx has no converter for {type(step).__name__}; {remedy}") from None


def _steps(estimator: Any) -> Iterator[Any]:
    if isinstance(estimator, Pipeline):
        yield from (each for _, step in estimator.steps for each in _steps(step))
    elif isinstance(estimator, BaseEstimator):
        yield estimator


def _weight_parameter(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__{_weight_parameter(estimator[-1])}"
    if isinstance(estimator, GridSearchCV):
        return _weight_parameter(estimator.estimator)
    if not has_fit_parameter(estimator, "sample_weight"):
        remedy = "remove `label.weight` and `train.class_weight`"
        raise SettingError(KEY, f"{type(estimator).__name__} takes no weights; {remedy}, or use another estimator")
    return "sample_weight"


def _positive(estimator: Any) -> bool:
    """Whether it takes no label below 0."""
    named = any(value in ("poisson", "gamma") for value in estimator.get_params().values() if isinstance(value, str))
    return named or any(get_tags(step).target_tags.positive_only for step in _steps(estimator))


def _packages(estimator: Any) -> set[str]:
    """Those that the unfitted estimator is made from. The user's own code vouches for them."""
    parts = [estimator, *estimator.get_params().values()]
    modules = {part.__module__ for part in parts if isinstance(part, BaseEstimator) or callable(part)}
    return _TRUSTED | {module.partition(".")[0] for module in modules}


def _trusted(stored: bytes, packages: set[str]) -> list[str]:
    types: list[str] = skops.io.get_untrusted_types(data=stored)
    if foreign := [name for name in types if name.partition(".")[0] not in packages]:
        raise SettingError(KEY, f"the fitted estimator holds a {foreign[0]}, which cannot be loaded safely")
    return types
