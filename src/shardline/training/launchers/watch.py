"""Following a Kubernetes job to its end: its logs, and why it is late or has failed."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from shardline import progress
from shardline.cluster.pods import Object, why_pending, with_remedy
from shardline.errors import ShardlineError
from shardline.spec.train import TrainSettings
from shardline.training.launchers import reports
from shardline.training.launchers.api import Api
from shardline.training.launchers.processes import LostWorkerError

_SECONDS_BETWEEN_LOOKS = 2


def condition(job: Object, *types: str) -> Object | None:
    conditions = job.get("status", {}).get("conditions") or ()
    return next((each for each in conditions if each["type"] in types and each["status"] == "True"), None)


def why_no_pod(api: Api, job: Object) -> str:
    """Why a job has fewer pods than it should."""
    if _is_suspended(job):
        return "it is suspended, as by a queue"
    name = job["metadata"]["name"]
    warnings = api.warnings(name)
    if api.kind.name == "TrainJob":  # Its JobSet makes a Job, and that makes the pods.
        warnings += api.warnings(f"{name}-node-0")
    if warnings:
        return with_remedy(warnings[-1])
    return "none has been made yet" if api.kind.name == "Job" else "is its operator running?"


def _is_suspended(job: Object) -> bool:
    return bool(job["spec"].get("suspend") or job["spec"].get("runPolicy", {}).get("suspend"))


@dataclass
class _Log:
    heard: float = field(default_factory=time.monotonic)
    silent: float = 0
    stamp: str = ""
    """The time of the last line, as the node wrote it."""


class Watch:
    def __init__(self, api: Api, job: Object, settings: TrainSettings) -> None:
        self._api, self._job, self._settings = api, job, settings
        self._name = job["metadata"]["name"]
        self._title = f"the {api.kind.name} {self._name}"
        hosts = (api.kind.host(self._name, worker) for worker in range(settings.workers))
        self._workers = {host.partition(".")[0]: f"worker {worker}" for worker, host in enumerate(hosts)}
        self._logs: dict[str, _Log] = {}
        self._seen: dict[str, str] = {}

    def wait(self) -> None:
        """Returns when the job has succeeded."""
        start_by = time.monotonic() + self._settings.start_timeout
        while True:
            job = self._current()
            pods = self._api.pods(job)
            started = [pod for pod in pods if pod["status"].get("phase") != "Pending"]
            for pod in started:
                self._relay(pod)
            if condition(job, "Complete", "Succeeded"):
                return
            self._check(pods)
            if len(started) < self._settings.workers:
                reasons = self._why_pending(job, pods)
                progress.update(f"waiting for pods: {reasons[0]}", len(started), self._settings.workers)
                if time.monotonic() > start_by:
                    late = f"{self._title} did not start within {self._settings.start_timeout:g} s"
                    raise ShardlineError(f"{late} (`train.start_timeout`): {'. '.join(reasons)}")
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _current(self) -> Object:
        job = self._api.job(self._name)
        if not job or job["metadata"]["uid"] != self._job["metadata"]["uid"] or "deletionTimestamp" in job["metadata"]:
            raise ShardlineError(f"{self._title} was deleted; a rerun resumes from the last checkpoint")
        return job

    def _worker(self, pod: Object) -> str:
        return self._workers.get(pod["spec"].get("hostname") or pod["metadata"]["name"], pod["metadata"]["name"])

    def _relay(self, pod: Object) -> None:
        """Asking again and again for the newest lines outlasts dropped connections, as following a log does not."""
        log, worker = self._logs.setdefault(pod["metadata"]["uid"], _Log()), self._worker(pod)
        asked = time.monotonic()
        lines = self._api.log(pod["metadata"]["name"], int(asked - log.heard) + 30 if log.stamp else None)
        fresh = [(stamp, text) for stamp, _, text in (line.partition(" ") for line in lines) if stamp > log.stamp]
        if fresh := [(stamp, text) for stamp, text in fresh if stamp[:1].isdigit()]:
            log.heard, log.silent, log.stamp = asked, 0, fresh[-1][0]
        elif pod["status"]["phase"] == "Running":
            log.silent = time.monotonic() - log.heard
        for _, text in fresh:
            if update := reports.read_progress(text):
                if worker == "worker 0":
                    progress.update(*update)
            elif text.strip():
                progress.watcher().notice(f"{worker}: {text}")

    def _check(self, pods: list[Object]) -> None:
        staying = {pod["metadata"]["uid"]: pod for pod in pods if "deletionTimestamp" not in pod["metadata"]}
        self._seen |= {pod["metadata"]["uid"]: self._worker(pod) for pod in pods}
        errors = [error for pod in staying.values() if (error := self._failure(pod))]
        for error in errors:
            if not isinstance(error, LostWorkerError):  # A real error. The other workers only see that it left.
                raise error
        # Read after the pods, because a job is marked as failing before its pods are taken away.
        job = self._current()
        failed = condition(job, "Failed", "FailureTarget")
        if self._is_overdue(job, failed):
            limit = f"{self._settings.kubernetes.deadline:g} s (`train.kubernetes.deadline`)"
            raise ShardlineError(f"{self._title} ran past {limit}; a rerun resumes from the last checkpoint")
        # One loss brings on others within a moment, and which came first cannot be told.
        causes = [str(error) for error in errors[:2]]
        causes += [f"{worker}'s pod was deleted" for uid, worker in self._seen.items() if uid not in staying][:2]
        if causes:
            raise LostWorkerError(", and ".join(causes))
        if failed:
            raise LostWorkerError(f"{self._title} failed: {failed.get('message')}")

    def _is_overdue(self, job: Object, failed: Object | None) -> bool:
        if failed and (failed.get("reason") == "DeadlineExceeded" or "deadline" in failed.get("message", "")):
            return True
        # The Training Operator does not wake up for a deadline.
        started = job.get("status", {}).get("startTime")
        if not started or _is_suspended(job):
            return False
        running_for = datetime.now(UTC) - datetime.fromisoformat(started)
        return running_for.total_seconds() > self._settings.kubernetes.deadline

    def _failure(self, pod: Object) -> ShardlineError | None:
        worker, status = self._worker(pod), pod["status"]
        for container in status.get("containerStatuses", ()):
            if (ended := container["state"].get("terminated")) and ended["exitCode"]:
                if ended.get("reason") == "OOMKilled":
                    return LostWorkerError(f"{worker} ran out of memory (`train.kubernetes.memory`)")
                told = ended.get("message", "")
                problem = f"{worker} ended with status {ended['exitCode']} {told}".strip()
                return reports.read_error(told) or LostWorkerError(problem)
        if status.get("phase") == "Failed":
            return LostWorkerError(f"{worker}'s pod failed: {status.get('reason')}: {status.get('message')}")
        log = self._logs.get(pod["metadata"]["uid"])
        if log and status["phase"] == "Running" and log.silent > self._settings.stall_timeout:
            return LostWorkerError(f"{worker}'s pod has not answered for {self._settings.stall_timeout:g} s")
        return None

    def _why_pending(self, job: Object, pods: list[Object]) -> list[str]:
        """Each cause once, after the workers that it holds up."""
        held_up: dict[str, list[str]] = {}
        for pod in pods:
            if pod["status"].get("phase") == "Pending":
                cause = why_pending(pod, self._api.warnings(pod["metadata"]["name"]))
                held_up.setdefault(cause, []).append(self._worker(pod))
        reasons = [f"{', '.join(workers)}: {cause}" for cause, workers in held_up.items()]
        if len(pods) < self._settings.workers:
            reasons.append(f"{len(pods)} of {self._settings.workers} pods exist: {why_no_pod(self._api, job)}")
        return reasons
