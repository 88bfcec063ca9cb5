"""`train.kubernetes`: the pods in which workers run. Nothing here changes a result."""

from typing import Literal

from shardline.spec.base import Section, Text
from shardline.spec.pod import Memory, Name, PodSettings
from shardline.spec.units import Duration


class Toleration(Section):
    """A taint that the workers accept."""

    key: str | None = None
    """The taint's key. Without one, and with `operator: Exists`, every taint."""
    operator: Literal["Equal", "Exists"] = "Equal"
    """`Exists` accepts any value."""
    value: Text | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """By default, any."""


class WorkerPodSettings(PodSettings):
    """The workers' pods. When the train step itself runs in a pod, what is left out is taken from that pod."""

    namespace: Name | None = None
    """By default the step's own, or that of the current kubeconfig context."""
    shared_memory: Memory = "1Gi"
    """The size of /dev/shm, through which NCCL joins the GPUs of one machine."""
    gpu_resource: str = "nvidia.com/gpu"
    """The resource that `gpus_per_worker` requests. A taint of the same name is tolerated."""
    tolerations: tuple[Toleration, ...] = ()
    """Further taints that the workers accept."""
    labels: dict[str, Text] = {}
    """For the job and its pods, such as a Kueue queue's name."""
    annotations: dict[str, Text] = {}
    """For the pods."""
    runtime: str = "shardline"
    """For `trainjob`: the TrainingRuntime in the namespace, or `ClusterTrainingRuntime/NAME`."""
    deadline: Duration = 86_400
    """The cluster ends a job that has run this long, even if its launcher is gone."""
