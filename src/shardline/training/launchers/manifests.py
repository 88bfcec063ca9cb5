"""The Kubernetes objects that run the workers, as plain data. Each kind of job is one row of `KINDS`.

No kind restarts a pod by itself: a lone new worker could not join the others.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shardline.spec.train import TrainSettings
from shardline.store.artifact import digest

Object = dict[str, Any]

PORT = 23456
LAUNCH_LABEL = "shardline/launch"
"""Tells the pods of a job from those of an earlier one with its name."""
SPEC_ANNOTATION = "shardline/spec"
# A job whose launcher died is left this long after it ends, for a retry to find.
_SECONDS_KEPT = 3600


@dataclass(frozen=True)
class Workload:
    name: str
    settings: TrainSettings
    labels: dict[str, str]
    pod: Object
    """A pod's spec, without its containers."""
    container: Object

    @property
    def deadline(self) -> int:
        return math.ceil(self.settings.kubernetes.deadline)

    @property
    def pod_metadata(self) -> Object:
        annotations = {
            # A sidecar would keep the pod from ever finishing.
            "sidecar.istio.io/inject": "false",
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            "karpenter.sh/do-not-disrupt": "true",
        }
        return {"labels": self.labels, "annotations": annotations | self.settings.kubernetes.annotations}

    def template(self, container: str, port: str = "training", **spec: Any) -> Object:
        containers = [{"name": container, **self.container, "ports": [{"name": port, "containerPort": PORT}]}]
        fixed = {"restartPolicy": "Never", "automountServiceAccountToken": False, "enableServiceLinks": False}
        return {"metadata": self.pod_metadata, "spec": {**self.pod, **fixed, **spec, "containers": containers}}


@dataclass(frozen=True)
class Kind:
    name: str
    group: str
    version: str
    container: str
    host: Callable[[str, int], str]
    """A worker's DNS name, from the job's name and its number. It starts with the pod's hostname."""
    spec: Callable[[Workload], Object]

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"

    def manifest(self, workload: Workload) -> Object:
        metadata = {"name": workload.name, "labels": workload.labels}
        header = {"apiVersion": f"{self.group}/{self.version}", "kind": self.name, "metadata": metadata}
        return header | {"spec": self.spec(workload)}


def job_name(pipeline: str, folder: str) -> str:
    """The same for every attempt at a step, and short enough for what the operators add to it."""
    words = re.sub(r"[^a-z0-9]+", "-", pipeline.lower())[:20].strip("-")
    return f"train-{words}-{digest(folder)[:10]}"


def headless_service(job: Object) -> Object:
    """Gives the pods of an Indexed Job their DNS names, and goes when the job does."""
    labels = job["metadata"]["labels"]
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": job["metadata"]["name"], "labels": labels, "ownerReferences": [reference_to(job)]},
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {LAUNCH_LABEL: labels[LAUNCH_LABEL]},
            "ports": [{"name": "training", "port": PORT}],
        },
    }


def reference_to(owner: Object) -> Object:
    metadata = owner["metadata"]
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]}


def _indexed_job(workload: Workload) -> Object:
    return {
        "completionMode": "Indexed",
        "completions": workload.settings.workers,
        "parallelism": workload.settings.workers,
        "backoffLimit": 0,
        "activeDeadlineSeconds": workload.deadline,
        "ttlSecondsAfterFinished": _SECONDS_KEPT,
        "template": workload.template("worker", subdomain=workload.name),
    }


def _train_job(workload: Workload) -> Object:
    container, (kind, _, runtime) = workload.container, workload.settings.kubernetes.runtime.rpartition("/")
    patched = {"name": "node"} | {key: container[key] for key in ("securityContext", "volumeMounts")}
    pod = {"metadata": workload.pod_metadata, "spec": workload.pod | {"containers": [patched]}}
    jobs = [{"name": "node", "template": {"spec": {"template": pod}}}]
    trainer = {key: container[key] for key in ("image", "command", "args", "env")}
    return {
        "runtimeRef": {"apiGroup": "trainer.kubeflow.org", "kind": kind or "TrainingRuntime", "name": runtime},
        "activeDeadlineSeconds": workload.deadline,
        "trainer": trainer | {"numNodes": workload.settings.workers, "resourcesPerNode": container["resources"]},
        "runtimePatches": [
            {"manager": "shardline/launcher", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}
        ],
    }


def _tf_job(workload: Workload) -> Object:
    replicas = _replicas(workload.template("tensorflow", "tfjob-port"), Worker=workload.settings.workers)
    return {"runPolicy": _run_policy(workload), "successPolicy": "AllWorkers", "tfReplicaSpecs": replicas}


def _pytorch_job(workload: Workload) -> Object:
    template = workload.template("pytorch", "pytorchjob-port")
    replicas = _replicas(template, Master=1, Worker=workload.settings.workers - 1)
    return {"runPolicy": _run_policy(workload), "pytorchReplicaSpecs": replicas}


def _replicas(template: Object, **counts: int) -> Object:
    spec = {"restartPolicy": "Never", "template": template}
    return {role: {"replicas": count, **spec} for role, count in counts.items() if count}


def _run_policy(workload: Workload) -> Object:
    return {
        "activeDeadlineSeconds": workload.deadline,
        "cleanPodPolicy": "Running",
        "ttlSecondsAfterFinished": _SECONDS_KEPT,
    }


def _pytorch_host(job: str, worker: int) -> str:
    return f"{job}-worker-{worker - 1}" if worker else f"{job}-master-0"


KINDS = {
    "kubernetes": Kind("Job", "batch", "v1", "worker", "{0}-{1}.{0}".format, _indexed_job),
    "trainjob": Kind("TrainJob", "trainer.kubeflow.org", "v1alpha1", "node", "{0}-node-0-{1}.{0}".format, _train_job),
    "tfjob": Kind("TFJob", "kubeflow.org", "v1", "tensorflow", "{0}-worker-{1}".format, _tf_job),
    "pytorchjob": Kind("PyTorchJob", "kubeflow.org", "v1", "pytorch", _pytorch_host, _pytorch_job),
}
