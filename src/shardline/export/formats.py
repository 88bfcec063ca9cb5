"""The model formats. Each has a module that writes it and a function that loads it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardline.features.backends.arrow import Array

Tensors = Mapping[str, Array]
Scorer = Callable[[Tensors], dict[str, Array]]


@dataclass(frozen=True)
class Format:
    path: str
    """Its file or folder in the artifact."""
    writer: str
    """A module with `write(plan, network, path)`."""
    load: Callable[[Path], Scorer]
    """Uses the format's own runtime, and nothing of ours."""
    tensorflow: bool


def _load_onnx(path: Path) -> Scorer:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda tensors: dict(zip(names, session.run(names, dict(tensors)), strict=True))


def _load_saved_model(path: Path) -> Scorer:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow as tf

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


# In order of preference for scoring.
FORMATS = {
    "onnx": Format("model.onnx", "shardline.export.onnx_model", _load_onnx, tensorflow=False),
    "savedmodel": Format("saved_model", "shardline.export.saved_model", _load_saved_model, tensorflow=True),
}
