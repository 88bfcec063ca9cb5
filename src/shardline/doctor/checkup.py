"""All the checks for one pipeline file, in the order in which they are shown."""

from collections.abc import Iterator

from shardline.doctor import data
from shardline.doctor.findings import Finding, examine, failed, warning
from shardline.doctor.sources import SourceChecks
from shardline.doctor.target import Target
from shardline.errors import ShardlineError
from shardline.installation import import_extra
from shardline.orchestration.kubeflow import versions
from shardline.spec.pipeline import Pipeline


def run(pipeline: Pipeline, target: Target) -> Iterator[Finding]:
    """Run the checks. One that fails does not stop those that can do without it."""
    for finding in _check_data(pipeline):
        if target.pods and finding.status == "failed":
            # The pods have credentials, volumes and a network of their own, and their word counts.
            finding = warning(finding.subject, f"from this machine: {finding.text}")
        yield finding
    if target.host:
        yield examine("Kubeflow", lambda: _try_kubeflow(target))
    if target.pods or target.host or pipeline.train.launcher != "local":
        yield from _check_cluster(pipeline, target)


def _check_data(pipeline: Pipeline) -> Iterator[Finding]:
    yield data.root(pipeline)
    if pipeline.publish:
        yield data.repository(pipeline)
    yield from SourceChecks(pipeline).all()
    if pipeline.tracking.mlflow:
        yield data.tracker(pipeline)


def _try_kubeflow(target: Target) -> str:
    submission = import_extra("shardline.orchestration.kubeflow.submission", "--host", "kubeflow")
    version = submission.back_end_version(submission.Target(target.host, target.namespace))
    if version is None:
        return f"{target.host} answers, and does not tell its version"
    versions.check(version, window=None)
    return f"{target.host} is Kubeflow Pipelines {version}"


def _check_cluster(pipeline: Pipeline, target: Target) -> Iterator[Finding]:
    try:
        on_cluster = import_extra("shardline.doctor.on_cluster", "checking a cluster", "kubernetes")
        yield from on_cluster.check(pipeline, target)
    except ShardlineError as error:
        problem = str(error)
        if target.pods and not target.namespace:
            problem += "; for a run on this machine, pass --no-pods"
        yield failed("cluster", problem)
