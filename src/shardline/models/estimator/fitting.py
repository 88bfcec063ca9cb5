"""Fitting an estimator, after refusing one that could not be exported."""

from collections.abc import Iterator
from typing import Any

import skl2onnx
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from shardline import progress
from shardline.errors import SettingError
from shardline.models.estimator import storage
from shardline.models.estimator.predictor import EstimatorPredictor, with_centring
from shardline.models.fit import Fit
from shardline.models.matrix.family import MatrixFamily
from shardline.shards.loading import Shards
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.training.assignment import Assignment
from shardline.training.model_spec import ModelSpec
from shardline.training.recipe import MODEL_KEY

# An export computes in float32, which loses the spread of a label whose mean is further from 0 than this.
_MOST_DEVIATIONS = 2


def fit(family: MatrixFamily, assignment: Assignment) -> Fit:
    shards = Shards(assignment.shards)
    label = shards.schema.label
    predictor = EstimatorPredictor(assignment.recipe, ModelSpec.of(shards))
    estimator = predictor.model
    _check(estimator, label)
    weight_parameter = _weight_parameter(estimator) if assignment.weighting.means else None
    packages = storage.trusted_packages(estimator)
    _seed(estimator, assignment.settings.seed)
    if abs(label.mean) > _MOST_DEVIATIONS * label.std and not _needs_positive_labels(estimator):
        predictor.model = with_centring(estimator)

    recipe, train, validation = family.read_tables(assignment, shards)
    labels = train.labels if is_classifier(estimator) else train.labels.astype(float)
    weights = {weight_parameter: train.weights} if weight_parameter else {}
    progress.update("fitting")
    try:
        with recipe.blaming():
            predictor.model.fit(train.values, labels, **weights)
            train_loss = train.loss(predictor.scores(train.values))
            validation_loss = validation.loss(predictor.scores(validation.values)) if len(validation) else None
    except (ValueError, TypeError) as error:
        raise SettingError(MODEL_KEY, f"scikit-learn says: {error}") from None

    files = {storage.ESTIMATOR: storage.dumps(predictor.model, packages)}
    return Fit.in_one_pass(recipe, files, train_loss, validation_loss)


def _check(estimator: Any, label: Label) -> None:
    name = type(estimator).__name__
    needed_type = task_of(label).estimator_type
    if get_tags(estimator).estimator_type != needed_type:
        raise SettingError(MODEL_KEY, f"a {label.task} label needs a {needed_type}, not {name}")
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise SettingError(MODEL_KEY, f"{name} gives no probabilities; wrap it in a CalibratedClassifierCV")
    for step in _steps(estimator):
        try:
            skl2onnx.get_model_alias(type(step))
        except RuntimeError:
            remedy = "register one in your module with `skl2onnx.update_registered_converter`"
            raise SettingError(MODEL_KEY, f"skl2onnx has no converter for {type(step).__name__}; {remedy}") from None


def _steps(estimator: Any) -> Iterator[Any]:
    """The estimator itself, or those of a pipeline."""
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            yield from _steps(step)
    elif isinstance(estimator, BaseEstimator):
        yield estimator


def _seed(estimator: Any, seed: int) -> None:
    """Set every `random_state` that the user has not."""
    for name, value in estimator.get_params().items():
        if name.split("__")[-1] == "random_state" and value is None:
            estimator.set_params(**{name: seed})


def _weight_parameter(estimator: Any) -> str:
    """The keyword under which its `fit` takes the rows' weights."""
    if isinstance(estimator, Pipeline):
        name, last_step = estimator.steps[-1]
        return f"{name}__{_weight_parameter(last_step)}"
    if isinstance(estimator, GridSearchCV):
        return _weight_parameter(estimator.estimator)
    if not has_fit_parameter(estimator, "sample_weight"):
        remedy = "remove `label.weight` and `train.class_weight`, or use another estimator"
        raise SettingError(MODEL_KEY, f"{type(estimator).__name__} takes no weights; {remedy}")
    return "sample_weight"


def _needs_positive_labels(estimator: Any) -> bool:
    texts = {value for value in estimator.get_params().values() if isinstance(value, str)}
    if texts & {"poisson", "gamma"}:
        return True
    return any(get_tags(step).target_tags.positive_only for step in _steps(estimator))
