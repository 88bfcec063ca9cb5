"""A Keras model, as a `Network`."""

from typing import Any

import numpy as np
import tensorflow as tf

from shardline.tensors.backends.arrow import Array
from shardline.training import trained
from shardline.training.checkpoint import Arrays
from shardline.training.keras_model import KerasModel, assign
from shardline.training.recipe import ModelSpec, Recipe
from shardline.training.trained import Stored


class KerasNetwork(KerasModel):
    def __init__(self, recipe: Recipe, spec: ModelSpec) -> None:
        super().__init__(recipe, spec)
        self.variables = [variable.value for variable in self.model.variables]

    def load(self, train: Stored) -> None:
        self.restore(trained.weights(train))

    def restore(self, weights: Arrays) -> None:
        assign(self.model.weights, weights)

    def named_weights(self) -> Arrays:
        return {f"{index:04d}/{each.path}": np.array(each.numpy()) for index, each in enumerate(self.model.weights)}

    def __call__(self, *features: Any) -> Any:
        scores = self.scores(features)
        scores = scores if self.spec.label.task == "regression" else tf.nn.softmax(scores)
        return tf.reduce_mean(scores, axis=1) if scores.shape.rank == 3 else scores

    def inputs(self, features: list[Array]) -> dict[str, Array]:
        return self.spec.named(features)

    def predict(self, features: list[Array]) -> Array:
        return np.asarray(self(*map(tf.constant, features)))

    def to_onnx(self, opset: int) -> Any:
        import tf2onnx

        fields = enumerate(self.spec.features)
        specs = [tf.TensorSpec((None, *field.shape), field.dtype, f"feature_{index}") for index, field in fields]
        return tf2onnx.convert.from_function(tf.function(self.__call__, autograph=False), specs, opset=opset)[0].graph
