"""The settings that every pod has, whether it runs a step (`resources`) or a worker (`train.kubernetes`)."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from shardline.spec.base import Section, Text


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r} is not {expected}")
        return text

    return AfterValidator(check)


def _without_fraction(memory: Any) -> Any:
    """Turn 1.5Gi into 1536Mi, since KFP takes no fraction."""
    match = re.fullmatch(r"(\d+\.\d+)G(i?)", str(memory))
    if not match:
        return memory
    gigabytes, binary = match.groups()
    megabytes = float(gigabytes) * (1024 if binary else 1000)
    return f"{round(megabytes)}M{binary}"


def _keys_by_variable(value: Any) -> Any:
    """Read a list of names as variables that each take the Secret's key of the same name."""
    if isinstance(value, list):
        return {str(name): name for name in value}
    return value


Name = Annotated[str, _matching(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", "a Kubernetes name: use a-z, 0-9, `-` and `.`")]
Variable = Annotated[str, _matching(r"[A-Za-z_]\w*", "the name of an environment variable")]
Folder = Annotated[str, _matching(r"/.+", "an absolute path")]
Image = Annotated[str, _matching(r"[\w][\w./:@-]*", "part of an image's name")]
Cpu = Annotated[str, _matching(r"\d+m|\d*\.?\d+", "a number of cores, like 2 or 500m")]
Memory = Annotated[str, BeforeValidator(_without_fraction), _matching(r"\d+[MGT]i?", "an amount of memory, like 8Gi")]
SecretKeys = Annotated[
    dict[Variable, str], BeforeValidator(_keys_by_variable, json_schema_input_type=dict[str, str] | list[str])
]


def memory_in_bytes(memory: str) -> int:
    """Of a `Memory`, like 8Gi or 500M."""
    base = 1024 if memory.endswith("i") else 1000
    amount = memory.removesuffix("i")
    power = {"M": 2, "G": 3, "T": 4}[amount[-1]]
    return int(int(amount[:-1]) * base**power)


class PodSettings(Section):
    """What a pod gets. `cluster.specs.Pod` turns it into a spec."""

    image: Image | None = None
    """The container image. For a step, by default the smallest of Shardline's that can run it. For a worker, by default
    that of the train step's pod, so it is required when that step runs outside the cluster."""
    cpu: Cpu | None = None
    """The cores to request. There is no limit, so the pod may use idle ones."""
    memory: Memory | None = None
    """The memory to request, which is also the limit."""
    service_account: Name | None = None
    """The pod's service account. Kubeflow has one for all steps of a run. A worker has it for access to the artifact
    root, and gets no token for the Kubernetes API."""
    env: dict[Variable, Text] = {}
    """Environment variables. Those of the train step also reach its workers' pods. They are visible to whoever can see
    the run, so keep secrets in `secrets`."""
    secrets: dict[Name, SecretKeys] = {}
    """Variables from Kubernetes Secrets: `{secret: [VARIABLE]}`, or `{secret: {VARIABLE: key}}`."""
    node_selector: dict[str, Text] = {}
    """Labels that the node must have."""
