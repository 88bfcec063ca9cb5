"""What a cluster lacks for a step's pod, as one line that names it and the remedy.

`AirflowFailException` ends a task for good, so it is raised only where a retry cannot help.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus

from airflow.sdk.exceptions import AirflowException, AirflowFailException
from kubernetes import client as k8s
from kubernetes.config import ConfigException
from urllib3.exceptions import MaxRetryError

from shardline.cluster.pods import with_remedy

_OVERLAY = "infra/kubernetes/airflow"
# The kubelet and the scheduler give these causes as text alone.
_LASTING = re.compile(
    r"ErrImageNeverPull|InvalidImageName|couldn't find key"
    r'|(secret|configmap|persistentvolumeclaim) "[^"]+" not found'
)
_FAILED_PULL = re.compile(r"ErrImagePull|ImagePullBackOff")
_THROTTLED_PULL = re.compile(r"QPS exceeded|rate limit|too ?many ?requests", re.IGNORECASE)


def check_permissions(client: k8s.CoreV1Api, namespace: str, needed: Sequence[str]) -> None:
    """Raise unless Airflow may do all that is `needed`, each written like "get pods/log".

    This asks before anything is created, since an account that may create a pod but not delete it would leave it.
    """
    reviews = k8s.AuthorizationV1Api(client.api_client)
    missing = [permission for permission in needed if not _is_allowed(reviews, namespace, permission)]
    if not missing:
        return
    problem = f"Airflow's account may not {', '.join(missing)} in the namespace {namespace!r}"
    if len(missing) == len(needed):  # An account with a Role cannot tell these two apart.
        problem += ", or that does not exist"
    raise AirflowFailException(f"{problem}; apply {_OVERLAY} and bind its role to the account, or set `namespace`")


def check_pending(step: str, reason: str) -> None:
    """Raise if the reason that `why_pending` gave is one that waiting does not mend.

    A pod that no node has room for goes on waiting, since an autoscaler may add one.
    """
    problem = f"the pod of {step} cannot start: {reason}"
    if _LASTING.search(reason):
        raise AirflowFailException(problem)
    if _FAILED_PULL.search(reason) and not _THROTTLED_PULL.search(reason):
        raise AirflowException(problem)  # The registry may only be down.


@contextmanager
def explained(step: str, connection: str | None) -> Iterator[None]:
    """Turn the Kubernetes client's errors, which come with all of a response's headers, into one line."""
    try:
        yield
    except ConfigException as error:
        remedy = f"give Airflow's connection {connection!r} a kubeconfig, or run Airflow in the cluster"
        raise AirflowFailException(f"found no Kubernetes cluster ({str(error).rstrip('.')}); {remedy}") from None
    except MaxRetryError as error:
        server = f"{error.pool.host}:{error.pool.port}"
        raise AirflowException(f"cannot reach Kubernetes at {server}; check the connection {connection!r}") from None
    except k8s.ApiException as error:
        raise _refusal(step, connection, error) from None


def _refusal(step: str, connection: str | None, error: k8s.ApiException) -> AirflowException:
    """The error for a refused request. The API server names a missing account only in its message."""
    message = _message(error)
    account = re.search(r'serviceaccount "([^"]+)" not found', message)
    if account:
        remedy = "create it in the pod's namespace, or mend `resources.service_account`"
        return AirflowFailException(f"the cluster has no service account {account[1]!r} for {step}; {remedy}")
    namespace = re.search(r'namespaces "([^"]+)" not found', message)
    if namespace:
        remedy = f"apply {_OVERLAY}, or set `namespace`"
        return AirflowFailException(f"the cluster has no namespace {namespace[1]!r}; {remedy}")
    if error.status == HTTPStatus.NOT_FOUND:
        return unfinished(step, None)
    if error.status == HTTPStatus.UNAUTHORIZED:
        return AirflowException(f"Kubernetes does not accept the credentials of connection {connection!r}; renew them")
    problem = f"Kubernetes refused a request for {step}: {with_remedy(message)}"
    if error.status == HTTPStatus.UNPROCESSABLE_ENTITY:
        return AirflowFailException(problem)
    return AirflowException(problem)


def unfinished(step: str, pod: k8s.V1Pod | None) -> AirflowException:
    """The error for a step that has no exit status, given what was last seen of its pod."""
    if pod and pod.status.phase == "Failed" and not pod.metadata.deletion_timestamp:
        cause = pod.status.message or pod.status.reason or "see the logs of its init containers"
        return AirflowException(f"the pod of {step} failed before the step had run: {with_remedy(cause)}")
    return AirflowException(f"the pod of {step} went away before it had finished")


def _message(error: k8s.ApiException) -> str:
    try:
        return str(json.loads(error.body)["message"])
    except (TypeError, ValueError, KeyError):  # A proxy answered, and not the API server.
        return f"{error.status} {error.reason}"


def _is_allowed(reviews: k8s.AuthorizationV1Api, namespace: str, permission: str) -> bool:
    verb, path = permission.split()
    resource, _, subresource = path.partition("/")
    action = k8s.V1ResourceAttributes(namespace=namespace, verb=verb, resource=resource, subresource=subresource)
    review = k8s.V1SelfSubjectAccessReview(spec=k8s.V1SelfSubjectAccessReviewSpec(resource_attributes=action))
    return bool(reviews.create_self_subject_access_review(review).status.allowed)
