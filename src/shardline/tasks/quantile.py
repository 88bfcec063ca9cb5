"""Quantile regression: the label is a number, and a model predicts values that given shares of labels stay below."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, field_validator

from shardline.lazy import np, pa
from shardline.spec.base import Section, as_list
from shardline.spec.demands import Demand
from shardline.tasks.base import Output
from shardline.tasks.curves import Curves
from shardline.tasks.losses import Loss
from shardline.tasks.metrics import Metric
from shardline.tasks.regression import Regression
from shardline.tasks.truth import Truth, takes_truth

if TYPE_CHECKING:
    from shardline.spec.features import LabelSettings
    from shardline.tasks.label import Label
    from shardline.tasks.survey import LabelSurvey
    from shardline.tasks.tensor_ops import ServingOps, Tensor, TrainingOps
    from shardline.tensors.backends.arrow import Array

_MOST_QUANTILES = 99
# Scores are float32, so a prediction that is meant to equal a label, such as 0 sales, misses it by a little. Within
# this many standard deviations, which is also what parity allows, the two count as equal.
_ROUNDING = 1e-5


class QuantileSettings(Section):
    """For `quantile`."""

    quantiles: Annotated[
        tuple[Annotated[float, Field(gt=0, lt=1)], ...],
        BeforeValidator(as_list),
        Field(min_length=1, max_length=_MOST_QUANTILES),
    ] = (0.1, 0.5, 0.9)
    """The shares of labels that are to stay below each prediction, in ascending order."""

    @field_validator("quantiles")
    @classmethod
    def _ascend(cls, quantiles: tuple[float, ...]) -> tuple[float, ...]:
        ascending = sorted(set(quantiles))
        if list(quantiles) != ascending:
            raise ValueError(f"must ascend without repeats, as the model's predictions do; write {ascending}")
        return quantiles


def _pinball_losses(quantiles: Sequence[float], labels: Array, predicted: Array) -> Array:
    """Each row's, as the mean over the quantiles."""
    errors = labels[:, None] - predicted
    levels = np.array(quantiles)
    losses: Array = np.maximum(levels * errors, (levels - 1) * errors).mean(axis=1)
    return losses


@takes_truth
def _pinball_loss(quantiles: Sequence[float], truth: Truth, predicted: Array) -> float:
    return truth.mean(_pinball_losses(quantiles, truth.labels, predicted))


@takes_truth
def _coverage(slack: float, truth: Truth, predicted: Array) -> float:
    """The share of labels from the lowest quantile to the highest. Of one quantile, the share up to it."""
    is_covered = truth.labels <= predicted[:, -1] + slack
    if predicted.shape[1] > 1:
        is_covered &= truth.labels >= predicted[:, 0] - slack
    return truth.mean(is_covered)


@takes_truth
def _coverage_error(nominal: float, slack: float, truth: Truth, predicted: Array) -> float:
    return abs(_coverage(slack, truth, predicted) - nominal)


@takes_truth
def _width(truth: Truth, predicted: Array) -> float:
    return truth.mean(predicted[:, -1] - predicted[:, 0])


def _metrics(quantiles: Sequence[float], slack: float = 0) -> dict[str, Metric]:
    """Only the loss can compare models: a constant has the right coverage, and a single point the least width."""
    is_interval = len(quantiles) > 1
    nominal = quantiles[-1] - quantiles[0] if is_interval else quantiles[0]
    metrics = {
        "pinball_loss": Metric.of_loss(partial(_pinball_loss, quantiles)),
        "coverage": Metric(partial(_coverage, slack), compares=False),
        "coverage_error": Metric(partial(_coverage_error, nominal, slack), sign=-1, compares=False),
    }
    if is_interval:
        metrics["width"] = Metric(_width, sign=-1, bounds=(0, float("inf")), compares=False)
    return metrics


