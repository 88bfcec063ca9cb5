"""Following a Kubernetes job to its end: its logs, and why it is late or has failed."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from shardline import progress
from shardline.cluster.pods import Object, why_pending, with_remedy
from shardline.errors import ShardlineError
from shardline.spec.train import TrainSettings
from shardline.training.launchers import reports
from shardline.training.launchers.client import JobClient
from shardline.training.launchers.processes import LostWorkerError

_SECONDS_BETWEEN_LOOKS = 2
# The node's clock and ours differ, so each request for a log reaches back further than it seems to need.
_LOG_OVERLAP_SECONDS = 30
_MOST_CAUSES = 2
_RESUMES = "a rerun resumes from the last checkpoint"


def condition(job: Object, *types: str) -> Object | None:
    """The first of the job's conditions that holds and has one of these types."""
    for candidate in job.get("status", {}).get("conditions") or ():
        if candidate["type"] in types and candidate["status"] == "True":
            return candidate
    return None


def is_being_deleted(resource: Object) -> bool:
    return "deletionTimestamp" in resource["metadata"]


def why_no_pod(client: JobClient, job: Object) -> str:
    """Why a job has fewer pods than it should."""
    if _is_suspended(job):
        return "it is suspended, as by a queue"
    name = job["metadata"]["name"]
    warnings = client.warnings(name)
    if client.kind.inner_job_suffix:
        warnings += client.warnings(name + client.kind.inner_job_suffix)
    if warnings:
        return with_remedy(warnings[-1])
    return "none has been made yet" if client.kind.is_built_in else "is its operator running?"


def _is_suspended(job: Object) -> bool:
    return bool(job["spec"].get("suspend") or job["spec"].get("runPolicy", {}).get("suspend"))


def _is_pending(pod: Object) -> bool:
    return bool(pod["status"].get("phase") == "Pending")


@dataclass
class _LogTail:
    """How far one pod's log has been read. Asking again and again outlasts dropped connections, unlike following."""

    last_heard: float = field(default_factory=time.monotonic)
    silent_seconds: float = 0
    last_timestamp: str = ""
    """The time of the last line, as the node wrote it."""

    def read(self, client: JobClient, pod: Object) -> list[str]:
        """The lines that are new since the last call."""
        asked = time.monotonic()
        seconds = int(asked - self.last_heard) + _LOG_OVERLAP_SECONDS if self.last_timestamp else None
        already_read = self.last_timestamp
        lines = []
        for line in client.log(pod["metadata"]["name"], seconds):
            timestamp, _, text = line.partition(" ")
            # A line with no time is the node's own, such as one that says that it has no log.
            if timestamp > already_read and timestamp[0].isdigit():
                self.last_timestamp = timestamp
                lines.append(text)

        if lines:
            self.last_heard = asked
            self.silent_seconds = 0
        elif pod["status"]["phase"] == "Running":
            self.silent_seconds = time.monotonic() - self.last_heard
        return lines


