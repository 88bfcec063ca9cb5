"""A step inside a KFP container: from the executor's input to its output. This needs no `kfp`.

KFP's launcher copies all of every artifact in and out. So a dataset's artifact is a small file that points into
Shardline's root, and only models and reports are copied.
"""

import math
from collections.abc import Mapping
from typing import Any

from shardline import progress
from shardline.errors import GateError, InputError
from shardline.orchestration import form, gpus, transport, window
from shardline.orchestration.drift import drift_verdict
from shardline.orchestration.kubeflow import checks, retrying, versions
from shardline.orchestration.kubeflow.executor import KfpArtifact, Request, local_path
from shardline.orchestration.recording import Recorder
from shardline.orchestration.step_pods import warnings_of
from shardline.spec import loading
from shardline.spec.params import parse_time
from shardline.spec.pipeline import Pipeline
from shardline.steps.table import Step
from shardline.store import files, pointers
from shardline.store.artifact import MANIFEST, Artifact
from shardline.store.details import Details, Metrics, MonitorDetails
from shardline.store.file_names import MONITORING_REPORT

PASSED = "passed"
"""The verdict of a gate that lets the run go on."""
PARAM_PREFIX = "param_"
"""Sets the pipeline file's parameters apart from a component's own inputs."""


class _Measured(Details):
    """What the details of any step say of the model's metrics."""

    metrics: Metrics = {}


def run_with_retries(step: Step, executor_input: str) -> int:
    """Run the step in a new process, as often as its `resources` allow. Returns the exit status."""
    pipeline = _pipeline(step, Request.parse(executor_input))
    arguments = ["step", step.name, "--kfp", executor_input, "--once"]
    return retrying.run(arguments, pipeline.resources.of(step.name).retries)


def run(step: Step, executor_input: str) -> None:
    """Run the step once, in this process. A gate that says no still succeeds, and gives its reason as the verdict."""
    request = Request.parse(executor_input)
    pipeline = _pipeline(step, request)
    inputs = {port: _input_uri(step, request, port) for port in step.inputs}
    checks.check_root(step, pipeline)
    for warning in warnings_of(step, pipeline):
        progress.watcher().warning(warning)
    pipeline = gpus.shared_among_workers(step, pipeline)

    recorder = Recorder(pipeline, request.values["run_id"])
    try:
        with recorder.reporting():
            uri: str | None = recorder.execute(step, inputs, request.values.get("node")).uri
        verdict = PASSED
    except GateError as refusal:
        # A failed task would upload nothing but its log, and would be tried again.
        if not step.is_gate:
            raise
        uri = refusal.uri
        verdict = str(refusal)
        progress.watcher().notice(verdict)

    artifact = Artifact.open(uri) if uri else None
    parameters: dict[str, str | bool] = {"uri": artifact.uri if artifact else ""}
    report = recorder.page
    if step.is_gate:
        parameters["verdict"] = verdict
    if step.runs_alone and artifact:
        parameters |= _drift_outputs(artifact.manifest.details_as(MonitorDetails))
        report = artifact.read(MONITORING_REPORT)
    request.answer(parameters, _write_artifacts(step, request, artifact, report))


def check_verdict(verdict: str) -> None:
    if verdict != PASSED:
        raise GateError(verdict)


def source_key(step: Step) -> str:
    """The setting that a component's input `source` or `data` replaces."""
    return "monitor.uri" if step.runs_alone else "source.uri"


def _drift_outputs(details: MonitorDetails) -> dict[str, str | bool]:
    return {
        "drifted": details.drifted,
        "drifted_columns": ",".join(details.drifted_columns),
        "verdict": drift_verdict(details.reasons) if details.drifted else PASSED,
    }


