"""The Kubernetes objects that run the workers, as plain data. Each kind of job is one row of `KINDS`.

No kind restarts a pod by itself, since a lone new worker could not join the others. Only a plain Job of independent
workers does.
"""

import math
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shardline.cluster.pods import Object
from shardline.cluster.specs import Pod
from shardline.spec.workers import WorkerPodSettings
from shardline.store.artifact import digest

PORT = 23456
LAUNCH_LABEL = "shardline/launch"
"""Tells the pods of a job from those of an earlier one with its name."""
SPEC_ANNOTATION = "shardline/spec"
"""The digest of what a job was made from, by which a later launcher knows whether it can take the job over."""
# A job whose launcher died is left this long after it ends, for a retry to find.
_SECONDS_KEPT = 3600


@dataclass(frozen=True)
class Workload:
    """Some pods that are all alike, whatever kind of job runs them."""

    name: str
    replicas: int
    settings: WorkerPodSettings
    labels: dict[str, str]
    pod: Pod
    replacements: int = 0
    """How many lost pods the job may replace, if its kind can be told to."""

    @property
    def deadline(self) -> int:
        return math.ceil(self.settings.deadline)

    @property
    def pod_metadata(self) -> Object:
        annotations = {
            # A sidecar would keep the pod from ever finishing.
            "sidecar.istio.io/inject": "false",
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            "karpenter.sh/do-not-disrupt": "true",
        }
        return {"labels": self.labels, "annotations": annotations | self.settings.annotations}

    def template(self, container_name: str, port_name: str = "training", **more_spec: Any) -> Object:
        """The template of the pods."""
        ports = [{"name": port_name, "containerPort": PORT}]
        spec = {
            **self.pod.spec,
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            **more_spec,
            "containers": [{"name": container_name, **self.pod.container, "ports": ports}],
        }
        return {"metadata": self.pod_metadata, "spec": spec}


@dataclass(frozen=True)
class Kind:
    """A kind of job, and how its controller names things."""

    name: str
    group: str
    version: str
    container: str
    """What the controller wants the workers' container to be called."""
    host_pattern: str
    """A worker's DNS name, which starts with its pod's hostname."""
    spec: Callable[[Workload], Object]
    operator: str
    """What the cluster must have, with the oldest version that takes the spec."""
    is_built_in: bool = False
    """Whether Kubernetes itself runs it. No operator then names the pods, so the launcher adds a Service."""
    inner_job_suffix: str = ""
    """If a Job within makes the pods, what its name adds to this one's."""
    takes_env_from: bool = True

    def host(self, job: str, worker: int) -> str:
        return self.host_pattern.format(job=job, worker=worker)

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"

    def manifest(self, workload: Workload) -> Object:
        return {
            "apiVersion": f"{self.group}/{self.version}",
            "kind": self.name,
            "metadata": {"name": workload.name, "labels": workload.labels},
            "spec": self.spec(workload),
        }


def new_launch_id() -> str:
    """A value for `LAUNCH_LABEL`."""
    return uuid.uuid4().hex[:12]


def job_name(pipeline: str, folder: str) -> str:
    """A name that is the same for every attempt at a step, and short enough for what the operators add to it."""
    words = re.sub(r"[^a-z0-9]+", "-", pipeline.lower())[:20].strip("-")
    return f"train-{words}-{digest(folder)[:10]}"


def headless_service(job: Object) -> Object:
    """The Service that gives the pods of an Indexed Job their DNS names. It goes when the job does."""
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
        "completions": workload.replicas,
        "parallelism": workload.replicas,
        "backoffLimit": workload.replacements,
        "activeDeadlineSeconds": workload.deadline,
        "ttlSecondsAfterFinished": _SECONDS_KEPT,
        "template": workload.template("worker", subdomain=workload.name),
    }


def _train_job(workload: Workload) -> Object:
    """A TrainJob holds no template. It names a runtime that has one, and patches that."""
    container = workload.pod.container
    trainer = {field: container[field] for field in ("image", "command", "args", "env")}
    trainer["numNodes"] = workload.replicas
    trainer["resourcesPerNode"] = container["resources"]

    pod_spec = dict(workload.pod.spec)
    pod_spec.pop("terminationGracePeriodSeconds", None)  # Trainer 2.2 takes it only from the runtime.
    pod_spec["containers"] = [
        {"name": "node", "securityContext": container["securityContext"], "volumeMounts": container["volumeMounts"]}
    ]
    pod = {"metadata": workload.pod_metadata, "spec": pod_spec}
    jobs = [{"name": "node", "template": {"spec": {"template": pod}}}]
    patch = {"manager": "shardline/launcher", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}

    runtime_kind, _, runtime = workload.settings.runtime.rpartition("/")
    return {
        "runtimeRef": {"apiGroup": "trainer.kubeflow.org", "kind": runtime_kind or "TrainingRuntime", "name": runtime},
        "activeDeadlineSeconds": workload.deadline,
        "trainer": trainer,
        "runtimePatches": [patch],
    }


def _tf_job(workload: Workload) -> Object:
    replicas = _replicas(workload, "tensorflow", "tfjob-port")
    return {"runPolicy": _run_policy(workload), "successPolicy": "AllWorkers", "tfReplicaSpecs": replicas}


def _pytorch_job(workload: Workload) -> Object:
    """All are Workers. With a Master, the operator would give them an init container from Docker Hub, run as root."""
    replicas = _replicas(workload, "pytorch", "pytorchjob-port")
    return {"runPolicy": _run_policy(workload), "pytorchReplicaSpecs": replicas}


def _replicas(workload: Workload, container: str, port: str) -> Object:
    # The operator looks at the job's deadline only when something else wakes it. A pod's own is kept by the kubelet.
    template = workload.template(container, port, activeDeadlineSeconds=workload.deadline)
    return {"Worker": {"replicas": workload.replicas, "restartPolicy": "Never", "template": template}}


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
        host_pattern="{job}-{worker}.{job}",
        spec=_indexed_job,
        operator="Kubernetes 1.27 or later",
        is_built_in=True,
    ),
    "trainjob": Kind(
        name="TrainJob",
        group="trainer.kubeflow.org",
        version="v1alpha1",
        container="node",
        host_pattern="{job}-node-0-{worker}.{job}",
        spec=_train_job,
        operator="Kubeflow Trainer 2.2 or later",
        inner_job_suffix="-node-0",
        takes_env_from=False,
    ),
    "tfjob": Kind(
        name="TFJob",
        group="kubeflow.org",
        version="v1",
        container="tensorflow",
        host_pattern="{job}-worker-{worker}",
        spec=_tf_job,
        operator="Kubeflow's Training Operator 1.9",
    ),
    "pytorchjob": Kind(
        name="PyTorchJob",
        group="kubeflow.org",
        version="v1",
        container="pytorch",
        host_pattern="{job}-worker-{worker}",
        spec=_pytorch_job,
        operator="Kubeflow's Training Operator 1.9",
    ),
}
