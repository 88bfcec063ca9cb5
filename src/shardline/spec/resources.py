"""The `resources` section. It is in no cache key: only `gpus` changes a result, and does so through `train`."""

from typing import Annotated

from pydantic import Field

from shardline.spec.pod import Folder, Image, Name, PodSettings
from shardline.version import __version__

SERVER = "serve"
"""The name under `resources.steps` for the pod of `shardline serve`, which is no step."""


class StepResources(PodSettings):
    """What one step's container gets."""

    gpus: Annotated[int, Field(ge=0)] = 0
    """NVIDIA GPUs for the train step's own pod, which its local workers share unless `train.gpus_per_worker` is set.
    By default it gets those that they need."""
    secret_files: dict[Folder, Name] = {}
    """Kubernetes Secrets to mount, by folder."""
    volumes: dict[Folder, Name] = {}
    """PersistentVolumeClaims to mount, by folder."""
    pull_secrets: tuple[Name, ...] = ()
    """Kubernetes Secrets with which to pull the image."""
    retries: Annotated[int, Field(ge=0)] = 2
    """How often a failed step is tried again."""


class ResourceSettings(StepResources):
    """What the steps' containers get under Kubeflow and Airflow. A local run only checks that trees would fit."""

    registry: Image = "localhost"
    """Where the default images are: `REGISTRY/shardline-data:TAG` and its like, as `make images` names them."""
    tag: Image = __version__
    """The default images' tag."""
    steps: dict[str, StepResources] = {}
    """What differs for a step, by its name. Mappings are merged with those above, and the rest is replaced."""

    def image_named(self, kind: str) -> str:
        """The full name of one of Shardline's images."""
        return f"{self.registry}/shardline-{kind}:{self.tag}"

    def of(self, step: str) -> StepResources:
        """The shared settings, with what differs for this step."""
        values = {name: getattr(self, name) for name in StepResources.model_fields}
        differences = self.steps.get(step, StepResources())
        for name in differences.model_fields_set:
            value = getattr(differences, name)
            values[name] = values[name] | value if isinstance(value, dict) else value
        return StepResources.model_construct(**values)
