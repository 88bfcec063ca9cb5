"""The `resources` section. It is in no cache key: only `gpus` changes a result, and does so through `train`."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from shardline.spec.base import Section, Text
from shardline.version import __version__


def _like(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r} is not {advice}")
        return text

    return AfterValidator(check)


def unexpanded(text: str) -> str:
    """Kubernetes expands `$(NAME)` in a container's arguments and variables, and reads `$$` as `$`."""
    return text.replace("$", "$$")


def _whole(memory: Any) -> Any:
    """KFP takes no fraction, so 1.5Gi becomes 1536Mi."""
    found = re.fullmatch(r"(\d+\.\d+)G(i?)", str(memory))
    return f"{round(float(found[1]) * (1024 if found[2] else 1000))}M{found[2]}" if found else memory


def _keys_by_variable(value: Any) -> Any:
    return {str(name): name for name in value} if isinstance(value, list) else value


Name = Annotated[str, _like(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", "a Kubernetes name: use a-z, 0-9, `-` and `.`")]
Variable = Annotated[str, _like(r"[A-Za-z_]\w*", "the name of an environment variable")]
Folder = Annotated[str, _like(r"/.+", "an absolute path")]
Image = Annotated[str, _like(r"[\w][\w./:@-]*", "part of an image's name")]
Cpu = Annotated[str, _like(r"\d+m|\d*\.?\d+", "a number of cores, like 2 or 500m")]
Memory = Annotated[str, BeforeValidator(_whole), _like(r"\d+[MGT]i?", "an amount of memory, like 8Gi")]
SecretKeys = Annotated[
    dict[Variable, str], BeforeValidator(_keys_by_variable, json_schema_input_type=dict[str, str] | list[str])
]


class StepResources(Section):
    """What one step's container gets."""

    image: Image | None = None
    """The container image. By default the smallest of Shardline's that can run the step."""
    cpu: Cpu | None = None
    """The cores to request. There is no limit, so a step may use idle ones."""
    memory: Memory | None = None
    """The memory to request, which is also the limit."""
    gpus: Annotated[int, Field(ge=0)] = 0
    """NVIDIA GPUs for the train step's own pod, which its local workers share unless `train.gpus_per_worker` is set.
    By default it gets those that they need."""
    service_account: Name | None = None
    """The pod's service account. Kubeflow has one for a whole run."""
    env: dict[Variable, Text] = {}
    """Environment variables. Those of train also reach its workers' pods. They are visible to whoever can see the run,
    so keep secrets in `secrets`."""
    secrets: dict[Name, SecretKeys] = {}
    """Variables from Kubernetes Secrets: `{secret: [VARIABLE]}`, or `{secret: {VARIABLE: key}}`."""
    secret_files: dict[Folder, Name] = {}
    """Kubernetes Secrets to mount, by folder."""
    volumes: dict[Folder, Name] = {}
    """PersistentVolumeClaims to mount, by folder."""
    node_selector: dict[str, Text] = {}
    """Labels that the node must have."""
    pull_secrets: tuple[Name, ...] = ()
    """Kubernetes Secrets with which to pull the image."""
    retries: Annotated[int, Field(ge=0)] = 2
    """How often a failed step is tried again."""


class ResourceSettings(StepResources):
    """What the steps' containers get under Kubeflow and Airflow. A local run ignores it."""

    registry: Image = "localhost"
    """Where the default images are: `REGISTRY/shardline-data:TAG` and its like, as `make images` names them."""
    tag: Image = __version__
    """The default images' tag."""
    steps: dict[str, StepResources] = {}
    """What differs for a step, by its name. Mappings are merged with those above, and the rest is replaced."""

    def of(self, step: str) -> StepResources:
        own = self.steps.get(step, StepResources())
        values = {name: getattr(self, name) for name in StepResources.model_fields}
        for name in own.model_fields_set:
            value = getattr(own, name)
            values[name] = values[name] | value if isinstance(value, dict) else value
        return StepResources.model_construct(**values)
