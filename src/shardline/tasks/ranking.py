"""Ranking: the label is each row's relevance, and a model's scores put the rows of a group in order."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field

from shardline.errors import SettingError
from shardline.lazy import np
from shardline.spec.base import Section, Texts
from shardline.spec.demands import Demand
from shardline.tasks import rank_metrics
from shardline.tasks.base import Output, Task
from shardline.tasks.curves import Curves
from shardline.tasks.label import Label
from shardline.tasks.losses import Loss
from shardline.tasks.rank_metrics import RankedGroups
from shardline.tasks.truth import Truth, takes_truth

if TYPE_CHECKING:
    import pyarrow as pa

    from shardline.spec.features import LabelSettings
    from shardline.tasks.metrics import Metric
    from shardline.tasks.survey import LabelSurvey
    from shardline.tasks.tensor_ops import ServingOps, Tensor, TrainingOps
    from shardline.tensors.backends.arrow import Array

_DEFAULT_CUTOFF = 10
# LightGBM has gains for no higher one.
_HIGHEST_RELEVANCE = 30
_LAST_CUTOFF_DRAWN = 20
# It keeps a group with no relevant row from dividing by 0, and is lost in any other group's sum of gains.
_TINY = 1e-9
_NEEDS_GROUPS = "a ranking has a loss for each group, and none for a row alone"


class RankingSettings(Section):
    """For `ranking`."""

    group: Annotated[Texts, Field(min_length=1)]
    """The column, or columns, whose values the rows share that are put in order together, such as a query's id.
    They get no default feature, and are the default of `split.key`."""
    cutoff: Annotated[int, Field(ge=1)] = _DEFAULT_CUTOFF
    """How many of a group's first rows NDCG counts."""


class Ranking(Task):
    """A network's one logit is the score. Only the order of the scores within a group means anything."""

    name = "ranking"
    Settings = RankingSettings
    metrics: ClassVar[Mapping[str, Metric]] = rank_metrics.at_cutoff(_DEFAULT_CUTOFF)
    losses: ClassVar[tuple[Loss, ...]] = (Loss("lambdarank"),)
    takes_objective = False
    estimator_type = "ranker"
    predictions_name = "score"
    scores_name = "score"
    most_distinct_numbers = _HIGHEST_RELEVANCE + 1
    unmeasurable_groups = "one row or no relevant row"

    def __init__(self, label: Label) -> None:
        super().__init__(label)
        self.metrics = rank_metrics.at_cutoff(self.settings.cutoff)  # type: ignore[misc]

    @classmethod
    def demands(cls, settings: Any) -> Sequence[Demand]:
        return (Demand.GROUPS,)

    @classmethod
    def group_columns(cls, settings: RankingSettings) -> tuple[str, ...]:
        return settings.group

    # The label

    @classmethod
    def fit(cls, settings: LabelSettings, survey: LabelSurvey) -> tuple[Label, list[str]]:
        problem = _why_no_relevance(survey)
        if problem:
            needed = f"ranking needs whole numbers from 0 to {_HIGHEST_RELEVANCE}, or true and false"
            raise SettingError(("label", "column"), f"{needed}, but {problem}; grade it with `source.derive`")
        return Label(column=survey.column, task=cls.name), []

    def encode(self, values: pa.Array) -> Array:
        from shardline.tasks.values import as_numbers

        return as_numbers(values)

    def is_unknown(self, encoded: Array) -> Array:
        unknown: Array = (encoded < 0) | (encoded > _HIGHEST_RELEVANCE) | (encoded % 1 > 0)
        return unknown

    def is_measurable(self, truth: Truth) -> Array:
        return rank_metrics.is_rankable(truth)

    # Training

    @property
    def logit_count(self) -> int:
        return 1

    @property
    def target_losses(self) -> tuple[Loss, ...]:
        return (Loss("lambdarank", self.settings.cutoff),)

    def group_loss(self, ops: TrainingOps, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        """ListNet's: the cross-entropy between the rows' shares of their group's gain and the softmax of its scores."""
        gains = ops.exp(labels[:, None] * math.log(2)) - 1
        shares = gains / (ops.sum_in_groups(gains, groups) + _TINY)
        return -shares * ops.log_softmax_in_groups(ops.column(logits, 0), groups)

    def loss(self, ops: TrainingOps, logits: Tensor, labels: Tensor) -> Tensor:
        raise TypeError(f"{_NEEDS_GROUPS}; call `group_loss`")

    def activate(self, ops: TrainingOps, logits: Tensor) -> Tensor:
        return logits

    def weighted_losses(self, truth: Truth, scores: Array) -> tuple[Array, Array | None]:
        """1 less each group's NDCG. Trees and networks scale their scores differently, and only the order counts."""
        ranked = RankedGroups(truth, scores[:, 0])
        return 1 - ranked.ndcg(self.settings.cutoff), ranked.weights

    def loss_of_scores(self, scores: Array, labels: Array) -> Array:
        raise TypeError(f"{_NEEDS_GROUPS}; call `weighted_losses`")

    # Predicting

    def to_scores(self, predictions: Array) -> Array:
        return predictions.astype(float).reshape(-1, 1)

    def to_predictions(self, scores: Array) -> Array:
        return scores[:, 0]

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (Output("score", "float32"),)

    def serve(self, ops: ServingOps, scores: Tensor) -> dict[str, Tensor]:
        return {"score": ops.cast(ops.column(scores, 0), "float32")}

    # Evaluating

    @property
    def metric_parameter(self) -> float | None:
        return float(self.settings.cutoff)

    def baseline(self, rows: int) -> Array:
        """All rows tie, and so the metrics are those of a random order."""
        return np.zeros(rows)

    @takes_truth
    def ranks_above_chance(self, truth: Truth | Array, predictions: Array, confidence: float) -> bool:
        """A permutation test: hardly any random order of each group may reach the model's NDCG."""
        ndcg = self.metrics["ndcg"]
        achieved = ndcg(truth, predictions)
        if achieved is None:
            return False
        random = np.random.default_rng(0)
        orders = math.ceil(2 / (1 - confidence))
        as_good = sum((ndcg(truth, random.random(len(truth))) or 0) >= achieved for _ in range(orders))
        return (as_good + 1) / (orders + 1) < 1 - confidence

    @takes_truth
    def curves(self, truth: Truth | Array, predictions: Array) -> Curves:
        truth = Truth.of(truth)
        by_model = RankedGroups(truth, predictions)
        by_chance = RankedGroups(truth, self.baseline(len(truth)))
        cutoffs = range(1, min(_LAST_CUTOFF_DRAWN, by_model.largest) + 1)
        return Curves(
            ndcg=[(cutoff, by_model.mean(by_model.ndcg(cutoff))) for cutoff in cutoffs],
            ndcg_by_chance=[(cutoff, by_chance.mean(by_chance.ndcg(cutoff))) for cutoff in cutoffs],
        )


def _why_no_relevance(survey: LabelSurvey) -> str | None:
    """What is wrong with the label's values, if anything is."""
    if not survey.is_numeric:
        ((commonest, _),) = survey.rows_by_value.most_common(1)
        return f"column {survey.column!r} is text, such as {commonest!r}"
    grades = {"false", "true", *map(str, range(_HIGHEST_RELEVANCE + 1))}
    if not survey.is_listed:
        return f"column {survey.column!r} has more than {_HIGHEST_RELEVANCE + 1} different values"
    for value, _ in survey.rows_by_value.most_common():
        if value not in grades:
            return f"column {survey.column!r} has the value {value}"
    return None
