"""A built-in network as GGUF: its weights, and in the metadata the steps that compute with them.

docs/reference/export-formats.md describes the keys. examples/ggml/predict.c runs such a file with ggml.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from shardline.export.base import ExportFormat
from shardline.installation import Extra
from shardline.lazy import np
from shardline.models.offers import PlainLayers
from shardline.tasks.base import task_of

if TYPE_CHECKING:
    from shardline.features.plan import Plan
    from shardline.models.layer_graph import LayerGraph
    from shardline.tasks.label import Label
    from shardline.tensors.backends.arrow import Array

FORMAT_VERSION = 1


class Gguf(ExportFormat):
    name = "gguf"
    path = "model.gguf"
    needs = PlainLayers
    extra = Extra("gguf", "gguf")
    stand_in = "NumPy, from what gguf's reader finds in the file, and not in ggml"

    def write(self, predictor: PlainLayers, plan: Plan, path: Path) -> None:
        from gguf import GGUFWriter

        graph = predictor.to_layer_graph()
        writer = GGUFWriter(path, arch="shardline")
        writer.add_uint32("shardline.format_version", FORMAT_VERSION)
        _add_label(writer, plan.label)
        _add_graph(writer, graph)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def score(self, path: Path, blank: PlainLayers, features: list[Array]) -> Array:
        return read_graph(path).run(blank.spec.named(features))


def read_graph(path: Path) -> LayerGraph:
    from gguf import GGUFReader

    from shardline.models.layer_graph import GraphInput, LayerGraph, Step

    reader = GGUFReader(path)

    def value(key: str) -> Any:
        return reader.fields[f"shardline.{key}"].contents()

    inputs = zip(value("input.names"), value("input.types"), value("input.widths"), strict=True)
    steps = []
    for name in value("step.names"):
        key = f"step.{name}"
        steps.append(Step(name, value(f"{key}.op"), tuple(value(f"{key}.operands")), tuple(value(f"{key}.shape"))))
    constants = {tensor.name: np.array(tensor.data) for tensor in reader.tensors}
    return LayerGraph([GraphInput(*input) for input in inputs], constants, steps)


def _add_label(writer: Any, label: Label) -> None:
    task = task_of(label)
    writer.add_string("shardline.label.task", label.task)
    writer.add_float64("shardline.label.mean", label.mean)
    writer.add_float64("shardline.label.std", label.std)
    if task.prediction_names:
        writer.add_array("shardline.label.names", task.prediction_names)


def _add_graph(writer: Any, graph: LayerGraph) -> None:
    writer.add_array("shardline.input.names", [input.name for input in graph.inputs])
    writer.add_array("shardline.input.types", [input.dtype for input in graph.inputs])
    writer.add_array("shardline.input.widths", [input.width for input in graph.inputs])
    writer.add_array("shardline.step.names", [step.name for step in graph.steps])
    for step in graph.steps:
        key = f"shardline.step.{step.name}"
        writer.add_string(f"{key}.op", step.op)
        writer.add_array(f"{key}.operands", list(step.operands))
        writer.add_array(f"{key}.shape", list(step.shape))
    for name, values in graph.constants.items():
        writer.add_tensor(name, values)