class Quantile(Regression):
    """Scores and predictions have a column for each quantile. Each row of scores is sorted, so none cross.

    Sorting never raises the pinball loss. Networks are trained through it, and trees are sorted after their sum.
    """

    name = "quantile"
    Settings = QuantileSettings
    metrics: ClassVar[Mapping[str, Metric]] = _metrics(QuantileSettings.model_fields["quantiles"].default)
    losses = (Loss("quantile"),)
    takes_objective = False
    advice_on_wild_values = (
        "a network cannot tell the others apart beside them; leave those rows out with `source.where`, or train `gbdt`"
    )

    def __init__(self, label: Label) -> None:
        super().__init__(label)
        self.quantiles: tuple[float, ...] = self.settings.quantiles
        self._slack = _ROUNDING * label.std
        self.metrics = _metrics(self.quantiles, self._slack)  # type: ignore[misc]

    @classmethod
    def demands(cls, settings: QuantileSettings) -> Sequence[Demand]:
        if len(settings.quantiles) > 1:
            return Demand.OWN_LOSS, Demand.SEVERAL_TARGETS
        return (Demand.OWN_LOSS,)

    @classmethod
    def metrics_for(cls, settings: QuantileSettings) -> Mapping[str, Metric]:
        return _metrics(settings.quantiles)

    @classmethod
    def summarise(cls, values: pa.Array) -> Any:
        from shardline.tasks import distribution

        return distribution.summarise(values)

    @classmethod
    def fit(cls, settings: LabelSettings, survey: LabelSurvey) -> tuple[Label, list[str]]:
        from shardline.tasks import distribution

        label, warnings = super().fit(settings, survey)
        baseline = distribution.quantiles(survey.own_summaries, settings.part(QuantileSettings).quantiles)
        return label.model_copy(update={"facts": {"baseline": baseline}}), warnings

    def describe(self) -> str:
        return f"quantiles {', '.join(self.prediction_names)}"

    @property
    def logit_count(self) -> int:
        return len(self.quantiles)

    @property
    def target_losses(self) -> tuple[Loss, ...]:
        return tuple(Loss("quantile", quantile) for quantile in self.quantiles)

    def loss(self, ops: TrainingOps, logits: Tensor, labels: Tensor) -> Tensor:
        standardised = ops.cast((labels - self.label.mean) / self.label.std, "float32")
        errors = standardised[:, None] - self.activate(ops, logits)
        levels = ops.constant_like(self.quantiles, errors)
        return ops.mean(ops.maximum(levels * errors, (levels - 1) * errors), axis=1)

    def activate(self, ops: TrainingOps, logits: Tensor) -> Tensor:
        return ops.sort(logits) if len(self.quantiles) > 1 else logits

    def pool(self, ops: TrainingOps, logits: Tensor) -> Tensor:
        return ops.mean(self.activate(ops, logits), axis=1)

    def loss_of_scores(self, scores: Array, labels: Array) -> Array:
        return _pinball_losses(self.quantiles, self.to_scores(labels), scores)

    def exact_scores(self, labels: Array) -> Array:
        return np.repeat(self.to_scores(labels)[:, None], len(self.quantiles), axis=1)

    def to_scores(self, predictions: Array) -> Array:
        return (predictions.astype(float) - self.label.mean) / self.label.std

    def to_predictions(self, scores: Array) -> Array:
        return scores.astype(float) * self.label.std + self.label.mean

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (Output("value", "float64", (len(self.quantiles),)),)

    def serve(self, ops: ServingOps, scores: Tensor) -> dict[str, Tensor]:
        return {"value": ops.cast(scores, "float64") * self.label.std + self.label.mean}

    def contradiction(self, outputs: Mapping[str, Array]) -> str | None:
        return "gives quantiles that cross" if (np.diff(outputs["value"]) < 0).any() else None

    @property
    def prediction_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.quantiles))

    @property
    def explained_name(self) -> str:
        """That of the quantile nearest to the median."""
        return str(min(self.quantiles, key=lambda quantile: abs(quantile - 0.5)))

    def readable_columns(self, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """A column for each quantile, in place of one list."""
        values = columns["value"].flatten().to_numpy().reshape(-1, len(self.quantiles))
        return {f"quantile_{name}": pa.array(values[:, place]) for place, name in enumerate(self.prediction_names)}

    def baseline(self, rows: int) -> Array:
        """The train split's quantiles."""
        return np.broadcast_to(np.array(self.label.facts["baseline"]), (rows, len(self.quantiles)))

    def label_weighted_by(self, train: Truth) -> Label:
        baseline = np.quantile(train.labels, self.quantiles, weights=train.weights, method="inverted_cdf")
        return self.label.model_copy(update={"facts": {"baseline": baseline.tolist()}})

    def ranks_above_chance(self, truth: Array, predictions: Array, confidence: float) -> bool:
        return super().ranks_above_chance(truth, predictions.mean(axis=1), confidence)

    @takes_truth
    def curves(self, truth: Truth | Array, predictions: Array) -> Curves:
        truth = Truth.of(truth)
        observed = [truth.mean(truth.labels <= column + self._slack) for column in predictions.T]
        return Curves(quantile_shares=list(zip(self.quantiles, observed, strict=True)))

    def is_comparable(self, other: Label) -> bool:
        return super().is_comparable(other) and other.settings == self.label.settings
