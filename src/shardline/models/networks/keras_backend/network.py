"""A Keras model as the trainer and the exports use it."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shardline.models.networks.keras_backend.weights import read_weights
from shardline.models.networks.network import Network
from shardline.models.networks.weights import LayerWeights
from shardline.models.offers import KerasModel
from shardline.shards.rows import Rows
from shardline.tasks.backends.tensorflow import TensorFlowOps
from shardline.tasks.base import task_of
from shardline.tensors.backends.arrow import Array
from shardline.training.model_spec import ModelSpec
from shardline.training.npz import Arrays


class KerasNetwork(Network, KerasModel):
    def __init__(self, make_model: Callable[[], keras.Model], spec: ModelSpec, seed: int) -> None:
        keras.utils.set_random_seed(seed)
        self.model = make_model()
        self.spec = spec
        self._task = task_of(spec.label)

    def call_model(self, rows: Rows) -> Array:
        return tf.cast(self.model(rows, training=False), tf.float32).numpy()

    def logits(self, features: Sequence[Any], training: bool = False) -> Any:
        """From the features in order to [batch, outputs], or to [batch, members, outputs]."""
        logits = tf.cast(self.model(self.spec.named(features), training=training), tf.float32)
        if logits.shape.rank == 1:
            logits = logits[:, None]
        if logits.shape[-1] == 1 and self.spec.outputs == 2:  # The positive class's logit alone.
            return tf.concat([tf.zeros_like(logits), logits], axis=-1)
        return logits

    def in_tensorflow(self, *features: Any) -> Any:
        scores = self._task.activate(TensorFlowOps(), self.logits(features))
        is_ensemble = scores.shape.rank == 3
        return tf.reduce_mean(scores, axis=1) if is_ensemble else scores

    def tensorflow_variables(self) -> list[Any]:
        return [variable.value for variable in self.model.variables]

    def inputs(self, features: list[Array]) -> dict[str, Array]:
        return self.spec.named(features)

    def predict(self, features: list[Array]) -> Array:
        return np.asarray(self.in_tensorflow(*map(tf.constant, features)))

    def named_weights(self) -> Arrays:
        weights = enumerate(self.model.weights)
        return {f"{index:04d}/{variable.path}": np.array(variable.numpy()) for index, variable in weights}

    def layer_weights(self) -> LayerWeights:
        return read_weights(self.model, self.spec)

    def restore(self, weights: Arrays) -> None:
        assign(self.model.weights, weights)

    def convert_to_onnx(self, opset: int) -> Any:
        import tf2onnx

        fields = enumerate(self.spec.features)
        specs = [tf.TensorSpec((None, *field.shape), field.dtype, f"feature_{index}") for index, field in fields]
        function = tf.function(self.in_tensorflow, autograph=False)
        model, _ = tf2onnx.convert.from_function(function, specs, opset=opset)
        return model.graph


def values_of(variables: Sequence[Any]) -> Arrays:
    """Copies, named by position, because Keras numbers its layers' names anew in each process."""
    return {str(index): np.array(variable.numpy()) for index, variable in enumerate(variables)}


def assign(variables: Sequence[Any], arrays: Arrays) -> None:
    for variable, values in zip(variables, arrays.values(), strict=True):
        variable.assign(values)
