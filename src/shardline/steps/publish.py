"""publish: add the model to the serving repository, if both gates have passed it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from shardline.errors import GateError, InputError, SettingError
from shardline.export.description import Description
from shardline.export.model import Model
from shardline.publishing import damage, releases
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
                problem = f"{inputs[gate].uri} is the verdict on another {name} than that of {export.uri}"
                raise InputError(f"{problem}; run {gate} on this one, and give publish that artifact")
            if refusal := verdict.refusal(gate, manifest.checks):
                raise refusal

    def identity(self) -> Any:
        volume = self._repository.volume  # The InferenceService names it.
        return [self._repository.uri, volume.claim, volume.folder] if volume else self._repository.uri

    def stands(self, artifact: Artifact) -> bool:
        version = self._earlier()
        if version is None or version.number != artifact.manifest.details["version"]:
            return False
        return not damage.damaged_files(version)

    def run(self, attempt: Attempt) -> Outcome:
        before = self.published
        version = self._earlier()
        notices = []
        warnings = []
        if version:
            notices.append(f"this model was published already, on {version.created[:10]}")
            notices += releases.repair(version, self.inputs)
        else:
            if before:
                notices += self._check_age(before)
                warnings += self._check_compared(before)
            version = releases.publish(self._repository, self.inputs, self._check_claim)
        notices += releases.announce(self._repository)
        if before and before.number < version.number:
            notices += _beside(before, version)
        details = {"version": version.number, "model": version.uri, "metrics": version.metrics}
        written = attempt.write(VERSION, version.stored())
        return Outcome([written], f"version {version.number}", details=details, notices=notices, warnings=warnings)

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
        """Check a version that was claimed after this step began, as when a backfill's runs overlap."""
        if self.published is None or claim.number > self.published.number:
            self._check_age(claim)
            if self._repository.is_whole(claim.number):
                self._check_compared(claim)

    def _check_compared(self, served: Version) -> list[str]:
        """Both gates must have compared with the model that this one would replace. Returns warnings."""
        stale = []
        for gate in ("validate", "evaluate"):
            judged = self.inputs[gate]
            # A new model of the served one's own data is given that version's verdict on the data.
            own = gate in served.artifacts and served.artifacts[gate].digest == judged.digest
            if judged.manifest.against != served.model and not own:
                stale.append(gate)
        if not stale:
            return []
        gates = " and ".join(stale)
        problem = f"{gates} did not compare with version {served.number}, which is served now"
        return self._refuse_unless_accepted(problem, f"Run {gates} again. To serve this model without that")

    def _check_age(self, served: Version) -> list[str]:
        """A backfill must not replace a version's model by one of an earlier night. Returns notices."""
        theirs = _description(served)
        if theirs is None:
            return []
        was = str(theirs.params.get("end", ""))
        end = str(Model.open(self.inputs["export"].uri).description.params.get("end", ""))
        try:
            if parse_time(end, ()) >= parse_time(was, ()):
                return []
        except SettingError:  # The pipeline has no window of time.
            return []
        problem = f"this model's data ends at {end}, before that of version {served.number} ({was})"
        return self._refuse_unless_accepted(problem, "To serve it all the same")

    def _refuse_unless_accepted(self, problem: str, advice: str) -> list[str]:
        if self.pipeline.gates.enforce and not self.pipeline.gates.accepts(MODEL):
            flag = verdict.accepting([*self.pipeline.gates.accept, MODEL])
            raise GateError(f"publish said no: {problem}\n{advice}, run once with {flag}")
        return [problem]


def _description(version: Version) -> Description | None:
    """From the version's folder or, if that is unfinished or damaged, from its export. That may be in another root."""
    for uri in (version.uri, version.artifacts["export"].uri):
        with suppress(InputError):
            return Model.open(uri).description
    return None


def _beside(before: Version, now: Version) -> list[str]:
    """What those who served the version before should know."""
    old = _description(before)
    new = _description(now)
    if old is None or new is None:
        return []
    took, takes = ({(input.name, input.dtype, input.shape) for input in one.inputs} for one in (old, new))
    changed = sorted({name for name, _, _ in took ^ takes})
    notices = [f"clients of version {before.number} must change the inputs {', '.join(changed)}"] if changed else []
    if old.classes != new.classes:
        notices.append(f"the classes, and so the columns of `probabilities`, differ from version {before.number}'s")
    return notices
