"""The checks that need Kubernetes."""

from collections.abc import Iterator
from contextlib import suppress

from shardline.cluster.client import Cluster, ForbiddenError
from shardline.doctor import permissions, probes, probing
from shardline.doctor.findings import Finding, failed, warning
from shardline.doctor.target import Target
from shardline.errors import InputError
from shardline.orchestration.tasks import service_account, unshared, warnings_of
from shardline.spec.pipeline import Pipeline
from shardline.steps.table import steps_of
from shardline.training.launchers.manifests import KINDS


def check(pipeline: Pipeline, target: Target) -> Iterator[Finding]:
    cluster = Cluster(target.namespace or pipeline.train.kubernetes.namespace)
    _check_namespace(cluster)
    yield Finding(subject="cluster", status="ok", text=f"Kubernetes answers; the namespace is {cluster.namespace!r}")

    if target.host:
        # Without a name, KFP runs under an account of its own.
        name = service_account(pipeline)
        if name:
            account = permissions.Account(cluster.namespace, name)
            yield permissions.check(cluster, account, permissions.FOR_PIPELINES, "Kubeflow Pipelines")
    if target.pods:
        yield from _check_steps(pipeline, cluster, target)
    if pipeline.train.launcher != "local":
        yield from _check_workers(pipeline, cluster, target)


def _check_namespace(cluster: Cluster) -> None:
    """Raise if the server does not answer, or has no such namespace."""
    # Many accounts may work in a namespace and not read it. A probe then finds out.
    with suppress(ForbiddenError):
        cluster.call(cluster.core.read_namespace, cluster.namespace)


def _check_steps(pipeline: Pipeline, cluster: Cluster, target: Target) -> Iterator[Finding]:
    for step in steps_of(pipeline):
        for text in warnings_of(step, pipeline):
            yield warning(step.name, text)
    local_paths = unshared(pipeline)
    for key, path in local_paths.items():
        remedy = "give an s3:// or gs:// URI, or mount it with `resources.volumes`"
        yield failed("pods", f"{key} is {path} on this machine, which a pod cannot see; {remedy}")
    if local_paths:
        return
    for probe in probes.for_steps(pipeline, target.timeout):
        yield from probing.run(probe, cluster.namespace, target.timeout)


def _check_workers(pipeline: Pipeline, cluster: Cluster, target: Target) -> Iterator[Finding]:
    settings = pipeline.train
    theirs = Cluster(settings.kubernetes.namespace or cluster.namespace)
    needed = permissions.for_launcher(KINDS[settings.launcher])
    purpose = f"`launcher: {settings.launcher}`"
    account = pipeline.resources.of("train").service_account
    if not target.pods:
        yield permissions.check(theirs, None, needed, purpose)
    elif account:
        yield permissions.check(theirs, permissions.Account(cluster.namespace, account), needed, purpose)
    else:
        remedy = "name one with the launcher's role in `resources.service_account`"
        yield warning("permissions", f"not checked, since the orchestrator will choose train's account; {remedy}")

    inherits = target.pods and theirs.namespace == cluster.namespace
    try:
        with pipeline.placing_errors():
            probe = probes.for_workers(pipeline, inherits, target.timeout)
    except InputError as error:
        yield failed("workers", error)
        return
    yield from probing.run(probe, theirs.namespace, target.timeout)
