"""What the tasks share whose label is a class, and whose models give each class a probability."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from shardline.errors import SettingError
from shardline.lazy import np, pa
from shardline.tasks import class_names
from shardline.tasks.base import Output, Task
from shardline.tasks.decision import choose, chosen_places
from shardline.tasks.label import Label
from shardline.tasks.metrics import AUC, log_losses
from shardline.tasks.survey import MOST_CLASSES
from shardline.tasks.truth import Truth, takes_truth

if TYPE_CHECKING:
    from shardline.spec.features import LabelSettings
    from shardline.tasks.survey import LabelSurvey
    from shardline.tasks.tensor_ops import ServingOps, Tensor, TrainingOps
    from shardline.tensors.backends.arrow import Array

_KEY = ("label",)
_AUC_OF_CHANCE = 0.5
_WEIGHTED_ROWS = 10**12
"""Weighted shares of the classes are written as counts out of this many."""


class Classification(Task):
    """Shards hold the place of each row's class, and a network gives a logit for each class."""

    estimator_type = "classifier"
    predictions_name = "probabilities"
    scores_name = "probabilities"
    most_distinct_numbers = MOST_CLASSES
    takes_class_weight = True

    @classmethod
    def fit(cls, settings: LabelSettings, survey: LabelSurvey) -> tuple[Label, list[str]]:
        """The classes are those of all splits, so that every row can be encoded."""
        column = survey.column
        problem = None if survey.is_numeric else class_names.problem(column, survey.rows_by_value)
        if not survey.is_listed or len(survey.rows_by_value) > MOST_CLASSES:
            too_many = f"column {column!r} has too many distinct values to be classes; the limit is {MOST_CLASSES:,}"
            raise SettingError(_KEY, problem or too_many)
        # A task that the file names, and that these classes suit, says that they are meant.
        suited_task = cls.task_for_classes(len(survey.rows_by_value))
        if problem and settings.task != suited_task:
            raise SettingError(_KEY, f"{problem}. To keep the classes as they are, set `label.task` to `{suited_task}`")

        classes = cls.ordered_classes(settings, survey)
        counts = tuple(survey.train_rows_by_value[name] for name in classes)
        label = Label(column=column, task=cls.name, classes=tuple(classes), counts=counts)
        return label, [problem] if problem else []

    @classmethod
    def task_for_classes(cls, count: int) -> str:
        """The name of the task that takes so many classes: this one, if it can."""
        return cls.name

    @classmethod
    def ordered_classes(cls, settings: LabelSettings, survey: LabelSurvey) -> list[str]:
        """Numbers by their value, and texts by their spelling."""
        if survey.is_numeric:
            return sorted(survey.rows_by_value, key=numeric_order)
        return sorted(survey.rows_by_value)

    def encode(self, values: pa.Array) -> Array:
        from shardline.tasks.values import as_places

        return as_places(values, self.label.classes)

    def is_unknown(self, encoded: Array) -> Array:
        return encoded < 0

    def describe(self) -> str:
        return ", ".join(self.label.classes[:2])

    @property
    def logit_count(self) -> int:
        return len(self.label.classes)

    def loss(self, ops: TrainingOps, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.cross_entropy(logits, labels)

    def activate(self, ops: TrainingOps, logits: Tensor) -> Tensor:
        return ops.softmax(logits)

    def pool(self, ops: TrainingOps, logits: Tensor) -> Tensor:
        """Logits of the members' mean probabilities."""
        return ops.logsumexp(ops.log_softmax(logits), axis=1)

    def loss_of_scores(self, scores: Array, labels: Array) -> Array:
        return log_losses(labels, scores)

    def exact_scores(self, labels: Array) -> Array:
        is_its_class: Array = labels[:, None] == np.arange(len(self.label.classes))
        return is_its_class.astype(float)

    @property
    def outputs(self) -> tuple[Output, ...]:
        return Output("probabilities", "float32", (len(self.label.classes),)), Output("label", "string")

    def serve(self, ops: ServingOps, scores: Tensor) -> dict[str, Tensor]:
        calibrator = self.label.calibrator
        probabilities = ops.cast(calibrator.apply(ops, scores), "float32") if calibrator else scores
        places = choose(ops, probabilities, self.label.threshold)
        return {"probabilities": probabilities, "label": ops.take(self.label.classes, places)}

    def contradiction(self, outputs: Mapping[str, Array]) -> str | None:
        places = chosen_places(outputs["probabilities"], self.label.threshold)
        if (outputs["label"] != np.array(self.label.classes, object)[places]).any():
            return "names other classes than its probabilities do"
        return None

    @property
    def written_outputs(self) -> tuple[Output, ...]:
        probabilities, *others = self.outputs
        return (*others, probabilities)

    def flat_columns(self, predictions: pa.Table) -> dict[str, pa.Array]:
        return probability_columns(self.label.classes, predictions)

    def baseline(self, rows: int) -> Array:
        """The classes' shares of the train split."""
        counts = np.array(self.label.counts)
        return np.broadcast_to(counts / counts.sum(), (rows, len(counts)))

    def label_weighted_by(self, train: Truth) -> Label:
        totals = np.bincount(train.labels.astype(int), train.weights, minlength=len(self.label.classes))
        counts = tuple(round(share * _WEIGHTED_ROWS) for share in totals / totals.sum())
        return self.label.model_copy(update={"counts": counts})

    def main_metric(self, class_weighted: bool) -> str:
        # Class weights trade accuracy for the rare classes, so a sound model may lose to always naming the commonest.
        if class_weighted and "auc" in self.metrics:
            return "auc"
        return super().main_metric(class_weighted)

    @takes_truth
    def ranks_above_chance(self, truth: Truth | Array, predictions: Array, confidence: float) -> bool:
        from shardline.tasks.uncertainty import estimate

        auc = estimate(AUC, truth, predictions)
        return auc is not None and auc.value - _AUC_OF_CHANCE > auc.margin(confidence)

    def align(self, predictions: Array, other: Label) -> Array:
        """A class that the other model does not know gets no probability."""
        places = {name: place for place, name in enumerate(other.classes)}
        with_last_column_of_zeros = np.pad(predictions, ((0, 0), (0, 1)))
        return with_last_column_of_zeros[:, [places.get(name, -1) for name in self.label.classes]]


def probability_columns(classes: tuple[str, ...], predictions: pa.Table) -> dict[str, pa.Array]:
    """Each class's probability."""
    matrix = predictions["probabilities"].combine_chunks().flatten().to_numpy().reshape(-1, len(classes))
    return {f"probability_{name}": pa.array(matrix[:, place]) for place, name in enumerate(classes)}


def numeric_order(name: str) -> tuple[float, str]:
    try:
        return float(name), name
    except ValueError:  # Such as true and false.
        return 0, name
