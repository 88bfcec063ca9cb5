"""The Kubernetes objects that run the workers, as plain data. Each kind of job is one row of `KINDS`.

No kind restarts a pod by itself: a lone new worker could not join the others.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shardline.cluster.pods import Object
from shardline.spec.train import TrainSettings
from shardline.store.artifact import digest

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
    operator: str
    """What the cluster must have, with the oldest version that takes the spec."""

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
    # Trainer 2.2 takes the grace period only from the runtime.
    spec = {key: value for key, value in workload.pod.items() if key != "terminationGracePeriodSeconds"}
    pod = {"metadata": workload.pod_metadata, "spec": spec | {"containers": [patched]}}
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
    replicas = _replicas(workload, "tensorflow", "tfjob-port")
    return {"runPolicy": _run_policy(workload), "successPolicy": "AllWorkers", "tfReplicaSpecs": replicas}


def _pytorch_job(workload: Workload) -> Object:
    """With a Master, the operator would give the others an init container that runs as root, from Docker Hub."""
    replicas = _replicas(workload, "pytorch", "pytorchjob-port")
    return {"runPolicy": _run_policy(workload), "pytorchReplicaSpecs": replicas}


def _replicas(workload: Workload, container: str, port: str) -> Object:
    # The operator looks at the job's deadline only when something else wakes it. A pod's own is kept by the kubelet.
    template = workload.template(container, port, activeDeadlineSeconds=workload.deadline)
    return {"Worker": {"replicas": workload.settings.workers, "restartPolicy": "Never", "template": template}}


def _run_policy(workload: Workload) -> Object:
    return {
        "activeDeadlineSeconds": workload.deadline,
        "cleanPodPolicy": "Running",
        "ttlSecondsAfterFinished": _SECONDS_KEPT,
    }


KINDS = {
    "kubernetes": Kind(
        name="Job",
        group="batch",
        version="v1",
        container="worker",
        host="{0}-{1}.{0}".format,
        spec=_indexed_job,
        operator="Kubernetes 1.27 or later",
    ),
    "trainjob": Kind(
        name="TrainJob",
        group="trainer.kubeflow.org",
        version="v1alpha1",
        container="node",
        host="{0}-node-0-{1}.{0}".format,
        spec=_train_job,
        operator="Kubeflow Trainer 2.2 or later",
    ),
    "tfjob": Kind(
        name="TFJob",
        group="kubeflow.org",
        version="v1",
        container="tensorflow",
        host="{0}-worker-{1}".format,
        spec=_tf_job,
        operator="Kubeflow's Training Operator 1.9",
    ),
    "pytorchjob": Kind(
        name="PyTorchJob",
        group="kubeflow.org",
        version="v1",
        container="pytorch",
        host="{0}-worker-{1}".format,
        spec=_pytorch_job,
        operator="Kubeflow's Training Operator 1.9",
    ),
}
