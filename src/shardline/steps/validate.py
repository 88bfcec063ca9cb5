"""validate: profile the data, and compare it with that of the published model."""

from typing import Any

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import InputError
from shardline.publishing import damage
from shardline.steps.job import Job, Outcome
from shardline.store import verdict
from shardline.store.cache import Attempt
from shardline.store.names import PROFILE, PUBLISHED_PROFILE
from shardline.store.verdict import Check
from shardline.validation import anomalies
from shardline.validation.profile import Profile
from shardline.validation.profiling import profile
from shardline.wording import counted

_GATES = {"accept", "min_rows", "max_missing_rise", "max_drift", "columns"}


class Validate(Job):
    def identity(self) -> Any:
        gates = self.pipeline.gates.model_dump(mode="json", include=_GATES)
        return [self.pipeline.label.column, self._unused(), self.pipeline.gated, gates]

    def uses_published(self) -> bool:
        return True

    def run(self, attempt: Attempt) -> Outcome:
        pipeline = self.pipeline
        unused = self._unused()
        before, checks = self._published_profile()
        tonight = profile(
            Dataset.of(self.inputs["ingest"]), pipeline.label.column, Beam(pipeline.beam, attempt.scratch)
        )
        written = [attempt.write(PROFILE, tonight.stored())]
        summary = f"{counted(len(tonight.columns), 'column')} profiled"
        details: dict[str, Any] = {}
        if self.published and before:
            written.append(attempt.write(PUBLISHED_PROFILE, before.stored()))
            comparison = anomalies.Comparison(before, tonight, pipeline.gates, unused)
            checks += comparison.checks()
            details["drift"] = {name: drift.distance for name, drift in comparison.drifts.items()}
            details["moving"] = sorted(comparison.moving)
            summary += f" and compared with version {self.published.number}"
        checks += anomalies.suspects(tonight, unused)
        return Outcome(written, summary, details=details, checks=verdict.judged(checks, pipeline))

    def _published_profile(self) -> tuple[Profile | None, list[Check]]:
        """The profile of the published model's data, or else a check that says why there is none."""
        if self.published is None:
            return None, []
        try:
            return Profile.open(self.published.uri), []
        except InputError:
            return None, [damage.not_compared("validate", self.published, PROFILE, self.pipeline)]

    def _unused(self) -> list[str]:
        features = self.pipeline.features
        operands = {name for chain in features.add.values() for name in chain[0].operands}
        return sorted({*features.exclude, *filter(None, [self.pipeline.split.column])} - operands)
