"""The part of an InferenceService that runs `shardline serve` on a repository.

The server reads the repository itself and follows its versions, so this names none, and needs applying only once.
"""

from shardline.cluster.pods import Object
from shardline.cluster.specs import Pod, unexpanded, without_empty
from shardline.export.description import Description
from shardline.spec.resources import SERVER, ResourceSettings
from shardline.store import files
from shardline.store.repository import Repository, volume_holding

# KServe looks for a container of this name, and by default sends requests to this port.
_CONTAINER_NAME = "kserve-container"
_PORT = 8080
# It tells KServe which path to give in the service's address.
_PROTOCOL_VARIABLE = {"PROTOCOL": "v2"}
_PROBE_SECONDS = 5
# The port opens only once the model and its joins' tables are loaded.
_SECONDS_TO_START = 600
# Requests still arrive for a moment after a pod is told to stop, and SIGTERM closes the port.
_SECONDS_TO_DRAIN = 5


def predictor(repository: Repository, resources: ResourceSettings, model: Description) -> tuple[Object, str | None]:
    """The InferenceService's `predictor`, and why its pod cannot use it, if so."""
    given = resources.of(SERVER)
    image_kind = "serve" if "onnx" in model.formats else "tensorflow"
    chosen = {
        "image": given.image or resources.image_named(image_kind),
        "env": given.env | _PROTOCOL_VARIABLE,
        "gpus": 0,
    }
    pod = Pod.of_step(given.model_copy(update=chosen))
    pod.drop_privileges()
    container = {
        "name": _CONTAINER_NAME,
        "command": ["shardline", "serve", unexpanded(repository.uri), "--host", "0.0.0.0", "--port", str(_PORT)],
        **without_empty(pod.container),
        "ports": [{"containerPort": _PORT, "protocol": "TCP"}],
        "startupProbe": _probe("live") | {"failureThreshold": _SECONDS_TO_START // _PROBE_SECONDS},
        "readinessProbe": _probe("ready"),
        "livenessProbe": _probe("live"),
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", str(_SECONDS_TO_DRAIN)]}}},
    }
    return {"containers": [container], **pod.spec}, _why_unreachable(repository, given.volumes)


def _probe(state: str) -> Object:
    request = {"path": f"/v2/health/{state}", "port": _PORT}
    return {"httpGet": request, "periodSeconds": _PROBE_SECONDS, "timeoutSeconds": _PROBE_SECONDS}


def _why_unreachable(repository: Repository, volumes: dict[str, str]) -> str | None:
    if files.local_path(repository.uri) is None or volume_holding(repository.uri, volumes):
        return None
    return (
        "a KServe pod cannot read a local folder; to use KServe, publish to an object store, "
        "or name the claim that holds the folder in `resources.volumes`"
    )
