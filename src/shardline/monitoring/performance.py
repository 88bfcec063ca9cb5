"""Measuring a model on the rows that have a label, beside its own held-out metrics."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from shardline.compute.dataset import Dataset
from shardline.evaluation import gates
from shardline.evaluation.criteria import Criteria
from shardline.evaluation.labels import TruthColumns
from shardline.evaluation.results import Evaluation
from shardline.evaluation.scoring import stride_for, usable_rows
from shardline.export.description import Description
from shardline.monitoring.findings import FEWEST_ROWS, Performance
from shardline.monitoring.held_out import HeldOut
from shardline.monitoring.predictions import PREDICTED, predicted_in
from shardline.scoring.tables import PREDICTIONS
from shardline.spec.gates import MODEL
from shardline.store.verdict import Check
from shardline.tasks.truth import Truth
from shardline.tasks.uncertainty import interval
from shardline.tensors.backends.arrow import Array
from shardline.wording import counted, figure


@dataclass(frozen=True)
class Labelled:
    """The rows that can be measured."""

    columns: TruthColumns
    truth: Truth
    predicted: Array
    dropped: dict[str, int]
    """The other rows, by cause."""

    @classmethod
    def among(cls, scored: Dataset, batch_rows: int, model: Description) -> "Labelled":
        """Those of the batch's rows that `scored` lacks have no label."""
        columns = TruthColumns.of(model, scored.schema)
        task = columns.task
        rows = sum(chunk.rows for chunk in scored.chunks(PREDICTIONS))
        stride = max(1, stride_for(rows, task))
        dropped = Counter(unlabelled=batch_rows - rows)
        truths = []
        predictions = []
        for table in scored.tables(PREDICTIONS, [*columns.names, PREDICTED]):
            usable, truth, left_out = usable_rows(table, columns, stride)
            truths.append(truth)
            predictions.append(predicted_in(usable, task))
            dropped.update(left_out)

        truth = Truth.concatenate(truths)
        is_measurable = task.is_measurable(truth) if len(truth) else np.ones(0, bool)
        dropped["unmeasurable_group"] = int((~is_measurable).sum())
        causes = {cause: count for cause, count in dropped.items() if count or cause == "unlabelled"}
        return cls(columns, truth[is_measurable], np.concatenate(predictions)[is_measurable], causes)


class Measurement:
    def __init__(self, model: Description, labelled: Labelled, held_out: Evaluation | None) -> None:
        self._labelled = labelled
        self._held_out = held_out
        metric = held_out.metric if held_out else None
        self._criteria = Criteria.with_baseline_from(model, metric, labelled.columns, lambda: labelled.truth)

    def performance(self) -> Performance:
        criteria = self._criteria
        truth = self._labelled.truth
        return Performance(
            rows=len(truth),
            dropped=self._labelled.dropped,
            metric=criteria.name,
            interval=interval(criteria.metric, truth, self._labelled.predicted),
            metrics=criteria.measure(truth, self._labelled.predicted),
            baseline=criteria.measure_baseline(truth),
            held_out=self._held_out.metrics if self._held_out else {},
        )

    def check(self, swings: HeldOut | None, periods: Mapping[int, float]) -> Check | str:
        """The comparison with the held-out metric, or else why there is none. `periods` are the batch's."""
        truth = self._labelled.truth
        _, units = truth.units()
        measured = counted(units, "labelled row" if truth.groups is None else "labelled group")
        if self._held_out is None:
            return "the model has no metrics of its own"
        if units < FEWEST_ROWS:
            return f"{measured} cannot show a fall; it takes {FEWEST_ROWS}"
        obstacle = gates.why_not_comparable(self._criteria, self._held_out)
        if obstacle:
            return obstacle
        name = self._criteria.name
        change = gates.skill_change(self._criteria, truth, self._labelled.predicted, self._held_out)
        if change is None:
            return f"{name} is not defined on these {measured}, or was not on the model's own"

        if swings:
            change = replace(change, noise=math.hypot(change.noise, swings.harmless_fall(periods, change.skill_then)))
        text = f"{name} is {figure(change.now)} on {measured}, and was {figure(change.then)} on the model's own"
        if change.is_large_fall:
            return Check.of(False, MODEL, f"{text}; a constant has {figure(change.baseline_now)}")
        if change.is_sure_fall:
            return Check(status="warning", subject=MODEL, text=f"{text}: a fall beyond chance, but a small one")
        if change.skill_now < change.skill_then / 2:
            return Check(status="warning", subject=MODEL, text=f"{text}, but the rows or days are too few to be sure")
        return Check.of(True, MODEL, text)
