"""The network as a LiteRT model, in built-in operators only."""

import re
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tensorflow.lite.python.convert_phase import ConverterError

from shardline.errors import SettingError
from shardline.export.networks.keras_network import KerasNetwork
from shardline.features.plan import Plan
from shardline.tensors.backends.arrow import Array


def write(plan: Plan, network: KerasNetwork, path: Path) -> None:
    fields, output = network.spec.features, _output(network)

    def serve(features: dict[str, Any]) -> dict[str, Any]:
        return {output: network(*network.spec.in_order(features))}

    specs = {field.name: tf.TensorSpec((None, *field.shape), field.dtype, field.name) for field in fields}
    module = tf.Module()
    module.weights = network.variables
    with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
        tf.saved_model.save(module, folder, tf.function(serve, input_signature=[specs], autograph=False))
        try:
            path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())
        except ConverterError as error:
            lacking = re.search(r"TF Select ops: (.*)", str(error))
            cause = f"it has no {lacking[1]}" if lacking else str(error).strip().splitlines()[0]
            raise SettingError(("export",), f"LiteRT cannot hold the network: {cause}") from None


def score(path: Path, blank: KerasNetwork, features: list[Array]) -> Array:
    run = Interpreter(model_path=str(path)).get_signature_runner()
    return run(**blank.inputs(features))[_output(blank)]


def _output(network: KerasNetwork) -> str:
    return "probabilities" if network.spec.label.classes else "standard_value"
