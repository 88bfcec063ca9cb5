"""Checking what a service account may do. The roles under infra/kubernetes grant all that is asked for here."""

from collections.abc import Sequence
from typing import NamedTuple

from shardline.cluster.client import Cluster, ForbiddenError
from shardline.cluster.pods import Object
from shardline.doctor.findings import Finding, failed, ok, warning
from shardline.training.launchers.manifests import Kind


class Permission(NamedTuple):
    verb: str
    resource: str
    group: str = ""
    name: str = ""

    def __str__(self) -> str:
        return " ".join(word for word in (self.verb, self.resource, self.name) if word)


FOR_PIPELINES = (
    Permission("get", "configmaps", name="kfp-launcher"),
    Permission("get", "secrets", name="mlpipeline-minio-artifact"),
    Permission("get", "pods"),
    Permission("get", "workflows", "argoproj.io"),
    Permission("create", "workflowtaskresults", "argoproj.io"),
    Permission("patch", "workflowtaskresults", "argoproj.io"),
)
"""What KFP's driver and launcher and Argo's executor need."""


def for_launcher(kind: Kind) -> list[Permission]:
    """What a launcher needs to run a job of this kind."""
    needed = [Permission(verb, kind.plural, kind.group) for verb in ("create", "delete", "get", "patch")]
    needed += [Permission("get", "pods"), Permission("list", "pods"), Permission("get", "pods/log")]
    needed.append(Permission("list", "events"))
    if kind.is_built_in:
        needed += [Permission(verb, "services") for verb in ("create", "delete", "get")]
    return needed


class Account(NamedTuple):
    """A service account."""

    namespace: str
    name: str


def check(cluster: Cluster, account: Account | None, needed: Sequence[Permission], purpose: str) -> Finding:
    """Ask the API server about a service account or, with None, about whoever is calling."""
    who = f"the service account {account.name!r}" if account else "your account"
    try:
        lacking = [str(permission) for permission in needed if not _is_allowed(cluster, account, permission)]
    except ForbiddenError:
        return warning("permissions", f"not checked, since only an admin of {cluster.namespace!r} may ask about {who}")
    if lacking:
        problem = f"{who} may not {', '.join(lacking)} in {cluster.namespace!r}, which {purpose} needs"
        return failed("permissions", f"{problem}; bind the roles in infra/kubernetes/base to it")
    return ok("permissions", f"{who} may do all that {purpose} needs")


def _is_allowed(cluster: Cluster, account: Account | None, permission: Permission) -> bool:
    namespace = cluster.namespace
    resource, _, subresource = permission.resource.partition("/")
    action = permission._asdict() | {"namespace": namespace, "resource": resource, "subresource": subresource}
    api = ("authorization.k8s.io", "v1")
    review: Object = {"spec": {"resourceAttributes": action}}
    if account is None:
        answer = cluster.call(cluster.custom.create_cluster_custom_object, *api, "selfsubjectaccessreviews", review)
    else:
        groups = ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{account.namespace}"]
        user = f"system:serviceaccount:{account.namespace}:{account.name}"
        review["spec"] |= {"user": user, "groups": groups}
        create = cluster.custom.create_namespaced_custom_object
        answer = cluster.call(create, *api, namespace, "localsubjectaccessreviews", review)
    return bool(answer["status"]["allowed"])
