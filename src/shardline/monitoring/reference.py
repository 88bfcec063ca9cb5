"""What a batch is compared with: a model's training rows, and its predictions and metrics on held-out rows.

A published version holds all three. What a model lacks, being an export or of an earlier release, is made again from
the rows that it was trained on, for as long as the root has them.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from pydantic import BaseModel

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.compute.process import call_isolated_if
from shardline.evaluation.criteria import Criteria
from shardline.evaluation.measuring import measured
from shardline.evaluation.results import Evaluation
from shardline.evaluation.scoring import score
from shardline.export.model import Model
from shardline.monitoring import outline
from shardline.monitoring.held_out import HeldOut
from shardline.scoring.record import training_artifact
from shardline.spec.gates import GateSettings
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.store.documents import read_document
from shardline.store.file_names import METRICS, PREDICTIONS_PROFILE, PROFILE
from shardline.store.repository import VERSION, Version
from shardline.tasks.label_column import LabelColumn
from shardline.validation import training_rows
from shardline.validation.profile import Profile

M = TypeVar("M", bound=BaseModel)


@dataclass
class Reference:
    model: Model
    version: int | None
    rows: Profile | None
    predictions: HeldOut | None
    evaluation: Evaluation | None
    notices: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)

    @classmethod
    def stored_with(cls, model: Model) -> "Reference":
        version = _stored(Version, model, VERSION)
        return cls(
            model=model,
            version=version.number if version else None,
            rows=_stored(Profile, model, PROFILE),
            predictions=_stored(HeldOut, model, PREDICTIONS_PROFILE),
            evaluation=_stored(Evaluation, model, METRICS),
        )

    @property
    def clock(self) -> str | None:
        """The column by which the training rows fall into periods, also before `complete`."""
        if self._has_whole_profile:
            assert self.rows
            return self.rows.clock
        return training_rows.clock_of(self._trained_on) if self._trained_on else None

    def limits_under(self, given: GateSettings) -> GateSettings:
        """The gates that the training rows were judged by, with the keys that are set in `given` in their place."""
        recorded = self.rows.limits if self.rows else {}
        changes = given.model_dump(exclude_unset=True)
        by_name = {key: recorded.get(key, {}) | changes.get(key, {}) for key in ("columns", "joins")}
        return GateSettings.model_validate(recorded | changes | by_name)

    def complete(self, beam: Beam) -> None:
        """Make what is not stored, as far as that can be done."""
        if self._has_whole_profile and self.predictions and self.evaluation:
            return
        trained_on = self._trained_on
        if trained_on is None:
            self._do_without_training_rows()
            return
        self.notices.append(f"the model does not store all that it is compared by, so {trained_on.uri} was read")
        if not self._has_whole_profile:
            label = LabelColumn.of(self.model.description.label)
            self.rows = training_rows.profile_of(trained_on, label, beam, attempt=None).profile
        split = next((split for split in ("test", "validation") if trained_on.manifest.rows[split]), None)
        if split:
            predictions, evaluation = call_isolated_if(
                self.model.needs_tensorflow, score_again, self.model, trained_on, split
            )
            self.predictions = self.predictions or predictions
            self.evaluation = self.evaluation or evaluation
        elif self.predictions is None:
            self.not_compared.append("the predictions: the model had no held-out rows")

    def _do_without_training_rows(self) -> None:
        gone = "and the rows that it was trained on are gone or out of reach"
        if self.predictions is None:
            self.not_compared.append(f"the predictions: the model stores none of its own, {gone}")
        if self.rows is None:
            self.rows = outline.profile_of(self.model)
            what = "the rows, but for missing values, unknown categories, joins and large moves of numbers"
            self.not_compared.append(f"{what if self.rows else 'the rows'}: the model has no {PROFILE}, {gone}")
        has_times = self.rows is not None and any(column.kind == "time" for column in self.rows.columns.values())
        if has_times and not self._has_whole_profile:
            self.notices.append("the model does not store how its days differed, so a short batch may seem to drift")

    @property
    def _has_whole_profile(self) -> bool:
        """That of an earlier release does not tell how one period differs from another."""
        return self.rows is not None and "periods" in self.rows.model_fields_set

    @cached_property
    def _trained_on(self) -> Artifact | None:
        artifact = training_artifact(self.model)
        return artifact if artifact and artifact.is_whole() else None


def score_again(model: Model, trained_on: Artifact, split: str) -> tuple[HeldOut, Evaluation]:
    """What evaluate would have stored. It may run in a process of its own."""
    dataset = Dataset.of(trained_on)
    clock = training_rows.clock_of(trained_on)
    scored = score(dataset, split, model, None, [clock] if clock else [], ())
    criteria = Criteria.of(model.description, None, dataset)
    return HeldOut.of(scored.sample, criteria, clock), measured(model, split, criteria, scored)


def _stored(document: type[M], model: Model, name: str) -> M | None:
    """One that is damaged is an error, so that it does not pass for an absence of drift."""
    if not files.exists(files.join(model.uri, name)):
        return None
    return read_document(document, model.uri, name, "a published version")
