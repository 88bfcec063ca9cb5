"""The files that tell Triton and TensorFlow Serving which version to serve, and how."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardline.export.description import Description
from shardline.store import files
from shardline.store.repository import Repository
from shardline.tasks.base import task_of

TRITON_CONFIG = "config.pbtxt"
TENSORFLOW_SERVING_CONFIG = "models.config"
_TRITON_TYPES = {"float32": "TYPE_FP32", "float64": "TYPE_FP64", "string": "TYPE_STRING"}
_PROTOCOL_TYPES = {"float64": "FP64", "string": "BYTES"}
# fsspec knows two names for each of these stores, and the servers only one.
_BUCKET_SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs"}


@dataclass(frozen=True)
class Config:
    """A server's configuration file."""

    text: str
    caveat: str | None = None
    """Why the stock server cannot use the file as it is, and what to do."""

    @property
    def comment(self) -> bytes:
        """The caveat as the file's first line. YAML and protobuf's text format both take such a comment."""
        return f"# {self.caveat}\n".encode() if self.caveat else b""

    def stored(self) -> bytes:
        return self.comment + self.text.encode()


def bucket_uri(uri: str) -> str | None:
    """A URI in S3 or Cloud Storage as the servers spell it, or None for any other."""
    scheme, _, path = uri.partition("://")
    return f"{_BUCKET_SCHEMES[scheme]}://{path}" if scheme in _BUCKET_SCHEMES else None


def v2_request(model: Description, sample: dict[str, Any]) -> dict[str, Any]:
    """The export's sample request in the Open Inference Protocol, which Triton and KServe speak."""
    inputs = []
    for input in model.inputs:
        values = np.array(sample["inputs"][input.name], object)
        tensor = {"shape": values.shape, "datatype": _PROTOCOL_TYPES[input.dtype], "data": values.ravel().tolist()}
        inputs.append({"name": input.name, **tensor})
    return {"inputs": inputs}


def triton(repository: Repository, number: int, model: Description) -> Config:
    """Triton's configuration. It names no path, so it suits every store."""
    lines = [
        f'name: "{repository.name}"',
        'backend: "onnxruntime"',
        "max_batch_size: 0",
        f"version_policy {{ specific {{ versions: {number} }} }}",
    ]
    for input in model.inputs:
        lines.append(_triton_tensor("input", input.name, input.dtype, input.shape))
    for output in task_of(model.label).outputs:
        lines.append(_triton_tensor("output", output.name, output.dtype, output.shape))
    return Config("\n".join([*lines, ""]))


def _triton_tensor(kind: str, name: str, dtype: str, shape: tuple[int, ...]) -> str:
    return f'{kind} {{ name: "{name}" data_type: {_TRITON_TYPES[dtype]} dims: {[-1, *shape]} }}'


def tensorflow_serving(repository: Repository, number: int) -> Config:
    """TensorFlow Serving's configuration. For a store that the server cannot open, it names a local copy."""
    base_path = _tensorflow_path(repository.uri)
    caveat = None
    if base_path is None:
        base_path = f"/models/{repository.name}"
        caveat = (
            "TensorFlow Serving opens only local folders and gs://; "
            f"to use it, keep a copy of {repository.uri} at {base_path} on its machine"
        )
    lines = [
        "model_config_list {",
        "  config {",
        f'    name: "{repository.name}"',
        f"    base_path: {json.dumps(base_path, ensure_ascii=False)}",
        '    model_platform: "tensorflow"',
        f"    model_version_policy {{ specific {{ versions: {number} }} }}",
        "  }",
        "}",
    ]
    return Config("\n".join([*lines, ""]), caveat)


def _tensorflow_path(uri: str) -> str | None:
    """A folder as TensorFlow Serving spells it, or None if the stock server has no client for its store."""
    path = files.local_path(uri)
    if path:
        return str(path)
    in_bucket = bucket_uri(uri)
    return in_bucket if in_bucket and in_bucket.startswith("gs://") else None
