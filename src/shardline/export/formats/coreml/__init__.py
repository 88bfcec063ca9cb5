"""A built-in network as a Core ML program in float32.

Trees are not offered. Core ML's tree ensemble has no test for a set of ids, and a node may have only one parent. So
each split on a category would have to repeat the whole tree below it.
"""

from __future__ import annotations

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shardline.export.base import ExportFormat
from shardline.installation import Extra
from shardline.models.offers import PlainLayers

if TYPE_CHECKING:
    from shardline.features.plan import Plan
    from shardline.tensors.backends.arrow import Array

_HAS_CORE_ML = sys.platform == "darwin"


class CoreMl(ExportFormat):
    name = "coreml"
    path = "model.mlpackage"
    needs = PlainLayers
    extra = Extra("coreml", "coremltools")
    stand_in = None if _HAS_CORE_ML else "coremltools' own operators, and not in Core ML, which needs macOS"

    def write(self, predictor: PlainLayers, plan: Plan, path: Path) -> None:
        import_coremltools()
        from shardline.export.formats.coreml import program

        program.convert(predictor.to_layer_graph(), plan.label).save(str(path))

    def score(self, path: Path, blank: PlainLayers, features: list[Array]) -> Array:
        import_coremltools()
        from shardline.export.formats.coreml import running

        run = running.in_core_ml if _HAS_CORE_ML else running.by_value_inference
        return run(path, list(blank.spec.named(features).values()))


def import_coremltools() -> None:
    """Import it without any framework that is not loaded yet.

    It would import each one that is installed, and PyTorch's exporter crashes in a process that has TensorFlow.
    """
    hidden = [name for name in ("tensorflow", "torch") if name not in sys.modules]
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(hidden))  # Importing a module that is None raises an ImportError.
    try:
        import_module("coremltools")
    finally:
        for name in hidden:
            del modules[name]
