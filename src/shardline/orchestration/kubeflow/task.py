"""A step inside a KFP container: from the executor's input to its output. This needs no `kfp`.

KFP's launcher copies all of every artifact in and out. So a dataset's artifact is a small file that points into
Shardline's root, and only models and reports are copied.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardline import progress
from shardline.errors import GateError, InputError
from shardline.orchestration import form, gpus, window
from shardline.orchestration.kubeflow import given, retrying, versions
from shardline.orchestration.recording import Recorder
from shardline.orchestration.tasks import may_refuse, warnings_of
from shardline.spec import loading
from shardline.spec.params import parse_time
from shardline.spec.pipeline import Pipeline
from shardline.steps.table import Step
from shardline.store import files, pointers
from shardline.store.artifact import MANIFEST, Artifact

PASSED = "passed"
PARAM_PREFIX = "param_"
# Where the launcher keeps an artifact within the container.
_MOUNTS = {"gs://": "/gcs/", "minio://": "/minio/", "s3://": "/s3/"}


@dataclass(frozen=True)
class _Request:
    values: Mapping[str, Any]
    inputs: Mapping[str, Mapping[str, Any]]
    outputs: Mapping[str, Mapping[str, Any]]
    parameter_files: Mapping[str, str]
    output_file: str

    @classmethod
    def parse(cls, executor_input: str) -> "_Request":
        def artifacts(side: Mapping[str, Any]) -> dict[str, Any]:
            listed = side.get("artifacts", {})
            return {name: each["artifacts"][0] for name, each in listed.items() if each.get("artifacts")}

        try:
            # KFP's numbers are all floats.
            document = json.loads(executor_input, parse_float=_number)
            inputs, outputs = document["inputs"], document["outputs"]
            paths = {name: each["outputFile"] for name, each in outputs["parameters"].items()}
            return cls(inputs["parameterValues"], artifacts(inputs), artifacts(outputs), paths, outputs["outputFile"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"--kfp takes the executor input that KFP makes for a component: {error!r}") from None


def run_with_retries(step: Step, executor_input: str) -> int:
    """Run the step in a new process, as often as its `resources` allow. Returns the exit status."""
    pipeline = _pipeline(step, _Request.parse(executor_input))
    arguments = ["step", step.name, "--kfp", executor_input, "--once"]
    return retrying.run(arguments, pipeline.resources.of(step.name).retries)


def run(step: Step, executor_input: str) -> None:
    request = _Request.parse(executor_input)
    pipeline = _pipeline(step, request)
    inputs = _inputs(step, request)
    given.check_root(step, pipeline)
    for warning in warnings_of(step, pipeline):
        progress.watcher().warning(warning)
    if step.name == "train":
        pipeline = gpus.put_to_use(pipeline)
    recorder = Recorder(pipeline, request.values["run_id"])
    try:
        with recorder.reporting():
            uri: str | None = recorder.execute(step, inputs).uri
        verdict = PASSED
    except GateError as refusal:
        # A failed task would upload nothing but its log, and would be tried again.
        if not may_refuse(step):
            raise
        progress.watcher().notice(str(refusal))
        uri, verdict = refusal.uri, str(refusal)
    _hand_over(step, request, Artifact.open(uri) if uri else None, verdict, recorder.page)


def check_verdict(verdict: str) -> None:
    if verdict != PASSED:
        raise GateError(verdict)


def _number(text: str) -> int | float:
    return int(value) if (value := float(text)).is_integer() else value


def _pipeline(step: Step, request: _Request) -> Pipeline:
    values = request.values
    given.refuse_minio(values)
    overrides = dict(values.get("settings") or {})
    overrides |= {key: values[name] for name, (key, _) in form.SETTINGS.items() if values.get(name) not in (None, "")}
    if "data" in request.inputs:
        overrides["source.uri"] = _location(request.inputs["data"])
    pipeline = given.in_the_container(step, values["pipeline"], overrides)
    params = dict(values.get("params") or {})
    params |= {name.removeprefix(PARAM_PREFIX): values[name] for name in values if name.startswith(PARAM_PREFIX)}
    if "window" in values:
        filled = {name: value for name, value in params.items() if name not in window.NAMES or value != ""}
        params = _scheduled(pipeline, values, filled.get("end")) | filled
    return loading.changed(pipeline, {}, params)


def _scheduled(pipeline: Pipeline, values: Mapping[str, Any], given_end: str | None) -> dict[str, Any]:
    text = given_end or values.get("scheduled_time")
    # KFP 2.16 gives nothing, older ones pass the placeholder on, and Vertex AI gives the epoch to an unscheduled run.
    if not text or text.startswith(("{{", "1970-01-01T")):
        remedy = f"fill in `end`, or upgrade it to {versions.named(versions.OLDEST_WITH_WINDOW)}"
        raise InputError(f"this KFP back end gave the run no scheduled time; {remedy}")
    end = parse_time(text, ("end",)).replace(second=0, microsecond=0)
    return dict(window.params(pipeline, end - window.length(values["window"]), end))


def _inputs(step: Step, request: _Request) -> dict[str, str]:
    uris = {}
    for name in step.inputs:
        uri, artifact = request.values.get(f"{name}_uri"), request.inputs.get(name)
        if bool(uri) == bool(artifact):
            raise InputError(f"{step.name} takes exactly one of the inputs `{name}` and `{name}_uri`")
        uris[name] = _location(artifact) if artifact else str(uri)
    return uris


def _path(artifact: Mapping[str, Any]) -> Path:
    uri = artifact.get("customPath") or artifact["uri"]
    return Path(next((to + uri.removeprefix(scheme) for scheme, to in _MOUNTS.items() if uri.startswith(scheme)), uri))


def _location(artifact: Mapping[str, Any]) -> str:
    """Where an input's files are: in the root if it is ours, and else where the launcher put them."""
    if uri := artifact.get("metadata", {}).get(pointers.KEY):
        return str(uri)
    path = _path(artifact)
    if not path.exists() and artifact["uri"].startswith(("s3://", "gs://")):  # `kfp.local` downloads nothing.
        return str(artifact["uri"])
    return pointers.followed(str(path))


