"""Following a Job whose workers share nothing but the store. Kubernetes replaces a lost one, and the rest go on."""

import time

from shardline import progress
from shardline.cluster.pods import Object
from shardline.spec.train import TrainSettings
from shardline.training.launchers.client import JobClient
from shardline.training.launchers.watch import Watch, is_being_deleted


class IndependentWatch(Watch):
    def __init__(self, client: JobClient, job: Object, settings: TrainSettings) -> None:
        super().__init__(client, job, settings)
        self._announced: set[str] = set()

    def _has_succeeded(self, job: Object, pods: list[Object]) -> bool:
        """A worker ends only when no work is left. So one that still waits for a node is not waited for."""
        if super()._has_succeeded(job, pods):
            return True
        return bool(_in_phase(pods, "Succeeded")) and not _in_phase(pods, "Running")

    def _check_started(self, job: Object, pods: list[Object]) -> None:
        """One running worker is enough."""
        if _in_phase(pods, "Running"):
            self._start_by = time.monotonic() + self._settings.start_timeout
        else:
            super()._check_started(job, _in_phase(pods, "Pending"))

    def _outlasts(self, losses: list[str], pods: list[Object]) -> bool:
        """Not if a pod has fallen silent, since Kubernetes replaces none that seems to run."""
        if any(self._is_silent(pod) for pod in _in_phase(pods, "Running")):
            return False
        for loss in losses:
            if loss not in self._announced:
                self._announced.add(loss)
                progress.watcher().notice(f"{loss}; the Job replaces it, and the other workers go on")
        return True


def _in_phase(pods: list[Object], phase: str) -> list[Object]:
    return [pod for pod in pods if pod["status"].get("phase") == phase and not is_being_deleted(pod)]
