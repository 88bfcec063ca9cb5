"""Running one step: look in the cache, else make an attempt and commit it."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pkgutil import resolve_name
from typing import Any

from shardline import progress
from shardline.errors import GateError, InputError, unknown
from shardline.spec.pipeline import Pipeline
from shardline.spec.train import UNKEYED
from shardline.steps.job import Job
from shardline.steps.table import STEPS, Step
from shardline.store import cache, failures, files, verdict
from shardline.store.artifact import MANIFEST, Artifact, DamagedArtifactError, Input, Manifest, digest
from shardline.store.cache import Attempt

_TOLD = ("metrics", "baseline", "version", "model")


@dataclass(frozen=True)
class StepResult:
    """A step's artifact, and how this run came by it."""

    uri: str
    cached: bool
    seconds: float
    manifest: Manifest
    report: str | None = None
    """For a step that ran by itself: the URI of its run's report."""

    @property
    def rows(self) -> dict[str, int]:
        return self.manifest.rows

    def as_json(self) -> dict[str, Any]:
        told = self.manifest.model_dump(include={"rows", "dropped", "summary"}) | {"notices": self.manifest.remarks}
        told["warnings"] = self.manifest.concerns  # They are among the notices too, where programs look for them.
        told |= {name: value for name, value in self.manifest.details.items() if name in _TOLD}
        return {"uri": self.uri, "cached": self.cached, "seconds": round(self.seconds, 2), **told}


def execute(step: Step, pipeline: Pipeline, input_uris: Mapping[str, str]) -> StepResult:
    with failures.explained():
        with pipeline.placing_errors():
            inputs = _open_inputs(step, pipeline, input_uris)
        return _execute(step, pipeline, inputs)


def _execute(
    step: Step, pipeline: Pipeline, inputs: Mapping[str, Artifact], kind: type[Job] | None = None
) -> StepResult:
    started, watcher = time.monotonic(), progress.watcher()
    watcher.step_started(step.name)
    with pipeline.placing_errors():
        files.locate(root := pipeline.root_uri)  # A missing extra is reported before the source is read.
        job = (kind or resolve_name(f"{__package__}.{step.name}:{step.name.title()}"))(pipeline, inputs)
        settings = pipeline.model_dump(mode="json", include=set(step.sections), exclude={"train": UNKEYED})
        digests = {name: artifact.digest for name, artifact in inputs.items()}
        key = digest([step.name, step.version, settings, digests, job.identity()])
        attempt = Attempt(root, step.name, _keyed(key, _against(job)))
        with failures.blaming_root(root):
            found = _behind_published(job, attempt, key) or cache.find(root, step.name, attempt.key)
        if found and not job.stands(found):
            cache.withdraw(found.uri)
            found = None
        artifact = found or _attempt(job, attempt, settings, started)
    seconds, manifest = time.monotonic() - started, artifact.manifest
    if not (refusal := verdict.refusal(step.name, manifest.checks, pipeline.gates.accept)):
        watcher.step_finished(step.name, manifest.summary, found is not None, seconds)
    for notice in manifest.notices:
        watcher.notice(notice)
    for warning in manifest.concerns:
        watcher.warning(warning)
    if refusal:
        refusal.uri = artifact.uri
        raise refusal
    return StepResult(artifact.uri, found is not None, seconds, manifest)


def _against(job: Job) -> str | None:
    return job.published.model if job.uses_published() and job.published else None


def _keyed(key: str, against: str | None) -> str:
    return digest([key, against]) if against else key


def _behind_published(job: Job, attempt: Attempt, key: str) -> Artifact | None:
    """The artifact that this same work gave the published version, so that a rerun of its run does nothing."""
    if not (job.uses_published() and job.published and (own := job.published.artifacts.get(attempt.step))):
        return None
    try:
        against = Artifact.open(own.uri).manifest.against
    except InputError:
        return None
    found = cache.find(attempt.root, attempt.step, _keyed(key, against))
    return found if found and found.digest == own.digest else None


def _open_inputs(step: Step, pipeline: Pipeline, uris: Mapping[str, str]) -> dict[str, Artifact]:
    for name in uris:
        if name not in step.inputs:
            raise InputError(f"{step.name}: {unknown('input', name, step.inputs)}")
    inputs = {}
    for name in step.inputs:
        if name not in uris:
            raise InputError(f"{step.name} needs the artifact of {name}: pass --input {name}=URI")
    for name in step.inputs:
        # What is left of an artifact that has expired or was withdrawn must not pass for someone's whole table.
        ours = cache.is_attempt(uris[name]) or files.exists(files.join(uris[name], MANIFEST))
        foreign = name == "ingest" and not ours
        inputs[name] = _adopted(pipeline, uris[name]) if foreign else Artifact.open(uris[name])
        if (made_by := inputs[name].manifest.step) != name:
            raise InputError(f"{uris[name]} is the artifact of {made_by}, not of {name}")
    return inputs


def _adopted(pipeline: Pipeline, uri: str) -> Artifact:
    from shardline.steps.adoption import adopt

    changed, kind = adopt(pipeline, uri)
    result = _execute(STEPS["ingest"], changed, {}, kind)
    return Artifact(result.uri, result.manifest)


def _attempt(job: Job, attempt: Attempt, settings: dict[str, Any], started: float) -> Artifact:
    with failures.blaming_root(attempt.root):
        attempt.begin()
    try:
        for artifact in job.inputs.values():
            artifact.verify()
        outcome = job.run(attempt)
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
    manifest = Manifest(
        step=attempt.step,
        pipeline=job.pipeline.name,
        key=attempt.key,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=round(time.monotonic() - started, 2),
        inputs={name: Input(uri=artifact.uri, digest=artifact.digest) for name, artifact in job.inputs.items()},
        settings=settings,
        libraries=job.versions(),
        against=_against(job),
        **vars(outcome)
        | {"details": outcome.details if isinstance(outcome.details, dict) else outcome.details.stored()},
    )
    return attempt.commit(manifest)
