"""A connection to the Kubernetes API that gives plain data, and whose errors name what the cluster lacks."""

import json
import os
import re
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any

import tenacity
import urllib3
from kubernetes import client, config

from shardline.cluster.pods import Object, with_remedy
from shardline.errors import InputError, ShardlineError

RAW_ANSWER = {"_preload_content": False, "_request_timeout": 20}
"""Options for any call of the client, which documents them despite their underscores: no parsing, and a timeout."""

_SECONDS_BETWEEN_TRIES = 2
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)


class NoClusterError(InputError):
    """Neither a kubeconfig nor a pod's own account names a cluster."""


class ForbiddenError(InputError):
    """The caller's role does not allow the request."""


class UnknownFieldError(InputError):
    """The cluster's version of an API lacks a field that the request has."""


class OutageError(ShardlineError):
    """The API server gave no answer, or one that says to try again."""


class Cluster:
    """One namespace of the cluster that the kubeconfig names, or of that in which this process runs."""

    def __init__(self, namespace: str | None = None) -> None:
        settings = client.Configuration()
        kubeconfig = os.environ.get("KUBECONFIG")
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not kubeconfig
        try:
            if in_pod:
                config.load_incluster_config(settings)
                home = _OWN_NAMESPACE.read_text().strip()
            else:
                config.load_kube_config(kubeconfig, client_configuration=settings)
                _, current = config.list_kube_config_contexts(kubeconfig)
                home = current["context"].get("namespace", "default")
        except config.ConfigException as error:
            raise NoClusterError(f"found no Kubernetes cluster to use: {error}") from None
        connection = client.ApiClient(settings)
        self.core = client.CoreV1Api(connection)
        self.custom = client.CustomObjectsApi(connection)
        """Its paths are those of any API group, so it serves for built-in kinds too."""
        self.namespace = namespace or home
        self.is_home = in_pod and self.namespace == home
        """Whether this process runs in a pod of that namespace."""
        self.outage_seconds = 0.0
        """How long to go on trying a server that does not answer."""

    def events(self, name: str) -> list[Object]:
        """The events of one object, oldest first."""
        selector = f"involvedObject.name={name}"
        events = self.call(self.core.list_namespaced_event, self.namespace, field_selector=selector)["items"]
        return sorted(events, key=lambda event: event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])

    def warnings(self, name: str) -> list[str]:
        """The messages of one object's Warning events, oldest first."""
        # What a `Failed` event says comes to the pod's status a moment later, and more fully.
        events = [event for event in self.events(name) if event["type"] == "Warning" and event["reason"] != "Failed"]
        return [event.get("message", "") for event in events]

    def call(self, method: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """The answer to a request. None if the object is not there, or if another has taken its name."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(OutageError),
            wait=tenacity.wait_fixed(_SECONDS_BETWEEN_TRIES),
            stop=tenacity.stop_after_delay(self.outage_seconds),
            reraise=True,
        )
        return retrying(self._call_once, method, *args, **options)

    def _call_once(self, method: Callable[..., Any], *args: Any, **options: Any) -> Any:
        try:
            return json.loads(method(*args, **RAW_ANSWER, **options).data)
        except client.ApiException as error:
            status = _status(error)
            if error.status == HTTPStatus.NOT_FOUND and status.get("details", {}).get("kind") == "namespaces":
                remedy = "create it, as infra/kubernetes/base does, or name another"
                raise InputError(f"the cluster has no namespace {self.namespace!r}; {remedy}") from None
            if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                return None
            if error.status in _REFUSALS:
                raise refusal(error) from None
            problem = f"{error.status} {status['message']}"
        except urllib3.exceptions.HTTPError as error:
            problem = str(getattr(error, "reason", error))
        raise OutageError(f"the Kubernetes API does not answer: {with_remedy(problem)}")


def refusal(error: client.ApiException) -> ShardlineError:
    """The error for a request that the API server has refused.

    The server gives a spent quota the status of a missing permission, and an unknown field that of any bad request,
    so only its message tells them apart.
    """
    message = _status(error)["message"]
    problem = f"Kubernetes refused: {with_remedy(message)}"
    if error.status == HTTPStatus.UNAUTHORIZED or "exceeded quota" in message:
        return ShardlineError(problem)
    if "unknown field" in message:
        return UnknownFieldError(problem)
    if re.search(r"User .* cannot ", message):
        return ForbiddenError(f"{problem}; infra/kubernetes has the roles that Shardline needs")
    return InputError(problem)


def _status(error: client.ApiException) -> Object:
    """The Status object in an error's body. A proxy in between may have sent none."""
    try:
        return {"message": error.reason, **json.loads(error.body)}
    except (ValueError, TypeError):
        return {"message": error.reason}
