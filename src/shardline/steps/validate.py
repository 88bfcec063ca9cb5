"""validate: profile the data, and compare it with that of the published model."""

from typing import Any

from shardline.compute.beam import Beam
from shardline.errors import InputError
from shardline.publishing import damage
from shardline.spec.gates import GateSettings
from shardline.steps.job import Job, Outcome
from shardline.store import verdict
from shardline.store.cache import Attempt
from shardline.store.details import JoinDetails, ValidateDetails
from shardline.store.file_names import PROFILE, PUBLISHED_PROFILE
from shardline.store.verdict import Check
from shardline.tasks.label_column import LabelColumn
from shardline.validation import anomalies, training_rows
from shardline.validation.profile import Profile
from shardline.wording import counted

_GATES_OF_THIS_STEP = {"accept", "min_rows", "max_missing_rise", "max_drift", "columns"}
_GATES_OF_JOINS = {"max_match_fall", "max_age_growth", "joins"}


class Validate(Job):
    def identity(self) -> Any:
        gates = self.pipeline.gates.model_dump(mode="json", include=self._gate_keys())
        label = LabelColumn.of(self.pipeline.label)
        texts = [{"text": column} for column in self.pipeline.features.text_columns]
        identity = [label.name, self._unused_columns(), self.pipeline.gated, gates, *label.reading, *texts]
        if not self.pipeline.features.has_defaults:
            identity.append({"listed": sorted(self.pipeline.features.used_columns)})
        return identity

    def uses_published(self) -> bool:
        return True

    def run(self, attempt: Attempt) -> Outcome:
        pipeline = self.pipeline
        unused = self._unused_columns()
        published_profile, checks = self._published_profile()
        beam = Beam(pipeline.beam, attempt.scratch)
        profiled = training_rows.profile_of(self.inputs["ingest"], LabelColumn.of(pipeline.label), beam, attempt)
        limits = pipeline.gates.model_dump(mode="json", include=self._gate_keys() - {"accept"}, exclude_defaults=True)
        new_profile = profiled.profile.model_copy(update={"limits": limits})
        written = [attempt.write(PROFILE, new_profile.stored())]
        summary = f"{counted(len(new_profile.columns), 'column')} profiled"
        details = ValidateDetails(parts=profiled.parts, reused_parts=profiled.reused_parts)

        if self.published and published_profile:
            written.append(attempt.write(PUBLISHED_PROFILE, published_profile.stored()))
            by_time = bool(self.inputs["ingest"].manifest.settings["split"].get("time"))
            comparison = anomalies.Comparison(published_profile, new_profile, self._gates(), unused, by_time)
            checks += comparison.checks()
            distances = {name: drift.distance for name, drift in comparison.drifts.items()}
            details = details.model_copy(update={"drift": distances, "moving": sorted(comparison.moving)})
            summary += f" and compared with version {self.published.number}"
        if profiled.reused_parts:
            summary += f"; {profiled.reused_parts:,} of {counted(profiled.parts, 'part')} reused"
        checks += anomalies.suspects(new_profile, unused, self._may_be_unique(new_profile))
        return Outcome(files=written, summary=summary, details=details, checks=verdict.judged(checks, pipeline))

    def _may_be_unique(self, profile: Profile) -> set[str]:
        """The columns that get no warning as identifiers: texts, and those that get no feature unless asked for."""
        features = self.pipeline.features
        columns = set(features.text_columns)
        if not features.has_defaults:
            columns |= profile.columns.keys() - features.used_columns
        return columns

    def _gates(self) -> GateSettings:
        """The ids of groups are new every night, so their values are not judged unless a feature reads them."""
        ids = set(self.pipeline.label.grouped_by) - self.pipeline.features.used_columns
        return anomalies.with_free_drift(self.pipeline.gates, ids)

    def _gate_keys(self) -> set[str]:
        has_joins = bool(self.inputs["ingest"].manifest.details_as(JoinDetails).joins)
        return _GATES_OF_THIS_STEP | _GATES_OF_JOINS if has_joins else _GATES_OF_THIS_STEP

    def _published_profile(self) -> tuple[Profile | None, list[Check]]:
        """The profile of the published model's data, or else a check that says why there is none."""
        if self.published is None:
            return None, []
        try:
            return Profile.open(self.published.uri), []
        except InputError:
            return None, [damage.not_compared("validate", self.published, PROFILE, self.pipeline)]

    def _unused_columns(self) -> list[str]:
        """Those that no feature reads."""
        features = self.pipeline.features
        unused = set(features.exclude)
        if self.pipeline.split.column:
            unused.add(self.pipeline.split.column)
        unused |= set(self.pipeline.label.grouped_by) - features.used_columns
        for chain in features.add.values():
            unused -= set(chain[0].operands)
        return sorted(unused)
