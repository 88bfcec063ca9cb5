"""The few calls to the Kubernetes API that a launcher makes. infra/kubernetes grants exactly these."""

import json
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import urllib3
from kubernetes import client, config

from shardline.errors import InputError, SettingError, ShardlineError
from shardline.training.launchers.manifests import LAUNCH_LABEL, Kind, Object

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_REQUEST_SECONDS = 20
# A managed control plane is away for a minute or two when it is upgraded. That must not end a day's training.
_OUTAGE_SECONDS = 300


class Api:
    def __init__(self, kind: Kind, namespace: str | None) -> None:
        settings = client.Configuration()
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not os.environ.get("KUBECONFIG")
        try:
            if in_pod:
                config.load_incluster_config(settings)
                home = _OWN_NAMESPACE.read_text().strip()
            else:
                file = os.environ.get("KUBECONFIG")
                config.load_kube_config(file, client_configuration=settings)
                home = config.list_kube_config_contexts(file)[1]["context"].get("namespace", "default")
        except config.ConfigException as error:
            raise SettingError(("train", "launcher"), f"found no Kubernetes cluster to use: {error}") from None
        connection = client.ApiClient(settings)
        # The paths of custom objects are those of any API group, so they serve for a Job too.
        self._core, self._jobs = client.CoreV1Api(connection), client.CustomObjectsApi(connection)
        self.kind, self.namespace = kind, namespace or home
        self._at_home = in_pod and self.namespace == home
        self._where = (kind.group, kind.version, self.namespace, kind.plural)
        self.patience = 0.0
        """How long to go on trying a server that does not answer."""

    def ride_out_outages(self) -> None:
        self.patience = _OUTAGE_SECONDS

    def own_pod(self) -> Object | None:
        """The pod that this process runs in, if it is in the workers' namespace."""
        name = os.environ.get("KFP_POD_NAME") or socket.gethostname()
        return self._call(self._core.read_namespaced_pod, name, self.namespace) if self._at_home else None

    def job(self, name: str) -> Object | None:
        return self._call(self._jobs.get_namespaced_custom_object, *self._where, name)

    def create_job(self, job: Object) -> Object:
        """Returns the job of that name, which another launcher may just have made."""
        created = self._call(self._jobs.create_namespaced_custom_object, *self._where, job)
        if found := created or self.job(job["metadata"]["name"]):
            return found
        missing = f"the namespace {self.namespace!r}, or the API {job['apiVersion']} with its {self.kind.name}"
        raise SettingError(("train", "launcher"), f"the cluster lacks {missing}; `kubernetes` needs no operator")

    def set_owners(self, name: str, owners: list[Object]) -> None:
        patch = {"metadata": {"ownerReferences": owners}}
        self._call(self._jobs.patch_namespaced_custom_object, *self._where, name, patch)

    def delete_job(self, job: Object) -> None:
        """This very job, and never a later one of the same name."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": job["metadata"]["uid"]}}
        self._call(self._jobs.delete_namespaced_custom_object, *self._where, job["metadata"]["name"], body=options)

    def put_service(self, service: Object) -> None:
        name = service["metadata"]["name"]
        if found := self._call(self._core.read_namespaced_service, name, self.namespace):
            if found["spec"].get("selector") == service["spec"]["selector"]:
                return
            self._call(self._core.delete_namespaced_service, name, self.namespace)
        self._call(self._core.create_namespaced_service, self.namespace, service)

    def pods(self, job: Object) -> list[Object]:
        selector = f"{LAUNCH_LABEL}={job['metadata'].get('labels', {}).get(LAUNCH_LABEL, 'none')}"
        return self._call(self._core.list_namespaced_pod, self.namespace, label_selector=selector)["items"]

    def warnings(self, name: str) -> list[str]:
        selector = f"involvedObject.name={name},type=Warning"
        events = self._call(self._core.list_namespaced_event, self.namespace, field_selector=selector)["items"]
        return [event.get("message", "") for event in events]

    def log(self, pod: str, seconds: int | None) -> list[str]:
        """Lines that start with their time. Empty if the pod's node does not answer."""
        window = {"since_seconds": seconds} if seconds else {"tail_lines": 200}
        options = {"timestamps": True, "_preload_content": False, "_request_timeout": _REQUEST_SECONDS, **window}
        try:
            response = self._core.read_namespaced_pod_log(pod, self.namespace, container=self.kind.container, **options)
            return response.data.decode(errors="replace").split("\n")[:-1]
        except client.ApiException as error:
            if error.status == 403:
                raise _refusal(error) from None
        except urllib3.exceptions.HTTPError:
            pass
        return []

    def _call(self, method: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """None if the object is not there, or if another has taken its name."""
        give_up = time.monotonic() + self.patience
        while True:
            try:
                return json.loads(
                    method(*args, _preload_content=False, _request_timeout=_REQUEST_SECONDS, **options).data
                )
            except client.ApiException as error:
                if error.status in (404, 409):
                    return None
                if error.status in (400, 401, 403, 422):
                    raise _refusal(error) from None
                problem = f"{error.status} {error.reason}"
            except urllib3.exceptions.HTTPError as error:
                problem = str(error)
            if time.monotonic() >= give_up:
                raise ShardlineError(f"the Kubernetes API does not answer: {problem}")
            time.sleep(2)


def _refusal(error: Any) -> ShardlineError:
    try:
        message = json.loads(error.body)["message"]
    except (ValueError, KeyError, TypeError):
        message = error.reason
    if error.status == 401 or "exceeded quota" in message:
        return ShardlineError(f"Kubernetes refused: {message}")
    advice = "; infra/kubernetes has the role that a launcher needs" if error.status == 403 else ""
    return InputError(f"Kubernetes refused: {message}{advice}")