def _pipeline(step: Step, request: Request) -> Pipeline:
    """The pipeline, with the settings and parameters that the task's other inputs replace."""
    values = request.values
    checks.refuse_minio(values)
    checks.refuse_file_name(values["pipeline"])

    overrides = dict(values.get("settings") or {})
    keys = {name: setting.key for name, setting in form.SETTINGS.items()} | {"source": source_key(step)}
    for name, key in keys.items():
        if values.get(name) not in (None, ""):
            overrides[key] = values[name]
    if "data" in request.inputs:
        overrides[source_key(step)] = _location(request.inputs["data"])
    if values.get("model_uri") or "model" in request.inputs:
        overrides["monitor.model"] = _input_uri(step, request, "model")
    pipeline = transport.unpacked(values["pipeline"], overrides, defaults=step.defaults)
    return loading.changed(pipeline, {}, _params(pipeline, values))


def _params(pipeline: Pipeline, values: Mapping[str, Any]) -> dict[str, Any]:
    params = dict(values.get("params") or {})
    for name, value in values.items():
        if name.startswith(PARAM_PREFIX):
            params[name.removeprefix(PARAM_PREFIX)] = value
    if "window" not in values:
        return params

    for name in window.NAMES:
        if params.get(name) == "":  # The field was left blank, to follow the scheduled time.
            del params[name]
    end = params.get("end") or values.get("scheduled_time")
    return _window_up_to(end, values["window"], pipeline) | params


def _window_up_to(end_text: str | None, length: str, pipeline: Pipeline) -> dict[str, Any]:
    # KFP 2.16 gives nothing, older ones pass the placeholder on, and Vertex AI gives the epoch to an unscheduled run.
    if not end_text or end_text.startswith(("{{", "1970-01-01T")):
        remedy = f"fill in `end`, or upgrade it to {versions.named(versions.OLDEST_WITH_WINDOW)}"
        raise InputError(f"this KFP back end gave the run no scheduled time; {remedy}")
    end = parse_time(end_text, ("end",)).replace(second=0, microsecond=0)
    return dict(window.params(pipeline, end - window.length(length), end))


def _input_uri(step: Step, request: Request, name: str) -> str:
    uri = request.values.get(f"{name}_uri")
    artifact = request.inputs.get(name)
    if bool(uri) == bool(artifact):
        raise InputError(f"{step.name} takes exactly one of the inputs `{name}` and `{name}_uri`")
    return _location(artifact) if artifact else str(uri)


def _location(artifact: KfpArtifact) -> str:
    """Where an input's files are: in the root if it is ours, and else where the launcher put them."""
    uri_in_root = artifact.get("metadata", {}).get(pointers.KEY)
    if uri_in_root:
        return str(uri_in_root)
    path = local_path(artifact)
    if not path.exists() and artifact["uri"].startswith(("s3://", "gs://")):  # `kfp.local` downloads nothing.
        return str(artifact["uri"])
    return pointers.followed(str(path))


def _write_artifacts(
    step: Step, request: Request, artifact: Artifact | None, report: bytes
) -> dict[str, Mapping[str, Any]]:
    """Write the files of the task's output artifacts. Returns the metadata of each."""
    paths = {name: local_path(output) for name, output in request.outputs.items()}
    uri = artifact.uri if artifact else ""
    rows = artifact.manifest.rows if artifact else {}
    metrics = _finite_metrics(artifact) if artifact else {}
    pointer = pointers.Pointer(shardline_uri=uri, step=step.name, rows=rows).model_dump()

    files.write(str(paths["metrics"]), files.to_json(pointer | {"metrics": metrics}))
    files.write(str(paths["report"]), report)
    row_counts = {f"{split}_rows": count for split, count in rows.items()}
    metadata: dict[str, Mapping[str, Any]] = {"metrics": metrics | row_counts, "report": {}}
    if artifact is None or step.output == "metrics":
        return metadata

    if step.output == "model":
        for path in [*(file.path for file in artifact.manifest.files), MANIFEST]:
            files.copy(artifact.uri_of(path), str(paths["model"] / path))
    else:
        files.write(str(paths["dataset"]), files.to_json(pointer))
    metadata[step.output] = {pointers.KEY: uri, "digest": artifact.digest}
    return metadata


def _finite_metrics(artifact: Artifact) -> dict[str, float]:
    """The metrics that are numbers, since KFP shows every entry of a Metrics artifact's metadata as one."""
    metrics = artifact.manifest.details_as(_Measured).metrics
    return {name: value for name, value in metrics.items() if value is not None and math.isfinite(value)}
