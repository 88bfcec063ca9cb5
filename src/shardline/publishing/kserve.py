"""A KServe InferenceService for one version, and the folder that it points to.

KServe copies all that lies below `storageUri` into each new pod, and its servers want the model one or two folders
further down. The repository's own folders would bring every version, so each version has a copy laid out for KServe.
"""

import re
from io import StringIO
from typing import Any

from ruamel.yaml import YAML

from shardline.export.description import Description
from shardline.export.model import is_part_of
from shardline.publishing import own_server, servers
from shardline.publishing.damage import TOP_OF_VERSION
from shardline.publishing.servers import Config
from shardline.store import files
from shardline.store.repository import Repository

INFERENCE_SERVICE = "inferenceservice.yaml"
# KServe's own default is 2.6.2, which lacks operations that today's TensorFlow writes.
TENSORFLOW_SERVING_VERSION = "2.20.0"
# KServe adds words to the name, and the result must still fit in a DNS label.
_LONGEST_NAME = 50


def lay_out(repository: Repository, number: int, model: Description) -> None:
    """Fill a version's folder for KServe with what the server loads, and nothing else."""
    version = repository.folder(number)
    folder = repository.kserve_folder(number)
    if "onnx" in model.formats:
        folder = files.join(folder, repository.name)
        config = servers.triton(repository, number, model)
        files.write(files.join(folder, servers.TRITON_CONFIG), config.text.encode())
        paths = ["model.onnx"]
    else:
        paths = [path for path in files.sizes(version) if is_part_of(path, TOP_OF_VERSION)]
    for path in paths:
        files.share(files.join(version, path), files.join(folder, str(number), path))


def inference_service(repository: Repository, number: int, model: Description) -> Config:
    """The InferenceService, on the server that `publish.server` names."""
    if repository.server_resources:
        predictor, caveat = own_server.predictor(repository, repository.server_resources, model)
    else:
        predictor, caveat = _stock_predictor(repository, number, model)
    document = {
        "apiVersion": "serving.kserve.io/v1beta1",
        "kind": "InferenceService",
        "metadata": {"name": _service_name(repository.name)},
        "spec": {"predictor": predictor},
    }
    return Config(_as_yaml(document), caveat)


def _as_yaml(document: dict[str, Any]) -> str:
    """Kubernetes reads YAML 1.1, in which text like `yes` must be quoted. It takes no line that names the version."""
    yaml = YAML()
    yaml.version = (1, 1)
    text = StringIO()
    yaml.dump(document, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---\n")


def _stock_predictor(repository: Repository, number: int, model: Description) -> tuple[dict[str, Any], str | None]:
    """Triton if there is an ONNX model, and else TensorFlow Serving. With it, why a pod cannot use it, if so."""
    storage_uri = _storage_uri(repository, number)
    predictor = {
        "annotations": {"shardline-version": str(number)},
        "model": _runtime(model) | {"storageUri": storage_uri or repository.kserve_folder(number)},
    }
    return predictor, None if storage_uri else _why_unreachable(repository)


def _runtime(model: Description) -> dict[str, Any]:
    if "onnx" in model.formats:
        return {"modelFormat": {"name": "onnx"}, "runtime": "kserve-tritonserver", "protocolVersion": "v2"}
    return {
        "modelFormat": {"name": "tensorflow"},
        "runtime": "kserve-tensorflow-serving",
        "runtimeVersion": TENSORFLOW_SERVING_VERSION,
    }


def _storage_uri(repository: Repository, number: int) -> str | None:
    """The version's folder for KServe as KServe spells it, or None if a pod has no way to it."""
    folder = repository.kserve_folder(number)
    path = files.local_path(folder)
    if path and repository.volume:
        return f"pvc://{repository.volume.claim}/{path.relative_to(repository.volume.folder)}"
    uri = servers.bucket_uri(folder)
    # To KServe's S3 client the path is a prefix of keys, so without the slash version 1 would bring 10 to 19.
    return f"{uri}/" if uri else None


def _why_unreachable(repository: Repository) -> str:
    if files.local_path(repository.uri):
        return (
            "a KServe pod cannot read a local folder; to use KServe, publish to s3:// or gs://, "
            "or name the claim that holds the folder in `resources.volumes`"
        )
    scheme = repository.uri.partition("://")[0]
    return (
        f"KServe cannot read this {scheme}:// URI; to use KServe, copy the folder that `storageUri` names "
        "to S3, Cloud Storage or a claim, and put that URI there"
    )


def _service_name(name: str) -> str:
    """The model's name as a DNS label, which starts with a letter."""
    label = re.sub(r"[_.]", "-", name.lower())
    if label[0].isdigit():
        label = f"m{label}"
    return label[:_LONGEST_NAME].rstrip("-")
