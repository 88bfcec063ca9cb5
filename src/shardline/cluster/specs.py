"""Building a pod's spec, as plain data, from its settings. Steps, workers and probes all get theirs here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from shardline.cluster.pods import Object
from shardline.spec.pod import PodSettings
from shardline.spec.resources import StepResources

GPU = "nvidia.com/gpu"
SHARED_MEMORY_FOLDER = "/dev/shm"
SHARED_MEMORY_VOLUME = "shardline-shared-memory"
TERMINATION_LOG = "/dev/termination-log"
"""What a container writes to this file comes back in its pod's status."""
TERMINATION_LOG_BYTES = 4096
"""How much of that file Kubernetes keeps."""


@dataclass
class Pod:
    """A pod with one container. The two are kept apart, since each kind of job puts them together in its own way."""

    spec: Object
    """The pod's spec, without its containers."""
    container: Object
    """The container, without its name."""

    @classmethod
    def of(cls, settings: PodSettings, gpus: int, gpu_resource: str = GPU) -> Self:
        spec = {
            "serviceAccountName": settings.service_account,
            "nodeSelector": settings.node_selector,
            "tolerations": [gpu_toleration(gpu_resource)] if gpus else [],
        }
        container = {
            "image": settings.image,
            "env": variables(settings.env, settings.secrets),
            "resources": _requirements(settings, gpus, gpu_resource),
            "volumeMounts": [],
        }
        return cls(without_empty(spec), container)

    @classmethod
    def of_step(cls, resources: StepResources) -> Self:
        """A step's pod, as far as the pipeline file decides it."""
        pod = cls.of(resources, resources.gpus)
        if resources.pull_secrets:
            pod.spec["imagePullSecrets"] = [{"name": name} for name in resources.pull_secrets]

        sources: dict[str, Object] = {}
        for folder, secret in resources.secret_files.items():
            sources[folder] = {"secret": {"secretName": secret}}
        for folder, claim in resources.volumes.items():
            sources[folder] = {"persistentVolumeClaim": {"claimName": claim}}
        for index, (folder, source) in enumerate(sources.items()):
            name = f"shardline-{index}"
            pod.add_volumes([{"name": name, **source}], [{"name": name, "mountPath": folder}])
        return pod

    def add_volumes(self, volumes: Iterable[Object], mounts: Iterable[Object]) -> None:
        self.spec.setdefault("volumes", []).extend(volumes)
        self.container["volumeMounts"].extend(mounts)

    def share_memory(self, size: str) -> None:
        """Replace the 64 MB of shared memory that Kubernetes gives, which is too little to join GPUs or workers."""
        volume = {"name": SHARED_MEMORY_VOLUME, "emptyDir": {"medium": "Memory", "sizeLimit": size}}
        mount = {"name": SHARED_MEMORY_VOLUME, "mountPath": SHARED_MEMORY_FOLDER}
        self.add_volumes([volume], [mount])

    def drop_privileges(self) -> None:
        """Suit the pod to a namespace that enforces the `restricted` Pod Security Standard."""
        default_profile = {"seccompProfile": {"type": "RuntimeDefault"}}
        self.spec["securityContext"] = default_profile | self.spec.get("securityContext", {})
        self.container["securityContext"] = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}

    def manifest(self) -> Object:
        """The pod as the API would give it, without metadata."""
        return {"spec": {**self.spec, "containers": [{"name": "main", **self.container}]}}


def variables(values: Mapping[str, str], secrets: Mapping[str, Mapping[str, str]]) -> list[Object]:
    """A container's `env`. `secrets` holds each Secret's keys by variable."""
    env: list[Object] = [{"name": name, "value": unexpanded(value)} for name, value in values.items()]
    for secret, keys in secrets.items():
        for name, key in keys.items():
            env.append({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
    return env


def unexpanded(text: str) -> str:
    """Escape an argument or a variable's value, in which Kubernetes would expand `$(NAME)` and read `$$` as `$`."""
    return text.replace("$", "$$")


def gpu_toleration(gpu_resource: str = GPU) -> Object:
    """Lets a pod onto GPU nodes, which clouds taint with the name of the resource."""
    return {"key": gpu_resource, "operator": "Exists", "effect": "NoSchedule"}


def without_empty(fields: Mapping[str, Any]) -> Object:
    return {name: value for name, value in fields.items() if value}


def _requirements(settings: PodSettings, gpus: int, gpu_resource: str) -> Object:
    """A container's `resources`. Cores have no limit, so that it may use idle ones."""
    limits = without_empty({"memory": settings.memory, gpu_resource: str(gpus) if gpus else None})
    requests = without_empty({"cpu": settings.cpu, **limits})
    return without_empty({"requests": requests, "limits": limits})
