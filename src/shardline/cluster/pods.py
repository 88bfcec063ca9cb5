"""Why a pod has not started, and what to do about it. Pods are plain data, spelled as the API spells them."""

import re
from collections.abc import Sequence
from typing import Any

Object = dict[str, Any]

# The kubelet and the scheduler give these causes as text alone.
_REMEDIES = {
    r"ErrImage|ImagePullBackOff|InvalidImageName": (
        "push the image, or mend `resources.registry`, `resources.tag` or `resources.pull_secrets`"
    ),
    r'secret "[^"]+" not found': "create that Secret in the pod's namespace",
    r"couldn't find key \S+ in Secret": "add that key to the Secret, or name one that it has",
    r'persistentvolumeclaim "[^"]+" not found': "create that claim in the pod's namespace",
    r'serviceaccount "[^"]+" not found': "create that service account, as infra/kubernetes does",
    r"TrainingRuntime.* not found": "apply infra/kubernetes/trainer, or mend `train.kubernetes.runtime`",
    r"failed calling webhook": "check that the operator behind that webhook is running",
    r"exceeded quota": "ask for less, or raise the namespace's ResourceQuota",
    r"Insufficient \S+/gpu": "add a node with free GPUs and their device plugin, or ask for fewer",
    r"Insufficient (cpu|memory)": "add a larger node, or ask for less `cpu` or `memory`",
    r"didn't match Pod's node affinity/selector": "label a node to match, or mend `node_selector`",
    r"untolerated taint": "choose other nodes, or tolerate the taint",
}


def why_pending(pod: Object, warnings: Sequence[str] = ()) -> str:
    """One line with the cause and, if one is known, the remedy.

    `warnings` are the messages of the pod's Warning events, oldest first. Only they tell of a volume that cannot be
    mounted.
    """
    cause = _unscheduled(pod) or _waiting_container(pod)
    if cause is None:
        return "not scheduled yet"
    message = cause.get("message")
    if not message and warnings:
        message = warnings[-1]
    parts = [part for part in (cause.get("reason"), message) if part]
    return with_remedy(": ".join(parts))


def with_remedy(cause: str) -> str:
    """A cause in Kubernetes's own words, on one line, followed by the remedy if one is known."""
    line = " ".join(cause.split())
    # The scheduler goes on to say what its other plug-ins made of that.
    line = re.split(r" preemption:| no new claims to deallocate|\. not found", line)[0].rstrip(".")
    remedy = remedy_for(line)
    return f"{line}; {remedy}" if remedy else line


def remedy_for(cause: str) -> str | None:
    for pattern, remedy in _REMEDIES.items():
        if re.search(pattern, cause):
            return remedy
    return None


def _unscheduled(pod: Object) -> Object | None:
    for condition in pod["status"].get("conditions") or ():
        if condition["type"] == "PodScheduled" and condition["status"] != "True":
            return condition
    return None


def _waiting_container(pod: Object) -> Object | None:
    status = pod["status"]
    containers = [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
    for container in containers:
        if container["state"].get("waiting"):
            return container["state"]["waiting"]
    return None