class Watch:
    """Follows one job, and passes its workers' progress and messages on."""

    def __init__(self, client: JobClient, job: Object, settings: TrainSettings) -> None:
        self._client = client
        self._settings = settings
        self._name = job["metadata"]["name"]
        self._uid = job["metadata"]["uid"]
        self._title = f"the {client.kind.name} {self._name}"
        self._workers_by_hostname = {}
        for number in range(settings.workers):
            hostname = client.kind.host(self._name, number).partition(".")[0]
            self._workers_by_hostname[hostname] = f"worker {number}"
        self._workers_by_uid: dict[str, str] = {}
        """The worker of every pod that was ever seen."""
        self._logs: dict[str, _LogTail] = {}
        self._start_by = time.monotonic() + settings.start_timeout

    def wait(self) -> None:
        """Return when the job has succeeded, and raise as soon as it cannot."""
        while True:
            job = self._current_job()
            pods = self._client.pods(job)
            for pod in pods:
                if not _is_pending(pod):
                    self._relay_log(pod)
            if self._has_succeeded(job, pods):
                return

            self._raise_if_failed(pods)
            self._check_started(job, pods)
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _has_succeeded(self, job: Object, pods: list[Object]) -> bool:
        return bool(condition(job, "Complete", "Succeeded"))

    def _check_started(self, job: Object, pods: list[Object]) -> None:
        """Say what the pods that have not started wait for, and raise once they are late."""
        started = [pod for pod in pods if not _is_pending(pod)]
        if len(started) >= self._settings.workers:
            return
        reasons = self._why_pending(job, pods)
        progress.update(f"waiting for pods: {reasons[0]}", len(started), self._settings.workers)
        if time.monotonic() > self._start_by:
            late = f"{self._title} did not start within {self._settings.start_timeout:g} s"
            raise ShardlineError(f"{late} (`train.start_timeout`): {'. '.join(reasons)}")

    def _current_job(self) -> Object:
        job = self._client.job(self._name)
        if not job or job["metadata"]["uid"] != self._uid or is_being_deleted(job):
            raise ShardlineError(f"{self._title} was deleted; {_RESUMES}")
        return job

    def _worker_of(self, pod: Object) -> str:
        """What messages call the pod."""
        name = pod["metadata"]["name"]
        return self._workers_by_hostname.get(pod["spec"].get("hostname") or name, name)

    def _relay_log(self, pod: Object) -> None:
        worker = self._worker_of(pod)
        log = self._logs.setdefault(pod["metadata"]["uid"], _LogTail())
        for line in log.read(self._client, pod):
            update = reports.read_progress(line)
            if update and worker == "worker 0":
                progress.update(*update)
            if not update and line.strip():
                progress.watcher().notice(f"{worker}: {line}")

    def _raise_if_failed(self, pods: list[Object]) -> None:
        staying = set()
        losses = []
        for pod in pods:
            self._workers_by_uid[pod["metadata"]["uid"]] = self._worker_of(pod)
            if is_being_deleted(pod):
                continue
            staying.add(pod["metadata"]["uid"])
            error = self._failure(pod)
            if isinstance(error, LostWorkerError):
                losses.append(str(error))
            elif error:  # A real error. The other workers only see that this one left.
                raise error

        # Read after the pods, because a job is marked as failing before its pods are taken away.
        job = self._current_job()
        failed = condition(job, "Failed", "FailureTarget")
        if self._is_overdue(job, failed):
            limit = f"{self._settings.kubernetes.deadline:g} s (`train.kubernetes.deadline`)"
            raise ShardlineError(f"{self._title} ran past {limit}; {_RESUMES}")

        # One loss brings on others within a moment, and which came first cannot be told.
        deleted = [f"{worker}'s pod was deleted" for uid, worker in self._workers_by_uid.items() if uid not in staying]
        causes = losses[:_MOST_CAUSES] + deleted[:_MOST_CAUSES]
        if causes and (failed or not self._outlasts(losses + deleted, pods)):
            raise LostWorkerError(", and ".join(causes))
        if failed:
            raise LostWorkerError(f"{self._title} failed: {failed.get('message')}")

    def _outlasts(self, losses: list[str], pods: list[Object]) -> bool:
        """Whether the job goes on after these losses."""
        return False

    def _is_overdue(self, job: Object, failed: Object | None) -> bool:
        # The Training Operator gives one reason for all failures, and names the deadline only in the message.
        if failed and (failed.get("reason") == "DeadlineExceeded" or "deadline" in failed.get("message", "")):
            return True
        # Nor does it wake up for a deadline.
        started = job.get("status", {}).get("startTime")
        if not started or _is_suspended(job):
            return False
        running_for = datetime.now(UTC) - datetime.fromisoformat(started)
        return running_for.total_seconds() > self._settings.kubernetes.deadline

    def _failure(self, pod: Object) -> ShardlineError | None:
        """What has gone wrong with a pod, if anything has."""
        worker = self._worker_of(pod)
        status = pod["status"]
        for container in status.get("containerStatuses", ()):
            ended = container["state"].get("terminated")
            if ended and ended["exitCode"] != 0:
                return _error_of_exit(worker, ended)
        if status.get("phase") == "Failed":
            return LostWorkerError(f"{worker}'s pod failed: {status.get('reason')}: {status.get('message')}")
        if status.get("phase") == "Running" and self._is_silent(pod):
            return LostWorkerError(f"{worker}'s pod has not answered for {self._settings.stall_timeout:g} s")
        return None

    def _is_silent(self, pod: Object) -> bool:
        log = self._logs.get(pod["metadata"]["uid"])
        return log is not None and log.silent_seconds > self._settings.stall_timeout

    def _why_pending(self, job: Object, pods: list[Object]) -> list[str]:
        """Each cause once, after the workers that it holds up."""
        workers_by_cause: dict[str, list[str]] = {}
        for pod in pods:
            if _is_pending(pod):
                cause = why_pending(pod, self._client.warnings(pod["metadata"]["name"]))
                workers_by_cause.setdefault(cause, []).append(self._worker_of(pod))
        reasons = [f"{', '.join(workers)}: {cause}" for cause, workers in workers_by_cause.items()]
        if len(pods) < self._settings.workers:
            reasons.append(f"{len(pods)} of {self._settings.workers} pods exist: {why_no_pod(self._client, job)}")
        return reasons


def _error_of_exit(worker: str, ended: Object) -> ShardlineError:
    """The error for a container that ended with a status other than 0."""
    if ended.get("reason") == "OOMKilled":
        return LostWorkerError(f"{worker} ran out of memory (`train.kubernetes.memory`)")
    message = ended.get("message", "")
    problem = f"{worker} ended with status {ended['exitCode']} {message}".strip()
    return reports.read_error(message) or LostWorkerError(problem)
