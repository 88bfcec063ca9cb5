"""The model formats. `spec/formats.py` says which model gives which.

The module of a format that takes raw rows has `write(plan, network, path)`, and `load(path)`, which returns a `Scorer`
and uses the format's own runtime and nothing of ours.

The module of any other has the same `write`, and `score(path, blank, features)`, which gives what `Network.predict`
does. `blank` is the network without what it has learnt, for the formats that hold nothing but weights.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from shardline.tensors.backends.arrow import Array

Tensors = Mapping[str, Array]
Scorer = Callable[[Tensors], dict[str, Array]]


@dataclass(frozen=True)
class Format:
    path: str
    """Its file or folder in the artifact."""
    module_name: str
    extra: tuple[str, str] | None = None
    """A module that it needs, and the extra that installs it."""
    traced: bool = False
    """Whether it records a network's structure, which a user's own may not allow."""

    @property
    def module(self) -> Any:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
        return import_module(f"{__name__}.{self.module_name}")

    def load(self, path: Path) -> Scorer:
        return self.module.load(path)


# The first two take raw rows, and are in order of preference for scoring.
FORMATS = {
    "onnx": Format("model.onnx", "onnx_model"),
    "savedmodel": Format("saved_model", "saved_model"),
    "keras": Format("model.keras", "keras_archive", traced=True),
    "h5": Format("model.weights.h5", "h5_weights"),
    "tflite": Format("model.tflite", "litert", extra=("ai_edge_litert", "litert"), traced=True),
    "safetensors": Format("model.safetensors", "safetensors_weights"),
    "pt": Format("model.pt", "torch_weights"),
    "pt2": Format("model.pt2", "torch_program", traced=True),
    "lightgbm": Format("model.lightgbm.txt", "lightgbm_text"),
    "joblib": Format("model.joblib", "joblib_pickle"),
}
