"""Running one step: look in the cache, else make an attempt and commit it."""

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pkgutil import resolve_name
from typing import Any

from shardline import installation, progress
from shardline.compute import forks
from shardline.errors import GateError, InputError
from shardline.spec.pipeline import Pipeline
from shardline.spec.train import KEYS_OUTSIDE_CACHE_KEY
from shardline.steps.job import Job, Outcome
from shardline.steps.result import StepResult
from shardline.steps.table import STEPS, Port, Step
from shardline.store import cache, failures, files, verdict
from shardline.store.artifact import MANIFEST, Artifact, DamagedArtifactError, Input, Manifest
from shardline.store.cache import Attempt
from shardline.store.keys import make_key


def execute(
    step: Step,
    pipeline: Pipeline,
    input_uris: Mapping[str, str],
    node: str | None = None,
    verified: set[str] | None = None,
) -> StepResult:
    """Run a step on the artifacts at `input_uris`. Progress shows it as `node`, or else by the step's name.

    Steps that are given one `verified` set read an input through only once between them. It collects their URIs.
    """
    installation.require_full(step.name)
    with failures.explained(), forks.sharing_imports():
        with pipeline.placing_errors():
            inputs = _open_inputs(step, pipeline, input_uris)
        return _execute(step, pipeline, inputs, node or step.name, set() if verified is None else verified)


def _execute(
    step: Step,
    pipeline: Pipeline,
    inputs: Mapping[str, Artifact],
    node: str,
    verified: set[str],
    job_class: type[Job] | None = None,
) -> StepResult:
    started = time.monotonic()
    watcher = progress.watcher()
    watcher.step_started(node)

    with pipeline.placing_errors():
        files.locate(pipeline.root_uri)  # A missing extra is reported before the source is read.
        job = (job_class or resolve_name(step.job))(pipeline, inputs)
        artifact, cached = _find_or_make(step, job, started, verified)

    seconds = time.monotonic() - started
    manifest = artifact.manifest
    refusal = verdict.refusal(step.name, manifest.checks, pipeline.gates.accept)
    if refusal is None:
        watcher.step_finished(node, manifest.summary, cached, seconds)
    for notice in manifest.notices:
        watcher.notice(notice)
    for warning in manifest.concerns:
        watcher.warning(warning)
    if refusal is not None:
        refusal.uri = artifact.uri
        raise refusal
    return StepResult(artifact.uri, cached, seconds, manifest)


def _find_or_make(step: Step, job: Job, started: float, verified: set[str]) -> tuple[Artifact, bool]:
    """The job's artifact, and whether the cache had it."""
    root = job.pipeline.root_uri
    settings = job.pipeline.model_dump(
        mode="json", include=set(step.sections), exclude={"train": KEYS_OUTSIDE_CACHE_KEY}
    )
    input_digests = {name: artifact.digest for name, artifact in job.inputs.items()}
    work_key = make_key(step.name, step.version, settings, input_digests, job.identity())
    may_refer = job.pipeline.reused_files == "refer" and step.may_refer
    attempt = Attempt(root, step.name, _cache_key(work_key, _compared_model(job)), may_refer=may_refer)

    with failures.blaming_root(root):
        cached = _published_versions_artifact(job, attempt, work_key) or attempt.find_committed()
    if cached is not None:
        if job.is_still_valid(cached):
            job.check_settings_against(cached)
            return cached, True
        cache.withdraw(cached.uri)

    outcome = _run(job, attempt, verified)
    return attempt.commit(_manifest(job, attempt, settings, outcome, time.monotonic() - started)), False


def _compared_model(job: Job) -> str | None:
    """The published model on which the job's result depends, if it does on one."""
    if job.uses_published() and job.published is not None:
        return job.published.model
    return None


def _cache_key(work_key: str, compared_model: str | None) -> str:
    return make_key(work_key, compared_model) if compared_model else work_key


