"""Writing and loading a SavedModel."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from shardline.export.base import Scorer, Tensors, serves_float32
from shardline.export.formats.saved_model.examples import parse_examples
from shardline.features.plan import Plan
from shardline.models.offers import TensorFlowFunction
from shardline.tasks.backends.tensorflow import TensorFlowOps
from shardline.tasks.base import task_of
from shardline.tensors.backends.arrow import Array
from shardline.tensors.backends.tensorflow import Features
from shardline.tensors.stacking import stacked


def write(predictor: TensorFlowFunction, plan: Plan, path: Path) -> None:
    features = Features(stacked(plan.serving.outputs.values(), plan.inputs))
    task = task_of(plan.label)

    def serve(raw: dict[str, Any]) -> dict[str, Any]:
        scores = predictor.in_tensorflow(*features(raw))
        if serves_float32(task):
            scores = tf.cast(scores, tf.float32)
        return task.serve(TensorFlowOps(), scores)

    def serve_examples(examples: Any) -> dict[str, Any]:
        return serve(parse_examples(examples, plan.inputs))

    columns = {input.name: tf.TensorSpec((None, *input.shape), input.dtype, input.name) for input in plan.inputs}
    examples = tf.TensorSpec([None], tf.string, "examples")
    signatures = {
        "serving_default": tf.function(serve, input_signature=[columns], autograph=False),
        "serving_examples": tf.function(serve_examples, input_signature=[examples], autograph=False),
    }
    module = tf.Module()
    module.features = features
    module.weights = predictor.tensorflow_variables()
    tf.saved_model.save(module, str(path), signatures)


def load(path: Path) -> Scorer:
    model = tf.saved_model.load(str(path))

    def score(tensors: Tensors) -> dict[str, Array]:
        # Looked up at each call, so that the function keeps the model, and with it the variables, alive.
        signature = model.signatures["serving_default"]
        _, specs = signature.structured_input_signature
        outputs = signature(**{name: tf.constant(values, specs[name].dtype) for name, values in tensors.items()})
        return {name: _as_array(tensor) for name, tensor in outputs.items()}

    return score


def _as_array(tensor: Any) -> Array:
    if tensor.dtype == tf.string:
        return np.char.decode(tensor.numpy().astype(bytes)).astype(object)
    return tensor.numpy()
