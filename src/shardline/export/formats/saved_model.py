"""A SavedModel with the features inside."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from shardline.export.formats import Scorer, Tensors
from shardline.export.formats.examples import parse_examples
from shardline.export.networks import InTensorFlow
from shardline.features.plan import Plan
from shardline.tensors.backends.arrow import Array
from shardline.tensors.backends.tensorflow import Features


def write(plan: Plan, network: InTensorFlow, path: Path) -> None:
    features, label = Features(list(plan.serving.outputs.values())), plan.label

    def serve(raw: dict[str, Any]) -> dict[str, Any]:
        scores = network(*features(raw))
        if label.task == "regression":
            return {"value": tf.cast(scores[:, 0], tf.float64) * label.std + label.mean}
        return {"probabilities": scores, "label": tf.gather(tf.constant(label.classes), tf.argmax(scores, axis=1))}

    def serve_examples(examples: Any) -> dict[str, Any]:
        return serve(parse_examples(examples, plan.inputs))

    specs = {input.name: tf.TensorSpec((None, *input.shape), input.dtype, input.name) for input in plan.inputs}
    signatures = {
        "serving_default": tf.function(serve, input_signature=[specs], autograph=False),
        "serving_examples": tf.function(
            serve_examples, input_signature=[tf.TensorSpec([None], tf.string, "examples")], autograph=False
        ),
    }
    module = tf.Module()
    module.features, module.weights = features, network.variables
    tf.saved_model.save(module, str(path), signatures)


def load(path: Path) -> Scorer:
    model = tf.saved_model.load(str(path))

    def score(tensors: Tensors) -> dict[str, Array]:
        signature = model.signatures["serving_default"]
        specs: dict[str, Any] = signature.structured_input_signature[1]
        outputs = signature(**{name: tf.constant(values, specs[name].dtype) for name, values in tensors.items()})
        results = {name: values.numpy() for name, values in outputs.items()}
        if "label" in results:
            results["label"] = np.char.decode(results["label"].astype(bytes)).astype(object)
        return results

    return score