def _published_versions_artifact(job: Job, attempt: Attempt, work_key: str) -> Artifact | None:
    """The published version's own artifact of this step, if this same work made it.

    That was compared with the version before, so it has another key. Finding it lets a rerun of the run that
    published do nothing, rather than compare the model with itself.
    """
    if not job.uses_published() or job.published is None:
        return None
    recorded = job.published.artifacts.get(attempt.step)
    if recorded is None:
        return None
    try:
        compared_model = Artifact.open(recorded.uri).manifest.against
    except InputError:
        return None
    artifact = cache.find(attempt.root, attempt.step, _cache_key(work_key, compared_model))
    if artifact is None or artifact.digest != recorded.digest:
        return None
    return artifact


def _open_inputs(step: Step, pipeline: Pipeline, uris: Mapping[str, str]) -> dict[str, Artifact]:
    uris = {step.port_named(name): uri for name, uri in uris.items()}
    step.check_inputs(uris, how_to_pass=lambda name: f"--input {name}=URI")
    return {port.name: _open_input(port, pipeline, uris[port.name]) for port in step.ports}


def _open_input(port: Port, pipeline: Pipeline, uri: str) -> Artifact:
    is_foreign = port.takes_any_parquet and not _is_or_was_artifact(uri)
    artifact = _ingest_folder(pipeline, uri) if is_foreign else Artifact.open(uri)
    made_by = artifact.manifest.step
    if made_by not in port.producers:
        raise InputError(f"{uri} is the artifact of {made_by}, not of {port.name}")
    expected = port.producer_in(pipeline)
    if port.producers.index(made_by) < port.producers.index(expected):
        remedy = f"run {expected} on it, and pass that artifact as {port.name}"
        raise InputError(f"{uri} has not been through the step {expected}, which the pipeline file asks for; {remedy}")
    return artifact


def _is_or_was_artifact(uri: str) -> bool:
    """What is left of an artifact that has expired or was withdrawn must not pass for someone's whole table."""
    return cache.is_attempt(uri) or files.exists(files.join(uri, MANIFEST))


def _ingest_folder(pipeline: Pipeline, uri: str) -> Artifact:
    """An ingest artifact of a folder of Parquet that no step wrote."""
    from shardline.steps.adoption import adopt

    adopting, job_class = adopt(pipeline, uri)
    ingest = STEPS["ingest"]
    result = _execute(ingest, adopting, {}, ingest.name, set(), job_class)
    return Artifact(result.uri, result.manifest)


def _run(job: Job, attempt: Attempt, verified: set[str]) -> Outcome:
    """Run the job in the attempt's folder. After a failure, that keeps only what a retry can use."""
    with failures.blaming_root(attempt.root):
        attempt.begin()
    try:
        for artifact in job.inputs.values():
            if artifact.uri not in verified:
                artifact.verify()
                verified.add(artifact.uri)
        return job.run(attempt)
    except BaseException as error:
        with suppress(Exception):  # The store may be what failed.
            if isinstance(error, DamagedArtifactError):
                cache.withdraw(error.uri)
            if isinstance(error, InputError | GateError) or not job.resumable:
                attempt.discard()
        raise
    finally:
        with suppress(Exception):
            files.remove(attempt.scratch)


def _manifest(job: Job, attempt: Attempt, settings: dict[str, Any], outcome: Outcome, seconds: float) -> Manifest:
    inputs = {**job.inputs, **outcome.more_inputs}
    return Manifest(
        step=attempt.step,
        pipeline=job.pipeline.name,
        key=attempt.key,
        summary=outcome.summary,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=round(seconds, 2),
        inputs={name: Input(uri=artifact.uri, digest=artifact.digest) for name, artifact in inputs.items()},
        settings={**outcome.inherited_settings, **settings},
        libraries=job.versions(),
        rows=outcome.rows,
        dropped=outcome.dropped,
        details=outcome.details.stored(),
        notices=outcome.notices,
        warnings=outcome.warnings,
        checks=outcome.checks,
        against=_compared_model(job),
        files=outcome.files,
    )
