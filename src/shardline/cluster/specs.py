"""Parts of pods' specs, as plain data, that steps, workers and probes share."""

from collections.abc import Mapping
from typing import Any

from shardline.cluster.pods import Object
from shardline.spec.resources import StepResources, unexpanded

GPU = "nvidia.com/gpu"
UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
DEFAULT_SECCOMP = {"seccompProfile": {"type": "RuntimeDefault"}}


def step_pod(resources: StepResources) -> Object:
    """The spec of a step's pod, as far as the pipeline file decides it."""
    sources: dict[str, Object] = {}
    for folder, secret in resources.secret_files.items():
        sources[folder] = {"secret": {"secretName": secret}}
    for folder, claim in resources.volumes.items():
        sources[folder] = {"persistentVolumeClaim": {"claimName": claim}}
    names = {folder: f"shardline-{index}" for index, folder in enumerate(sources)}

    container = {
        "name": "main",
        "image": resources.image,
        "env": variables(resources.env, resources.secrets),
        "resources": requirements(resources.cpu, resources.memory, resources.gpus),
        "volumeMounts": [{"name": names[folder], "mountPath": folder} for folder in sources],
    }
    spec = {
        "serviceAccountName": resources.service_account,
        "imagePullSecrets": [{"name": name} for name in resources.pull_secrets],
        "nodeSelector": resources.node_selector,
        "tolerations": [gpu_toleration()] if resources.gpus else [],
        "volumes": [{"name": names[folder], **source} for folder, source in sources.items()],
        "containers": [container],
    }
    return without_empty(spec)


def variables(values: Mapping[str, str], secrets: Mapping[str, Mapping[str, str]]) -> list[Object]:
    """A container's `env`. `secrets` holds each Secret's keys by variable."""
    env: list[Object] = [{"name": name, "value": unexpanded(value)} for name, value in values.items()]
    for secret, keys in secrets.items():
        for name, key in keys.items():
            env.append({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
    return env


def requirements(cpu: str | None, memory: str | None, gpus: int, gpu_resource: str = GPU) -> Object:
    """A container's `resources`. Cores have no limit, so that it may use idle ones."""
    limits = without_empty({"memory": memory, gpu_resource: str(gpus) if gpus else None})
    requests = without_empty({"cpu": cpu, **limits})
    return without_empty({"requests": requests, "limits": limits})


def gpu_toleration(gpu_resource: str = GPU) -> Object:
    """Clouds taint their GPU nodes with the name of the resource."""
    return {"key": gpu_resource, "operator": "Exists", "effect": "NoSchedule"}


def without_empty(fields: Mapping[str, Any]) -> Object:
    return {name: value for name, value in fields.items() if value}
