"""The network as a LiteRT model, in built-in operators only."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shardline.errors import SettingError
from shardline.export.base import ExportFormat
from shardline.installation import Extra
from shardline.models.offers import KerasModel
from shardline.tasks.base import task_of

if TYPE_CHECKING:
    from shardline.features.plan import Plan
    from shardline.tensors.backends.arrow import Array


class LiteRt(ExportFormat):
    name = "tflite"
    path = "model.tflite"
    needs = KerasModel
    libraries = ("tensorflow",)
    extra = Extra("litert", "ai_edge_litert")
    records_structure = True

    def write(self, predictor: KerasModel, plan: Plan, path: Path) -> None:
        import tensorflow as tf

        spec = predictor.spec
        output = task_of(spec.label).scores_name

        def serve(features: dict[str, Any]) -> dict[str, Any]:
            return {output: predictor.in_tensorflow(*spec.in_order(features))}

        inputs = {field.name: tf.TensorSpec((None, *field.shape), field.dtype, field.name) for field in spec.features}
        module = tf.Module()
        module.weights = predictor.tensorflow_variables()
        with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
            tf.saved_model.save(module, folder, tf.function(serve, input_signature=[inputs], autograph=False))
            converter = tf.lite.TFLiteConverter.from_saved_model(folder)
            try:
                content = converter.convert()
            except Exception as error:  # The class of its errors is not public.
                raise SettingError(("export",), f"LiteRT cannot hold the network: {_cause(error)}") from None
        path.write_bytes(content)

    def score(self, path: Path, blank: KerasModel, features: list[Array]) -> Array:
        from ai_edge_litert.interpreter import Interpreter

        run = Interpreter(model_path=str(path)).get_signature_runner()
        return run(**blank.inputs(features))[task_of(blank.spec.label).scores_name]


def _cause(error: Exception) -> str:
    """The one telling line of the converter's long report."""
    missing_operators = re.search(r"TF Select ops: (.*)", str(error))
    if missing_operators:
        return f"it has no {missing_operators[1]}"
    return str(error).strip().partition("\n")[0]
