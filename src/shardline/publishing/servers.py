"""The files that tell each server which version to serve, and how."""

import json
import re
from collections.abc import Iterator
from io import StringIO
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from shardline.export.description import Description
from shardline.store import files
from shardline.store.repository import Repository

_TRITON_TYPES = {"float64": "TYPE_FP64", "string": "TYPE_STRING"}
_PROTOCOL_TYPES = {"float64": "FP64", "string": "BYTES"}


def configs(repository: Repository, number: int, model: Description) -> Iterator[tuple[str, str | None]]:
    """Each file's name and text, or None if the model has no format for that server."""
    onnx, saved_model = "onnx" in model.formats, "savedmodel" in model.formats
    yield "inferenceservice.yaml", _inference_service(repository, number, onnx)
    yield "models.config", _tensorflow_serving(repository, number) if saved_model else None
    yield "config.pbtxt", _triton(repository.name, number, model) if onnx else None


def v2_request(model: Description, sample: dict[str, Any]) -> dict[str, Any]:
    """The export's sample request in the Open Inference Protocol, which Triton and KServe speak."""
    inputs = []
    for input in model.inputs:
        values = np.array(sample["inputs"][input.name], object)
        tensor = {"shape": values.shape, "datatype": _PROTOCOL_TYPES[input.dtype], "data": values.ravel().tolist()}
        inputs.append({"name": input.name, **tensor})
    return {"inputs": inputs}


def _triton(name: str, number: int, model: Description) -> str:
    def tensor(kind: str, name: str, data_type: str, *shape: int) -> str:
        return f'{kind} {{ name: "{name}" data_type: {data_type} dims: {[-1, *shape]} }}'

    lines = [f'name: "{name}"', 'backend: "onnxruntime"', "max_batch_size: 0"]
    lines.append(f"version_policy {{ specific {{ versions: {number} }} }}")
    lines += [tensor("input", input.name, _TRITON_TYPES[input.dtype], *input.shape) for input in model.inputs]
    if model.classes:
        lines.append(tensor("output", "probabilities", "TYPE_FP32", len(model.classes)))
    lines.append(tensor("output", "label", "TYPE_STRING") if model.classes else tensor("output", "value", "TYPE_FP64"))
    return "\n".join([*lines, ""])


def _tensorflow_serving(repository: Repository, number: int) -> str:
    fields = [
        f'name: "{repository.name}"',
        f"base_path: {json.dumps(repository.uri, ensure_ascii=False)}",
        'model_platform: "tensorflow"',
        f"model_version_policy {{ specific {{ versions: {number} }} }}",
    ]
    return "\n".join(["model_config_list {", "  config {", *(f"    {field}" for field in fields), "  }", "}", ""])


def _inference_service(repository: Repository, number: int, onnx: bool) -> str:
    uri = repository.base if onnx else repository.uri
    path = files.local_path(uri)
    model: dict[str, Any] = {"modelFormat": {"name": "tensorflow"}}
    if onnx:
        # Triton takes the folder above the model's, which may hold other models too.
        only_this = ["--model-control-mode=explicit", f"--load-model={repository.name}"]
        model = {"modelFormat": {"name": "onnx"}, "protocolVersion": "v2", "args": only_this}
    # KServe copies the files when a pod starts. A changed annotation starts new pods.
    predictor = {"annotations": {"shardline-version": str(number)}}
    document = {
        "apiVersion": "serving.kserve.io/v1beta1",
        "kind": "InferenceService",
        "metadata": {"name": re.sub(r"^(?=\d)", "m", re.sub(r"[_.]", "-", repository.name.lower()))[:50].rstrip("-")},
        "spec": {"predictor": {**predictor, "model": {**model, "storageUri": path.as_uri() if path else uri}}},
    }
    YAML().dump(document, text := StringIO())
    return text.getvalue()
