"""A trained Keras model, as a `Network`."""

from typing import Any

import numpy as np
import tensorflow as tf

from shardline.features.backends.arrow import Array
from shardline.training.checkpoint import Arrays
from shardline.training.keras_model import KerasModel, assign
from shardline.training.recipe import ModelSpec, Recipe


class KerasNetwork:
    def __init__(self, recipe: Recipe, spec: ModelSpec, weights: Arrays) -> None:
        tf.config.set_visible_devices([], "GPU")  # A GPU's TF32 arithmetic is too coarse for the parity check.
        self._network, self._spec = KerasModel(recipe, spec), spec
        assign(self._network.model.weights, weights)
        self.variables = [variable.value for variable in self._network.model.variables]

    def __call__(self, *features: Any) -> Any:
        scores = self._network.scores(features)
        return scores if self._spec.label.task == "regression" else tf.nn.softmax(scores)

    def predict(self, features: list[Array]) -> Array:
        return np.asarray(self(*map(tf.constant, features)))

    def to_onnx(self, opset: int) -> Any:
        import tf2onnx

        fields = enumerate(self._spec.features)
        specs = [tf.TensorSpec((None, *field.shape), field.dtype, f"feature_{index}") for index, field in fields]
        return tf2onnx.convert.from_function(tf.function(self.__call__, autograph=False), specs, opset=opset)[0].graph
