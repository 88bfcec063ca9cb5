"""The checks that need Kubernetes."""

from collections.abc import Iterator
from contextlib import suppress

from shardline.cluster.client import Cluster, ForbiddenError
from shardline.doctor import permissions, probes, probing
from shardline.doctor.findings import Finding, failed, ok, warning
from shardline.doctor.target import Target
from shardline.errors import InputError
from shardline.orchestration import step_pods
from shardline.spec.pipeline import Pipeline
from shardline.steps.graph import Graph, graph_of
from shardline.steps.table import Step
from shardline.training.launchers.manifests import KINDS


def check(pipeline: Pipeline, target: Target) -> Iterator[Finding]:
    cluster = Cluster(target.namespace or pipeline.train.kubernetes.namespace)
    _check_namespace(cluster)
    yield ok("cluster", f"Kubernetes answers; the namespace is {cluster.namespace!r}")

    graph = graph_of(pipeline)
    if target.host:
        name = step_pods.service_account(graph, pipeline)
        if name:  # Without one, KFP runs under an account of its own.
            account = permissions.Account(cluster.namespace, name)
            yield permissions.check(cluster, account, permissions.FOR_PIPELINES, "Kubeflow Pipelines")
    if target.pods:
        yield from _check_steps(graph, pipeline, cluster, target)
    for step in graph.steps:
        if step.trains and pipeline.train.launcher != "local":
            yield from _check_workers(step, pipeline, cluster, target)


def _check_namespace(cluster: Cluster) -> None:
    """Raise if the server does not answer, or has no such namespace."""
    # Many accounts may work in a namespace and not read it. A probe then finds out.
    with suppress(ForbiddenError):
        cluster.call(cluster.core.read_namespace, cluster.namespace)


def _check_steps(graph: Graph, pipeline: Pipeline, cluster: Cluster, target: Target) -> Iterator[Finding]:
    for step in graph.steps:
        for text in step_pods.warnings_of(step, pipeline):
            yield warning(step.name, text)
    local_paths = step_pods.unshared_paths(pipeline)
    for key, path in local_paths.items():
        yield failed("pods", step_pods.describe_unshared(key, path))
    if local_paths:
        return
    for probe in probes.for_steps(pipeline, target.timeout):
        yield from probing.run(probe, cluster.namespace, target.timeout)


def _check_workers(step: Step, pipeline: Pipeline, cluster: Cluster, target: Target) -> Iterator[Finding]:
    """Check that the step may launch its workers, and then try one."""
    train = pipeline.train
    workers_cluster = Cluster(train.kubernetes.namespace or cluster.namespace)
    needed = permissions.for_launcher(KINDS[train.launcher])
    purpose = f"`launcher: {train.launcher}`"
    account = pipeline.resources.of(step.name).service_account
    if not target.pods:
        yield permissions.check(workers_cluster, None, needed, purpose)
    elif account:
        yield permissions.check(workers_cluster, permissions.Account(cluster.namespace, account), needed, purpose)
    else:
        remedy = "name one with the launcher's role in `resources.service_account`"
        yield warning("permissions", f"not checked, since the orchestrator will choose train's account; {remedy}")

    inherits_from_step = target.pods and workers_cluster.namespace == cluster.namespace
    try:
        with pipeline.placing_errors():
            probe = probes.for_workers(step, pipeline, inherits_from_step, target.timeout)
    except InputError as error:
        yield failed("workers", error)
        return
    yield from probing.run(probe, workers_cluster.namespace, target.timeout)
