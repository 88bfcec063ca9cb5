"""Regression: the label is a number, and a model predicts its mean."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from shardline.errors import SettingError
from shardline.lazy import np
from shardline.tasks import class_names, curves
from shardline.tasks.base import Output, Task
from shardline.tasks.curves import Curves
from shardline.tasks.label import Label
from shardline.tasks.losses import Loss
from shardline.tasks.metrics import MAE, R2, RMSE, Metric
from shardline.tasks.truth import Truth, takes_truth
from shardline.wording import counted

if TYPE_CHECKING:
    import pyarrow as pa

    from shardline.spec.features import LabelSettings
    from shardline.tasks.moments import LabelMoments
    from shardline.tasks.survey import LabelSurvey
    from shardline.tasks.tensor_ops import ServingOps, Tensor, TrainingOps
    from shardline.tensors.backends.arrow import Array

# This many standard deviations from 0, float32's step is up to 1/256 of one.
_FARTHEST_IN_FLOAT32 = 2**15


class Regression(Task):
    """A network's one logit is the score itself: the label in standard deviations from its mean."""

    name = "regression"
    metrics: ClassVar[Mapping[str, Metric]] = {"rmse": RMSE, "mae": MAE, "r2": R2}
    losses: ClassVar[tuple[Loss, ...]] = (
        Loss("squared_error"),
        Loss("absolute_error"),
        Loss("huber"),
        Loss("fair"),
        Loss("quantile"),
        Loss("mape"),
        Loss("poisson"),
        Loss("gamma"),
        Loss("tweedie"),
    )
    estimator_type = "regressor"
    predictions_name = "value"
    scores_name = "standard_value"
    scores_unit = "standard deviations"
    precedence = 0
    advice_on_wild_values: ClassVar[str] = (
        "a squared error heeds little else; leave those rows out with `source.where`, or train `gbdt` with "
        "`options: {objective: l1}`"
    )

    @classmethod
    def suits(cls, settings: LabelSettings, survey: LabelSurvey) -> bool:
        return survey.is_numeric

    @classmethod
    def fit(cls, settings: LabelSettings, survey: LabelSurvey) -> tuple[Label, list[str]]:
        """The mean leaves out wild values. Models predict the distance from it in float32, so it must lie nearby."""
        moments = survey.moments
        if moments is None:
            why_text = class_names.not_numbers(survey.column, survey.rows_by_value)
            raise SettingError(("label", "task"), f"{cls.name} needs numbers, but {why_text}")
        tame = moments.tame
        double = tame.std > 0 and abs(tame.mean) > _FARTHEST_IN_FLOAT32 * tame.std
        label = Label(column=survey.column, task=cls.name, mean=tame.mean, std=moments.whole.std or 1, double=double)
        if tame.count == moments.whole.count:
            return label, []
        return label, [f"{_wild_values(survey.column, moments)}, and {cls.advice_on_wild_values}"]

    def encode(self, values: pa.Array) -> Array:
        from shardline.tasks.values import as_numbers

        return as_numbers(values)

    def is_unknown(self, encoded: Array) -> Array:
        return np.zeros(len(encoded), bool)

    def label_for(self, fresh: Label) -> Label:
        return self.label.model_copy(update={"double": fresh.double})

    @property
    def logit_count(self) -> int:
        return 1

    def loss(self, ops: TrainingOps, logits: Tensor, labels: Tensor) -> Tensor:
        standardised = ops.cast((labels - self.label.mean) / self.label.std, "float32")
        return ops.square(ops.column(logits, 0) - standardised)

    def activate(self, ops: TrainingOps, logits: Tensor) -> Tensor:
        return logits

    def loss_of_scores(self, scores: Array, labels: Array) -> Array:
        return np.square(scores - self.to_scores(labels))[:, 0]

    def to_scores(self, predictions: Array) -> Array:
        return (predictions.astype(float).reshape(-1, 1) - self.label.mean) / self.label.std

    def to_predictions(self, scores: Array) -> Array:
        return scores[:, 0].astype(float) * self.label.std + self.label.mean

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (Output("value", "float64"),)

    def serve(self, ops: ServingOps, scores: Tensor) -> dict[str, Tensor]:
        # In float64, because float32 is too coarse for a label whose mean is far larger than its spread.
        standardised = ops.cast(ops.column(scores, 0), "float64")
        return {"value": standardised * self.label.std + self.label.mean}

    def baseline(self, rows: int) -> Array:
        return np.full(rows, self.label.mean)

    def label_weighted_by(self, train: Truth) -> Label:
        """Wild values are left out, as in `fit`."""
        from shardline.tasks import moments

        spread = moments.merge([moments.summarise(train.labels)]).tame
        tame = train[(train.labels >= spread.min) & (train.labels <= spread.max)]
        return self.label.model_copy(update={"mean": tame.mean(tame.labels)})

    def ranks_above_chance(self, truth: Array, predictions: Array, confidence: float) -> bool:
        from scipy.stats import spearmanr

        if np.ptp(truth) == 0 or np.ptp(predictions) == 0:
            return False
        return bool(spearmanr(truth, predictions, alternative="greater").pvalue < 1 - confidence)

    @takes_truth
    def curves(self, truth: Truth | Array, predictions: Array) -> Curves:
        truth = Truth.of(truth)
        return Curves(
            calibration=curves.calibration(predictions, truth.labels, truth.weights),
            residuals=curves.residuals(truth.labels, predictions, truth.weights),
        )


def _wild_values(column: str, moments: LabelMoments) -> str:
    whole = moments.whole
    tame = moments.tame
    wildest = max(whole.min, whole.max, key=lambda value: abs(value - tame.mean))
    rows = counted(whole.count - tame.count, "train row")
    return (
        f"the label {column!r} has wild values such as {wildest:.15g} in {rows}, where all others are from "
        f"{tame.min:.15g} to {tame.max:.15g}"
    )
