"""Running one step: look in the cache, else make an attempt and commit it."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

from shardline import progress
from shardline.errors import InputError, unknown
from shardline.spec.params import fill
from shardline.spec.pipeline import Pipeline
from shardline.spec.train import UNKEYED
from shardline.steps.job import Job
from shardline.steps.table import STEPS, Step
from shardline.store import cache, failures, files
from shardline.store.artifact import MANIFEST, Artifact, DamagedArtifactError, Input, Manifest, digest
from shardline.store.cache import Attempt
from shardline.store.repository import Version


@dataclass(frozen=True)
class StepResult:
    """A step's artifact, and how this run came by it."""

    uri: str
    cached: bool
    seconds: float
    manifest: Manifest

    @property
    def rows(self) -> dict[str, int]:
        return self.manifest.rows

    def as_json(self) -> dict[str, Any]:
        told = self.manifest.model_dump(include={"rows", "dropped", "summary", "notices"})
        metrics = {name: value for name, value in self.manifest.details.items() if name in ("metrics", "baseline")}
        return {"uri": self.uri, "cached": self.cached, "seconds": round(self.seconds, 2), **told, **metrics}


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
        root = fill(pipeline.root, pipeline.params, ("root",))
        files.locate(root)  # A missing extra is reported before the source is read.
        job = (kind or getattr(import_module(f"shardline.steps.{step.name}"), step.name.title()))(pipeline, inputs)
        settings = pipeline.model_dump(mode="json", include=set(step.sections), exclude={"train": UNKEYED})
        digests = {name: artifact.digest for name, artifact in inputs.items()}
        key = digest([step.name, step.version, settings, digests, job.identity()])
        published = job.published if job.uses_published() else None
        attempt = Attempt(root, step.name, _against(key, published and published.model))
        with failures.blaming_root(root):
            if not (found := _behind(published, root, step, key) or cache.find(root, step.name, attempt.key)):
                attempt.begin()
        artifact = found or _attempt(job, attempt, settings, started)
    seconds = time.monotonic() - started
    watcher.step_finished(step.name, artifact.manifest.summary, found is not None, seconds)
    for notice in artifact.manifest.notices:
        watcher.notice(notice)
    return StepResult(artifact.uri, found is not None, seconds, artifact.manifest)


def _against(key: str, model: str | None) -> str:
    return digest([key, model]) if model else key


def _behind(version: Version | None, root: str, step: Step, key: str) -> Artifact | None:
    """The artifact that this same work gave the published version, so that a rerun of its run does nothing."""
    if version is None or step.name not in version.artifacts:
        return None
    found = cache.find(root, step.name, _against(key, version.compared_with))
    return found if found and found.digest == version.artifacts[step.name].digest else None


def _open_inputs(step: Step, pipeline: Pipeline, uris: Mapping[str, str]) -> dict[str, Artifact]:
    for name in uris:
        if name not in step.inputs:
            raise InputError(f"{step.name}: {unknown('input', name, step.inputs)}")
    inputs = {}
    for name in step.inputs:
        if name not in uris:
            raise InputError(f"{step.name} needs the artifact of {name}: pass --input {name}=URI")
    for name in step.inputs:
        foreign = name == "ingest" and not files.exists(files.join(uris[name], MANIFEST))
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
    try:
        outcome = job.run(attempt)
    except BaseException as error:
        with suppress(OSError):  # The store may be what failed.
            if isinstance(error, DamagedArtifactError):
                cache.withdraw(error.uri)
            if isinstance(error, InputError) or not job.resumable:
                attempt.discard()
        raise
    finally:
        with suppress(OSError):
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
        **vars(outcome),
    )
    return attempt.commit(manifest)
