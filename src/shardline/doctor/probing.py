"""Running a probe on the cluster, and reading what came of it."""

import time

from pydantic import ValidationError

from shardline import progress
from shardline.cluster.pods import Object, remedy_for, why_pending
from shardline.doctor.findings import Finding, failed, ok, warning
from shardline.doctor.in_pod import FINDINGS
from shardline.doctor.probes import Probe
from shardline.errors import ShardlineError
from shardline.training.launchers.client import JobClient
from shardline.training.launchers.watch import why_no_pod

# Autoscalers answer an unschedulable pod within about ten seconds.
_SECONDS_TO_CONFIRM = 15
_SCALING_UP = ("TriggeredScaleUp", "Nominated")


def run(probe: Probe, namespace: str, seconds: float) -> list[Finding]:
    """Run a probe and return its findings. However it ends, its job is gone afterwards."""
    client = JobClient(probe.kind, namespace)
    try:
        job = client.create_job(probe.job)
        try:
            return _await(client, probe, job, seconds)
        finally:
            client.delete_job_and_wait(job)
    except ShardlineError as error:
        return [failed(probe.subject, error)]


def _await(client: JobClient, probe: Probe, job: Object, seconds: float) -> list[Finding]:
    started = time.monotonic()
    stuck_since: dict[str, float] = {}  # By remedy, since the words for one cause change from look to look.
    while True:
        pods = client.pods(job)
        if pods and pods[0]["status"]["phase"] in ("Succeeded", "Failed"):
            return _results(client, probe, pods[0])
        state = _state(client, job, pods)
        progress.update(f"{probe.subject}: {state}")

        now = time.monotonic()
        remedy = remedy_for(state)
        if remedy and now - stuck_since.setdefault(remedy, now) > _SECONDS_TO_CONFIRM:
            if pods and _is_getting_a_node(client, pods[0]):
                return [warning(probe.subject, "not checked, since its pod waits for a new node; try again shortly")]
            return [failed(probe.subject, state)]
        if now - started > seconds:
            return [failed(probe.subject, f"no answer from its pod within {seconds:g} s (--timeout): {state}")]
        time.sleep(1)


def _state(client: JobClient, job: Object, pods: list[Object]) -> str:
    """What a probe that has not ended is doing, or waiting for."""
    if not pods:
        return why_no_pod(client, job)
    if pods[0]["status"]["phase"] == "Pending":
        return why_pending(pods[0], client.warnings(pods[0]["metadata"]["name"]))
    return "its checks are running"


def _is_getting_a_node(client: JobClient, pod: Object) -> bool:
    if pod["spec"].get("nodeName"):
        return False
    return any(event["reason"] in _SCALING_UP for event in client.events(pod["metadata"]["name"]))


def _results(client: JobClient, probe: Probe, pod: Object) -> list[Finding]:
    """The pod's failures and warnings, or else one line for all that passed."""
    statuses = pod["status"].get("containerStatuses") or [{"state": {}}]
    ended = statuses[0]["state"].get("terminated", {})
    try:
        findings = FINDINGS.validate_json(ended.get("message", ""))
    except ValidationError:
        return [failed(probe.subject, _why_no_results(client, probe, pod, ended))]

    troubles = [
        Finding(subject=probe.subject, status=finding.status, text=f"{finding.subject}: {finding.text}")
        for finding in findings
        if finding.status != "ok"
    ]
    if troubles:
        return troubles
    passed = ", ".join(finding.subject for finding in findings)
    return [ok(probe.subject, f"a {probe.kind.name} with {probe.image} passed its checks: {passed}")]


def _why_no_results(client: JobClient, probe: Probe, pod: Object, ended: Object) -> str:
    if ended.get("reason") == "OOMKilled":
        return "its pod ran out of memory; raise its `memory`"
    lines = client.log(pod["metadata"]["name"], None)
    if lines:
        _timestamp, _, last_line = lines[-1].partition(" ")
    else:
        last_line = ended.get("message") or pod["status"].get("message")
    return f"{probe.image} cannot run the checks ({last_line}); build it from this version of Shardline"
