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
from shardline.store import files, verdict
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.store.details import PublishDetails
from shardline.store.repository import VERSION, Repository, Version

_LENGTH_OF_DATE = len("2026-01-31")


class Publish(Job):
    recorded_packages = ()

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        self._repository = Repository.of(pipeline)
        export = inputs["export"]
        self._check_verdict("validate", "ingest", export.manifest.inputs["ingest"].digest)
        self._check_verdict("evaluate", "export", export.digest)

    def _check_verdict(self, gate: str, judged_step: str, digest: str) -> None:
        """The gate must have judged the artifact with this digest, and passed it."""
        judgement = self.inputs[gate]
        if judgement.manifest.inputs[judged_step].digest != digest:
            export_uri = self.inputs["export"].uri
            problem = f"{judgement.uri} is the verdict on another {judged_step} than that of {export_uri}"
            raise InputError(f"{problem}; run {gate} on this one, and give publish that artifact")
        refusal = verdict.refusal(gate, judgement.manifest.checks)
        if refusal:
            raise refusal

    def identity(self) -> Any:
        resources = self._repository.server_resources
        if resources:  # The InferenceService holds them.
            return [self._repository.uri, resources.model_dump(mode="json")]
        volume = self._repository.volume  # The InferenceService names it.
        return [self._repository.uri, volume.claim, volume.folder] if volume else self._repository.uri

    def is_still_valid(self, artifact: Artifact) -> bool:
        version = self._version_holding_model()
        if version is None or version.number != artifact.manifest.details_as(PublishDetails).version:
            return False
        if damage.damaged_files(version):
            return False
        # A run with other settings may have rewritten the InferenceService since.
        is_served = self.published is not None and self.published.number == version.number
        return not is_served or releases.is_announced(self._repository, version)

    def run(self, attempt: Attempt) -> Outcome:
        served = self.published
        version = self._version_holding_model()
        notices = []
        warnings = []
        if version:
            notices.append(f"this model was published already, on {version.created[:_LENGTH_OF_DATE]}")
            notices += releases.repair(version, self.inputs)
        else:
            if served:
                notices += self._check_age(served)
                warnings += self._check_compared(served)
            version = releases.publish(self._repository, self.inputs, self._check_claim)
        caveats = releases.announce(self._repository)
        if self._is_meant_for_a_server():
            notices += caveats
        if served and served.number < version.number:
            notices += _changes_for_clients(served, version)
        return Outcome(
            files=[attempt.write(VERSION, version.stored())],
            summary=f"version {version.number}",
            details=PublishDetails(version=version.number, model=version.uri, metrics=version.metrics),
            notices=notices,
            warnings=warnings,
        )

    def _is_meant_for_a_server(self) -> bool:
        """Whether the pipeline shows any sign of a cluster or a server. Others need no note on a server's file."""
        assert self.pipeline.publish
        has_resources = "resources" in self.pipeline.model_fields_set
        names_server = "server" in self.pipeline.publish.model_fields_set
        is_remote = files.local_path(self._repository.uri) is None
        return has_resources or names_server or is_remote

    def _version_holding_model(self) -> Version | None:
        """The whole version that holds this model already. A retry must not undo a rollback."""
        model = self.inputs["export"].digest
        version = self._repository.last_mention(model)
        if version is None:
            return None
        if version.model == model:
            return version if self._repository.is_whole(version.number) else None
        if not self.pipeline.gates.accepts(MODEL):
            raise GateError(
                f"publish said no: version {version.number} rolled this model back\n"
                f"To publish it again, run once with --set gates.accept={MODEL}"
            )
        return None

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
            is_served_verdict = gate in served.artifacts and served.artifacts[gate].digest == judged.digest
            if judged.manifest.against != served.model and not is_served_verdict:
                stale.append(gate)
        if not stale:
            return []
        gates = " and ".join(stale)
        problem = f"{gates} did not compare with version {served.number}, which is served now"
        return self._refuse_unless_accepted(problem, f"Run {gates} again. To serve this model without that")

    def _check_age(self, served: Version) -> list[str]:
        """A backfill must not replace a version's model by one of an earlier night. Returns notices."""
        served_model = _description(served)
        if served_model is None:
            return []
        assert self.pipeline.publish
        param = self.pipeline.publish.end_param
        served_end = str(served_model.params.get(param, ""))
        end = str(Model.open(self.inputs["export"].uri).description.params.get(param, ""))
        try:
            if parse_time(end, ()) >= parse_time(served_end, ()):
                return []
        except SettingError:  # One of the models has no window of time.
            return []
        problem = f"this model's data ends at {end}, before that of version {served.number} ({served_end})"
        return self._refuse_unless_accepted(problem, "To serve it all the same")

    def _refuse_unless_accepted(self, problem: str, advice: str) -> list[str]:
        """Raise the problem, or return it to be reported if this run accepts it."""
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


def _changes_for_clients(before: Version, now: Version) -> list[str]:
    """Notices of what those who call the version before must change."""
    old = _description(before)
    new = _description(now)
    if old is None or new is None:
        return []
    notices = []
    changed = sorted({name for name, _, _ in _signature(old) ^ _signature(new)})
    if changed:
        notices.append(f"clients of version {before.number} must change the inputs {', '.join(changed)}")
    if old.classes != new.classes:
        notices.append(f"the classes, and so the columns of `probabilities`, differ from version {before.number}'s")
    elif old.label.settings != new.label.settings:
        settings = ", ".join(f"`label.{key}`" for key in {**old.label.settings, **new.label.settings})
        notices.append(f"{settings} changed since version {before.number}, and so may what the outputs mean")
    return notices


def _signature(model: Description) -> set[tuple[str, str, tuple[int, ...]]]:
    return {(input.name, input.dtype, input.shape) for input in model.inputs}
