"""The trained network, as the exports and the parity check see it. Runs in a process of its own."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shardline import progress
from shardline.export.formats import FORMATS
from shardline.features.backends.arrow import Array
from shardline.features.inputs import tensor_names
from shardline.features.plan import Plan
from shardline.features.schema import Schema
from shardline.store.artifact import Artifact
from shardline.training.keras_loop import MODEL


class Network:
    def __init__(self, model: Any, schema: Schema) -> None:
        self._model, self._schema = model, schema
        self._names = tensor_names(field.name for field in schema.features)
        self.variables = [variable.value for variable in model.weights]

    def __call__(self, *features: Any) -> Any:
        """From the features in order to probabilities, or to the label in standard deviations as [batch, 1]."""
        named = {self._names[field.name]: values for field, values in zip(self._schema.features, features, strict=True)}
        scores = self._model(named, training=False)
        return scores if self._schema.label.task == "regression" else tf.nn.softmax(scores)

    def to_onnx(self, opset: int) -> Any:
        """A graph of `__call__`, whose inputs are feature_0, feature_1, ..."""
        import tf2onnx

        fields = enumerate(self._schema.features)
        specs = [tf.TensorSpec((None, *field.shape), field.dtype, f"feature_{index}") for index, field in fields]
        return tf2onnx.convert.from_function(tf.function(self.__call__, autograph=False), specs, opset=opset)[0].graph


def export(transform: Artifact, train: Artifact, formats: Sequence[str], folder: Path, features: list[Array]) -> Array:
    """Write each format into `folder`. Returns what the trainer's own model gives for `features`."""
    plan = Plan.of(transform)
    with train.staged(str(Path(MODEL).parent)) as staged:
        network = Network(keras.saving.load_model(staged / Path(MODEL).name, compile=False), plan.shard_schema)
    for name in formats:
        progress.update(f"writing {name}")
        import_module(FORMATS[name].writer).write(plan, network, folder / FORMATS[name].path)
    return np.asarray(network(*map(tf.constant, features)))
