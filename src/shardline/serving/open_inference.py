"""The Open Inference Protocol, which KServe and Triton speak: a model's metadata, and inference."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from shardline.errors import unknown
from shardline.serving import json_bodies, tensor_inputs, wire_tensors
from shardline.serving.answers import Answer
from shardline.serving.following import Served
from shardline.serving.refusals import JSON, RequestError, check_row_count
from shardline.serving.rows import Scored
from shardline.serving.wire_tensors import DATATYPES, InputTensor
from shardline.tasks.base import Output, task_of
from shardline.tensors.backends.arrow import Array
from shardline.tensors.inputs import Input
from shardline.version import __version__

SERVER_METADATA = {"name": "shardline", "version": __version__, "extensions": ["binary_tensor_data"]}

_JSON_LENGTH = "inference-header-content-length"
_LONGEST_LENGTH = 12
_FORM = '{"inputs": [{"name": "COLUMN", "shape": [ROWS], "datatype": "FP64", "data": [...]}, ...]}'


class _OutputParameters(msgspec.Struct):
    binary_data: bool | None = None
    classification: int = 0


class _RequestedOutput(msgspec.Struct):
    name: str
    parameters: _OutputParameters | None = None


class _Parameters(msgspec.Struct):
    binary_data_output: bool = False
    source_columns: bool = False
    """Ours: the inputs are the source's columns, even if they look like the export's tensors."""


class _Request(msgspec.Struct):
    inputs: list[InputTensor]
    id: str | None = None
    parameters: _Parameters | None = None
    outputs: list[_RequestedOutput] | None = None


def model_metadata(served: Served, versions: Sequence[str]) -> dict[str, Any]:
    """The export's own tensors, as Triton would list them. `parameters` names the columns that can stand for them."""
    description = served.scorer.model.description
    return {
        "name": served.name,
        "versions": versions,
        "platform": "shardline",
        "inputs": [_tensor_metadata(input) for input in description.inputs],
        "outputs": [_tensor_metadata(output) for output in task_of(description.label).outputs],
        "parameters": {"source_columns": [column.name for column in served.scorer.columns]},
    }


def answer(served: Served, body: bytes, headers: Mapping[str, str], most_rows: int) -> Answer:
    json_length = _json_length(headers, len(body))
    request = json_bodies.decode(body[:json_length], _Request, _blame_item, _FORM)
    parameters = request.parameters or _Parameters()
    outputs = _wanted_outputs(served, request.outputs, parameters.binary_data_output)
    row_count = _row_count(request.inputs)
    check_row_count(row_count, most_rows)

    arrays = _read_inputs(request.inputs, body[json_length:])
    scorer = served.scorer
    are_inputs = not parameters.source_columns and tensor_inputs.are_exported_inputs(request.inputs, scorer)
    if are_inputs:
        scored, sent_rows = tensor_inputs.score_exported_inputs(arrays, scorer)
    else:
        scored, sent_rows = tensor_inputs.score_source_columns(arrays, scorer)

    document: dict[str, Any] = {"model_name": served.name, "model_version": served.version}
    if request.id:
        document["id"] = request.id
    document["outputs"], binary = _write_outputs(scored, outputs)
    text = msgspec.json.encode(document)
    media_type = "application/octet-stream" if binary else JSON
    length = {_JSON_LENGTH: str(len(text))} if binary else {}
    return Answer(text + binary, scored, row_count, sent_rows, request.id, are_inputs, media_type, length)


def _tensor_metadata(tensor: Input | Output) -> dict[str, Any]:
    return {"name": tensor.name, "datatype": DATATYPES[tensor.dtype], "shape": [-1, *tensor.shape]}


def _json_length(headers: Mapping[str, str], body_bytes: int) -> int:
    """How much of the body is JSON. Binary tensors follow that."""
    text = headers.get(_JSON_LENGTH)
    if text is None:
        return body_bytes
    if not text.isdecimal() or len(text) > _LONGEST_LENGTH or int(text) > body_bytes:
        raise RequestError(f"the header {_JSON_LENGTH} is {text!r}, but the body has {body_bytes:,} bytes")
    return int(text)


def _row_count(inputs: Sequence[InputTensor]) -> int:
    if not inputs:
        raise RequestError(f"the request has no inputs; send {_FORM}")
    first = inputs[0]
    for tensor in inputs:
        if tensor.shape[0] != first.shape[0]:
            raise tensor.error(f"its shape is {tensor.shape}, but that of {first.name!r} is {first.shape}")
    return first.shape[0]


def _read_inputs(inputs: Sequence[InputTensor], binary: bytes) -> dict[str, Array]:
    declared = sum(tensor.binary_size or 0 for tensor in inputs)
    if declared != len(binary):
        raise RequestError(f"the inputs declare {declared:,} bytes of binary data, but {len(binary):,} follow the JSON")
    arrays = {}
    start = 0
    for tensor in inputs:
        if tensor.name in arrays:
            raise tensor.error("it is given twice")
        if tensor.binary_size is None:
            arrays[tensor.name] = wire_tensors.read(tensor, None)
        else:
            arrays[tensor.name] = wire_tensors.read(tensor, binary[start : start + tensor.binary_size])
            start += tensor.binary_size
    return arrays


def _wanted_outputs(served: Served, requested: list[_RequestedOutput] | None, all_binary: bool) -> dict[Output, bool]:
    """The outputs to send, and whether each goes as bytes."""
    outputs = {output.name: output for output in task_of(served.scorer.model.description.label).outputs}
    if not requested:
        return dict.fromkeys(outputs.values(), all_binary)
    wanted = {}
    for output in requested:
        parameters = output.parameters or _OutputParameters()
        if output.name not in outputs:
            raise RequestError(unknown("output", output.name[:100], outputs))
        if parameters.classification:
            raise RequestError("Triton's `classification` extension is not served; ask for the output `label`")
        wanted[outputs[output.name]] = all_binary if parameters.binary_data is None else parameters.binary_data
    return wanted


def _write_outputs(scored: Scored, outputs: Mapping[Output, bool]) -> tuple[list[dict[str, Any]], bytes]:
    """The outputs for the response's JSON, and the bytes that follow it."""
    tensors = []
    binary = b""
    for output, as_bytes in outputs.items():
        values = scored.outputs[output.name]
        tensor: dict[str, Any] = {"name": output.name, "datatype": DATATYPES[output.dtype], "shape": values.shape}
        if as_bytes:
            content = wire_tensors.as_bytes(values, output.dtype)
            tensor["parameters"] = {"binary_data_size": len(content)}
            binary += content
        else:
            tensor["data"] = wire_tensors.as_list(values)
        tensors.append(tensor)
    return tensors, binary


def _blame_item(document: Any) -> None:
    inputs = document.get("inputs") if isinstance(document, dict) else None
    if not isinstance(inputs, list):
        return
    for tensor in inputs:
        if isinstance(tensor, dict) and isinstance(tensor.get("data"), list):
            for path, problem in json_bodies.faults(tensor["data"]):
                raise RequestError.at(problem, _row_of(int(path[0]), tensor), str(tensor.get("name")))


def _row_of(index: int, tensor: dict[str, Any]) -> int | None:
    """The row of an item of `data`, which is flat or has an item a row. None if the shape does not tell."""
    shape = tensor.get("shape")
    rows = shape[0] if isinstance(shape, list) and shape else None
    if not isinstance(rows, float) or not 1 <= rows < math.inf:
        return None
    return index * int(rows) // len(tensor["data"])
