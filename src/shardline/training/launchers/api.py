"""The few calls to the Kubernetes API that a launcher makes. infra/kubernetes grants exactly these."""

import os
import socket

import urllib3
from kubernetes import client

from shardline.cluster.client import REQUEST_SECONDS, Cluster, UnknownFieldError, refusal
from shardline.cluster.pods import Object
from shardline.errors import SettingError
from shardline.training.launchers.manifests import LAUNCH_LABEL, Kind

# A managed control plane is away for a minute or two when it is upgraded. That must not end a day's training.
_OUTAGE_SECONDS = 300


class Api(Cluster):
    """The jobs of one kind, and their pods."""

    def __init__(self, kind: Kind, namespace: str | None) -> None:
        super().__init__(namespace)
        self.kind = kind
        self._where = (kind.group, kind.version, self.namespace, kind.plural)

    def ride_out_outages(self) -> None:
        self.patience = _OUTAGE_SECONDS

    def own_pod(self) -> Object | None:
        """The pod that this process runs in, if it is in the workers' namespace."""
        name = os.environ.get("KFP_POD_NAME") or socket.gethostname()
        return self.call(self.core.read_namespaced_pod, name, self.namespace) if self.is_home else None

    def job(self, name: str) -> Object | None:
        return self.call(self.custom.get_namespaced_custom_object, *self._where, name)

    def create_job(self, job: Object) -> Object:
        """Returns the job of that name, which another launcher may just have made."""
        create = self.custom.create_namespaced_custom_object
        remedy = f"install {self.kind.operator}, or use `launcher: kubernetes`, which needs no operator"
        try:
            # Otherwise an older API drops the fields that it lacks, and the pods start without their settings.
            created = self.call(create, *self._where, job, field_validation="Strict")
        except UnknownFieldError:
            raise SettingError(("train", "launcher"), f"the cluster's {self.kind.name} is too old; {remedy}") from None
        created = created or self.job(job["metadata"]["name"])
        if not created:
            lacking = f"the API {job['apiVersion']} with its {self.kind.name}"
            raise SettingError(("train", "launcher"), f"the cluster lacks {lacking}; {remedy}")
        return created

    def set_owners(self, name: str, owners: list[Object]) -> None:
        patch = {"metadata": {"ownerReferences": owners}}
        self.call(self.custom.patch_namespaced_custom_object, *self._where, name, patch)

    def delete_job(self, job: Object) -> None:
        """This very job, and never a later one of the same name."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": job["metadata"]["uid"]}}
        self.call(self.custom.delete_namespaced_custom_object, *self._where, job["metadata"]["name"], body=options)

    def put_service(self, service: Object) -> None:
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
        """Lines that start with their time. Empty if the pod's node does not answer."""
        window = {"since_seconds": seconds} if seconds else {"tail_lines": 200}
        options = {"timestamps": True, "_preload_content": False, "_request_timeout": REQUEST_SECONDS, **window}
        try:
            response = self.core.read_namespaced_pod_log(pod, self.namespace, container=self.kind.container, **options)
            return response.data.decode(errors="replace").split("\n")[:-1]
        except client.ApiException as error:
            if error.status == 403:
                raise refusal(error) from None
        except urllib3.exceptions.HTTPError:
            pass
        return []
