"""publish: add the model to the serving repository, if both gates have passed it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from shardline.errors import GateError, InputError, SettingError
from shardline.export.model import Model
from shardline.publishing import releases
from shardline.spec.gates import MODEL
from shardline.spec.params import parse_time
from shardline.spec.pipeline import Pipeline
from shardline.steps.job import Job, Outcome
from shardline.store import verdict
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.store.repository import VERSION, Repository, Version


class Publish(Job):
    libraries = ()

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        self._repository, export = Repository.of(pipeline), inputs["export"]
        judged = {
            "validate": ("ingest", export.manifest.inputs["ingest"].digest),
            "evaluate": ("export", export.digest),
        }
        for gate, (name, digest) in judged.items():
            manifest = inputs[gate].manifest
            if manifest.inputs[name].digest != digest:
                raise InputError(f"{inputs[gate].uri} is the verdict on another {name} than that of {export.uri}")
            if refusal := verdict.refusal(gate, manifest.checks):
                raise refusal

    def identity(self) -> Any:
        volume = self._repository.volume  # The InferenceService names it.
        return [self._repository.uri, volume.claim, volume.folder] if volume else self._repository.uri

    def stands(self, artifact: Artifact) -> bool:
        version = self._earlier()
        return version is not None and version.number == artifact.manifest.details["version"]

    def run(self, attempt: Attempt) -> Outcome:
        before, notices = self.published, []
        if version := self._earlier():
            notices.append(f"this model was published already, on {version.created[:10]}")
        elif before:
            notices += self._check_age(before.number, before.uri)
        version = version or releases.publish(self._repository, self.inputs, self._check_claim)
        notices += releases.announce(self._repository)
        if before and before.number < version.number:
            notices += _beside(before, version)
        details = {"version": version.number, "model": version.uri, "metrics": version.metrics}
        written = attempt.write(VERSION, version.stored())
        return Outcome([written], f"version {version.number}", details=details, notices=notices)

    def _earlier(self) -> Version | None:
        """The whole version that holds this model already. A retry must not undo a rollback."""
        model = self.inputs["export"].digest
        version = releases.latest_word(self._repository, model)
        if version and version.model != model and not self.pipeline.gates.accepts(MODEL):
            raise GateError(
                f"publish said no: version {version.number} rolled this model back\n"
                f"To publish it again, run once with --set gates.accept={MODEL}"
            )
        return version if version and version.model == model and self._repository.is_whole(version.number) else None

    def _check_claim(self, claim: Version) -> None:
        """Refuse to follow a later night that is being published right now, as when a backfill's runs overlap."""
        if self.published is None or claim.number > self.published.number:
            with suppress(InputError):  # Its export is in a root that cannot be seen from here.
                self._check_age(claim.number, claim.artifacts["export"].uri)

    def _check_age(self, number: int, model_uri: str) -> list[str]:
        """A backfill must not replace a version's model by one of an earlier night. Returns notices."""
        models = (Model.open(uri) for uri in (model_uri, self.inputs["export"].uri))
        was, end = (str(model.description.params.get("end", "")) for model in models)
        try:
            if parse_time(end, ()) >= parse_time(was, ()):
                return []
        except SettingError:  # The pipeline has no window of time.
            return []
        problem = f"this model's data ends at {end}, before that of version {number} ({was})"
        if self.pipeline.gates.enforce and not self.pipeline.gates.accepts(MODEL):
            raise GateError(
                f"publish said no: {problem}\nTo serve it all the same, run once with --set gates.accept={MODEL}"
            )
        return [problem]


def _beside(before: Version, now: Version) -> list[str]:
    """What those who served the version before should know."""
    old, new = (Model.open(version.uri).description for version in (before, now))
    took, takes = ({(input.name, input.dtype, input.shape) for input in one.inputs} for one in (old, new))
    changed = sorted({name for name, _, _ in took ^ takes})
    notices = [f"clients of version {before.number} must change the inputs {', '.join(changed)}"] if changed else []
    if old.classes != new.classes:
        notices.append(f"the classes, and so the columns of `probabilities`, differ from version {before.number}'s")
    return notices
