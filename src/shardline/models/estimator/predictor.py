"""An estimator, as the exports see it."""

from importlib import import_module
from typing import Any

import numpy as np
import skl2onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import BaseEstimator, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler

from shardline.errors import SettingError
from shardline.models import user_function
from shardline.models.estimator import storage
from shardline.models.matrix.family import MatrixPredictor
from shardline.models.offers import SklearnEstimator, Stored
from shardline.tensors.backends.arrow import Array
from shardline.tensors.backends.onnx import OPSETS, Builder, Name
from shardline.training.model_spec import ModelSpec
from shardline.training.recipe import MODEL_KEY, Recipe

_LONGEST_CAUSE = 300


class EstimatorPredictor(MatrixPredictor, SklearnEstimator):
    def __init__(self, recipe: Recipe, spec: ModelSpec) -> None:
        super().__init__(recipe, spec)
        # This runs the user's module, which defines its classes and registers its converters.
        self.model = _unfitted(recipe, spec)

    def load(self, stored: Stored) -> None:
        self.model = storage.loads(stored.read(storage.ESTIMATOR), storage.trusted_packages(self.model))

    def scores(self, values: Array) -> Array:
        if is_classifier(self.model):
            return self.model.predict_proba(values) @ self._class_places()
        label = self.spec.label
        regressor, offset = _without_centring(self.model)
        predictions = regressor.predict(values).reshape(-1, 1).astype(float)
        return (predictions + (offset - label.mean)) / label.std

    def add_onnx_scores(self, builder: Builder, values: Name) -> Name:
        if is_classifier(self.model):
            *_, probabilities = builder.splice(self._convert(self.model, {"zipmap": False}), "estimator", [values])
            return builder.node("MatMul", builder.cast(probabilities, "float32"), builder.tensor(self._class_places()))
        label = self.spec.label
        regressor, offset = _without_centring(self.model)
        predictions, *_ = builder.splice(self._convert(regressor, None), "estimator", [values])
        column = builder.cast(builder.node("Reshape", predictions, builder.tensor([-1, 1])), "float64")
        return builder.divide(builder.add(column, builder.constant(offset - label.mean)), builder.constant(label.std))

    def _class_places(self) -> Array:
        """A matrix from the classes that the train split holds to all the label's classes."""
        every_class = np.arange(len(self.spec.label.classes))
        return (self.model.classes_[:, None] == every_class).astype(np.float32)

    def _convert(self, estimator: Any, options: dict[str, bool] | None) -> Any:
        """Its ONNX graph."""
        inputs = [("feature_0", FloatTensorType([None, len(self.matrix.names)]))]
        opsets = {opset.domain: opset.version for opset in OPSETS}
        try:
            return skl2onnx.convert_sklearn(estimator, initial_types=inputs, options=options, target_opset=opsets).graph
        except (RuntimeError, ValueError, TypeError, NameError, AttributeError) as error:
            cause = str(error).strip().splitlines()[0][:_LONGEST_CAUSE]
            raise SettingError(MODEL_KEY, f"skl2onnx cannot convert the {type(estimator).__name__}: {cause}") from None


def with_centring(regressor: Any) -> Any:
    """A regressor that learns the labels' distance from their mean."""
    return TransformedTargetRegressor(regressor, transformer=StandardScaler(with_std=False))


def _without_centring(regressor: Any) -> tuple[Any, float]:
    """A fitted regressor without the wrapper of `with_centring`, and what that adds to its predictions."""
    scaler = regressor.transformer_ if isinstance(regressor, TransformedTargetRegressor) else None
    if isinstance(scaler, StandardScaler) and scaler.with_mean and not scaler.with_std:
        return regressor.regressor_, float(scaler.mean_[0])
    return regressor, 0.0


def _unfitted(recipe: Recipe, spec: ModelSpec) -> Any:
    if recipe.settings.module:
        return user_function.call(recipe, spec, BaseEstimator)
    module, _, name = recipe.settings.model.partition(":")
    try:
        estimator_class = getattr(import_module(module), name)
    except (ImportError, AttributeError):
        raise SettingError(MODEL_KEY, f"scikit-learn has no {module}.{name}") from None
    try:
        return estimator_class(**recipe.settings.options)
    except TypeError as error:
        raise SettingError(("train", "options"), str(error)) from None