def _hand_over(step: Step, request: _Request, artifact: Artifact | None, verdict: str, page: bytes) -> None:
    paths = {name: _path(output) for name, output in request.outputs.items()}
    uri = artifact.uri if artifact else ""
    rows = artifact.manifest.rows if artifact else {}
    measured = artifact.manifest.details.get("metrics", {}) if artifact else {}
    # KFP shows every entry of a Metrics artifact's metadata as a number.
    numbers = {name: value for name, value in measured.items() if isinstance(value, int | float)}
    numbers = {name: value for name, value in numbers.items() if math.isfinite(value)}
    counts = {f"{split}_rows": count for split, count in rows.items()}
    metadata: dict[str, Mapping[str, Any]] = {"metrics": numbers | counts, "report": {}}

    pointer = pointers.Pointer(shardline_uri=uri, step=step.name, rows=rows).model_dump()
    files.write(str(paths["metrics"]), files.to_json(pointer | {"metrics": numbers}))
    files.write(str(paths["report"]), page)
    if artifact and step.output != "metrics":
        metadata[step.output] = {pointers.KEY: uri, "digest": artifact.digest}
        if step.output == "model":
            for path in [*(file.path for file in artifact.manifest.files), MANIFEST]:
                files.copy(artifact.uri_of(path), str(paths["model"] / path))
        else:
            files.write(str(paths[step.output]), files.to_json(pointer))

    parameters = {"uri": uri, **({"verdict": verdict} if may_refuse(step) else {})}
    for name, value in parameters.items():
        files.write(request.parameter_files[name], value.encode())
    artifacts = {
        name: {"artifacts": [{"name": output.get("name", name), "uri": output["uri"], "metadata": metadata[name]}]}
        for name, output in request.outputs.items()
        if name in metadata
    }
    files.write(request.output_file, files.to_json({"artifacts": artifacts, "parameterValues": parameters}))
