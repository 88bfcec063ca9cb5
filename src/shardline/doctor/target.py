"""Where a pipeline is going to run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    pods: bool
    """Whether the steps run as pods, under Kubeflow or Airflow, and not on this machine."""
    namespace: str | None
    host: str | None
    """The API of Kubeflow Pipelines, if that is what starts the pods."""
    timeout: float
    """How many seconds each probe may take, the pull of its image included."""
