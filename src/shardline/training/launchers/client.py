"""The few calls to the Kubernetes API that a launcher makes. infra/kubernetes grants exactly these."""

import os
import socket
import time
from http import HTTPStatus

import urllib3
from kubernetes import client

from shardline.cluster.client import RAW_ANSWER, Cluster, UnknownFieldError, refusal
from shardline.cluster.pods import Object
from shardline.errors import SettingError
from shardline.training.launchers.manifests import LAUNCH_LABEL, Kind

# Pods on a lost node never go, so the wait for them is short.
_SECONDS_TO_VANISH = 30
_SECONDS_BETWEEN_LOOKS = 0.5
_FIRST_LOG_LINES = 200


class JobClient(Cluster):
    """The jobs of one kind, and their pods."""

    def __init__(self, kind: Kind, namespace: str | None) -> None:
        super().__init__(namespace)
        self.kind = kind
        self._collection = (kind.group, kind.version, self.namespace, kind.plural)

    def own_pod(self) -> Object | None:
        """The pod that this process runs in, if it is in the workers' namespace."""
        name = os.environ.get("KFP_POD_NAME") or socket.gethostname()
        return self.call(self.core.read_namespaced_pod, name, self.namespace) if self.is_home else None

    def job(self, name: str) -> Object | None:
        return self.call(self.custom.get_namespaced_custom_object, *self._collection, name)

    def create_job(self, job: Object) -> Object:
        """Create a job and return it, or return the one of that name that another launcher has just made."""
        create = self.custom.create_namespaced_custom_object
        remedy = f"install {self.kind.operator}, or use `launcher: kubernetes`, which needs no operator"
        try:
            # Otherwise an older API drops the fields that it lacks, and the pods start without their settings.
            created = self.call(create, *self._collection, job, field_validation="Strict")
        except UnknownFieldError:
            raise SettingError(("train", "launcher"), f"the cluster's {self.kind.name} is too old; {remedy}") from None
        created = created or self.job(job["metadata"]["name"])
        if not created:
            lacking = f"the API {job['apiVersion']} with its {self.kind.name}"
            raise SettingError(("train", "launcher"), f"the cluster lacks {lacking}; {remedy}")
        return created

    def set_owners(self, name: str, owners: list[Object]) -> None:
        patch = {"metadata": {"ownerReferences": owners}}
        self.call(self.custom.patch_namespaced_custom_object, *self._collection, name, patch)

    def delete_job(self, job: Object) -> None:
        """Delete this very job, and never a later one of the same name."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": job["metadata"]["uid"]}}
        name = job["metadata"]["name"]
        self.call(self.custom.delete_namespaced_custom_object, *self._collection, name, body=options)

    def delete_job_and_wait(self, job: Object) -> None:
        """Delete a job, and wait until it and its pods are gone."""
        self.delete_job(job)
        give_up = time.monotonic() + _SECONDS_TO_VANISH
        while (self.pods(job) or self.job(job["metadata"]["name"])) and time.monotonic() < give_up:
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def put_service(self, service: Object) -> None:
        """Create a Service, in place of any of its name that selects other pods."""
        name = service["metadata"]["name"]
        existing = self.call(self.core.read_namespaced_service, name, self.namespace)
        if existing:
            if existing["spec"].get("selector") == service["spec"]["selector"]:
                return
            self.call(self.core.delete_namespaced_service, name, self.namespace)
        self.call(self.core.create_namespaced_service, self.namespace, service)

    def pods(self, job: Object) -> list[Object]:
        selector = f"{LAUNCH_LABEL}={job['metadata'].get('labels', {}).get(LAUNCH_LABEL, 'none')}"
        return self.call(self.core.list_namespaced_pod, self.namespace, label_selector=selector)["items"]

    def log(self, pod: str, seconds: int | None) -> list[str]:
        """A pod's last lines, or those of the last seconds, each after its time. Empty if its node is silent."""
        extent = {"since_seconds": seconds} if seconds else {"tail_lines": _FIRST_LOG_LINES}
        options = {"container": self.kind.container, "timestamps": True, **RAW_ANSWER, **extent}
        try:
            response = self.core.read_namespaced_pod_log(pod, self.namespace, **options)
            # What follows the last line break is a line that is still being written.
            return response.data.decode(errors="replace").split("\n")[:-1]
        except client.ApiException as error:
            if error.status == HTTPStatus.FORBIDDEN:
                raise refusal(error) from None
        except urllib3.exceptions.HTTPError:
            pass
        return []
