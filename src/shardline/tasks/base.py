"""What a task is, and where the installed ones are found.

A model's answer passes through four forms, and the task converts between them:

- logits, `[rows, logit_count]`: what a network's last layer gives.
- scores, `[rows, n]`: what every trained model gives, which is its predictions less `Label.mean`, over `Label.std`.
  That keeps them near 0, where float32 is precise. For classes they are the probabilities themselves.
- predictions: probabilities as `[rows, classes]`, or values in the label's own units as `[rows]`. Metrics take these.
- outputs: the named tensors that an exported model serves. One of them holds the predictions.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from shardline.lazy import np
from shardline.registry import PluginError, Registry
from shardline.spec.tasks import TaskPlugin

if TYPE_CHECKING:
    import pyarrow as pa

    from shardline.spec.features import LabelSettings
    from shardline.tasks.curves import Curves
    from shardline.tasks.label import Label
    from shardline.tasks.losses import Loss
    from shardline.tasks.metrics import Metric
    from shardline.tasks.survey import LabelSurvey
    from shardline.tasks.tensor_ops import ServingOps, Tensor, TrainingOps
    from shardline.tasks.truth import Truth
    from shardline.tensors.backends.arrow import Array
    from shardline.tensors.expr import Expr


@dataclass(frozen=True)
class Output:
    """A tensor that an exported model gives."""

    name: str
    dtype: Literal["float32", "float64", "string"]
    shape: tuple[int, ...] = ()
    """Of one row."""


class Task(TaskPlugin, ABC):
    """A kind of prediction. An instance belongs to one fitted label; `task_of` gives it.

    A new task subclasses `Regression` or `Multiclass`, or `Classification` for other outputs.
    """

    metrics: ClassVar[Mapping[str, Metric]]
    """By name. The gates compare the first, unless they are told otherwise."""
    losses: ClassVar[tuple[Loss, ...]]
    """What a library that brings its own losses, as LightGBM does, may minimise. The first is the default."""
    estimator_type: ClassVar[str]
    """The kind of scikit-learn estimator that fits the task, as its tags name it."""
    predictions_name: ClassVar[str]
    """The name of the output that holds the predictions."""
    scores_name: ClassVar[str]
    """What a format that gives bare scores calls them."""
    scores_unit: ClassVar[str] = ""
    """For messages, what a difference between scores is measured in."""
    most_distinct_numbers: ClassVar[int] = 0
    """Up to how many distinct values of a numeric column `fit` needs to have listed."""
    takes_sets: ClassVar[bool] = False
    """Whether a row's label is a list of classes, once it is parsed. Such a task takes no other labels."""
    unmeasurable_groups: ClassVar[str] = ""
    """For messages, what the groups have that `is_measurable` leaves out."""
    precedence: ClassVar[int | None] = None
    """Where the pipeline file names no task, the highest of those that `suits` the label is taken. With None, the task
    is taken only by name. It is not inherited, so that installing a subclass changes nobody's guess."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.precedence = vars(cls).get("precedence")

    def __init__(self, label: Label) -> None:
        self.label = label
        self.settings: Any = self.Settings.model_validate(label.settings)
        """The task's own keys of `label`, as they were when the label was fitted."""

    # The label

    @classmethod
    def check_type(cls, settings: Any, column: str, arrow_type: pa.DataType) -> None:
        """Raise a SettingError for a column that the task, with its own `Settings`, cannot read."""

    @classmethod
    def parse(cls, settings: Any, values: pa.Array) -> pa.Array:
        """The raw column as it is profiled and surveyed, given the task's own `Settings`."""
        return values

    @classmethod
    def summarise(cls, values: pa.Array) -> Any:
        """Plain data about one chunk's labels, for a `fit` that needs more than the survey holds."""
        return None

    @classmethod
    def suits(cls, settings: LabelSettings, survey: LabelSurvey) -> bool:
        """Whether the task may be chosen for a label whose task is not named."""
        return False

    @classmethod
    @abstractmethod
    def fit(cls, settings: LabelSettings, survey: LabelSurvey) -> tuple[Label, list[str]]:
        """The label, and warnings about it. Values that the task cannot take are a SettingError."""

    @abstractmethod
    def encode(self, values: pa.Array) -> Array:
        """A raw column as what shards hold, in floats of `[rows, *label.shape]`. NaN for a row with no label."""

    @abstractmethod
    def is_unknown(self, encoded: Array) -> Array:
        """Which rows have a label that `fit` did not see, and that `encode` has no number for."""

    def label_for(self, fresh: Label) -> Label:
        """The label to store when a plan is reused on new data. `fresh` was fitted on that data."""
        return self.label

    def pinned_settings(self) -> dict[str, Any]:
        """The keys of `label` that write down what was guessed, and the task's own."""
        return {"task": self.name} | {key: value for key, value in self.label.settings.items() if value is not None}

    def describe(self) -> str:
        """A few words that tell this label from another of the same column."""
        return self.name

    # Groups

    @property
    def grouped_by(self) -> tuple[str, ...]:
        """The `group_columns` of this label."""
        return self.group_columns(self.settings)

    def is_measurable(self, truth: Truth) -> Array:
        """For a task with groups: which rows are in a group that counts in the losses and the metrics."""
        return np.ones(len(truth), bool)

    def group_loss(self, ops: TrainingOps, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        """For a task with groups, in place of `loss`: each row's part of its group's loss, as `[rows, members]`.

        The logits are `[rows, members, logit_count]`, with one member unless the network is an ensemble. `groups` has
        a number for each row, and the rows of a group are all there, next to each other.
        """
        raise NotImplementedError(f"the task {self.name} has groups, and so needs a `group_loss`")

    # Target encoding

    @property
    def target_shape(self) -> tuple[int, ...]:
        """The shape of what the `target` op gives for a row."""
        return ()

    def targets(self, encoded: Expr) -> list[Expr]:
        """What the `target` op averages over the rows of a category, one for each cell of `target_shape`."""
        return [encoded]

    # Training

    @property
    @abstractmethod
    def logit_count(self) -> int:
        """How many numbers a network gives for a row."""

    @property
    def target_losses(self) -> tuple[Loss, ...]:
        """For a library that brings its own losses: the loss of each model that it must fit.

        Several models each give one column of the scores. If the label has a shape, each learns one of its columns.
        """
        return self.losses[:1]

    @abstractmethod
    def loss(self, ops: TrainingOps, logits: Tensor, labels: Tensor) -> Tensor:
        """Each row's loss, as float32 `[rows]`. The labels are as shards hold them."""

    @abstractmethod
    def activate(self, ops: TrainingOps, logits: Tensor) -> Tensor:
        """Logits as scores, along the last axis."""

    def pool(self, ops: TrainingOps, logits: Tensor) -> Tensor:
        """An ensemble's `[rows, members, logit_count]` as the logits of one model, to take the validation loss of."""
        return ops.mean(logits, axis=1)

    @abstractmethod
    def loss_of_scores(self, scores: Array, labels: Array) -> Array:
        """What `loss` would be for a model that gives these scores, so that any two models can be compared."""

    def weighted_losses(self, truth: Truth, scores: Array) -> tuple[Array, Array | None]:
        """The losses by whose weighted mean models are compared, and their weights. Each is a row's, or a group's."""
        return self.loss_of_scores(scores, truth.labels), truth.weights

    def exact_scores(self, labels: Array) -> Array:
        """The scores of a model that makes no error on these labels, for a family that fits scores directly."""
        return self.to_scores(labels)

    # Predicting

    def to_scores(self, predictions: Array) -> Array:
        """The reverse of `to_predictions`."""
        return predictions

    def to_predictions(self, scores: Array) -> Array:
        """Probabilities, which are the scores themselves. A task of values gives them in the label's own units."""
        return scores

    @property
    @abstractmethod
    def outputs(self) -> tuple[Output, ...]:
        """What `serve` gives."""

    @abstractmethod
    def serve(self, ops: ServingOps, scores: Tensor) -> dict[str, Tensor]:
        """The outputs by name, as the last nodes of an exported model."""

    def contradiction(self, outputs: Mapping[str, Array]) -> str | None:
        """How an export's other outputs disagree with its predictions, as the end of a sentence about the export."""
        return None

    @property
    def written_outputs(self) -> tuple[Output, ...]:
        """The outputs in the order of their columns in a table of predictions."""
        return self.outputs

    def readable_columns(self, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """What a table of predictions holds, from a column for each of `written_outputs`."""
        return columns

    def flat_columns(self, predictions: pa.Table) -> dict[str, pa.Array]:
        """Columns to add to a table of predictions for a format that has no lists."""
        return {}

    @property
    def prediction_names(self) -> tuple[str, ...]:
        """What each of a row's predictions is of, such as a class. Empty if a row has a single one."""
        return self.label.classes

    @property
    def explained_name(self) -> str | None:
        """Which of `prediction_names` is explained unless the user names one. None for each row's highest."""
        return None

    # Evaluating

    @abstractmethod
    def baseline(self, rows: int) -> Array:
        """The predictions of a model that has no features."""

    def label_weighted_by(self, train: Truth) -> Label:
        """The label with what `baseline` reads of it, such as its mean, taken from these weighted train rows."""
        return self.label

    @property
    def metric_parameter(self) -> float | None:
        """A setting on which the metrics depend, such as a cut-off. Figures that differ in it are not compared."""
        return None

    def main_metric(self, class_weighted: bool) -> str:
        """The metric that the gates compare by default."""
        return next(iter(self.metrics))

    @abstractmethod
    def ranks_above_chance(self, truth: Array, predictions: Array, confidence: float) -> bool:
        """Whether the predictions put the rows in a better order than chance would."""

    @abstractmethod
    def curves(self, truth: Array, predictions: Array) -> Curves:
        """What the report draws."""

    def is_comparable(self, other: Label) -> bool:
        """Whether a model of another label, such as the published one, can be measured against this label."""
        return other.column == self.label.column and other.task == self.label.task

    def align(self, predictions: Array, other: Label) -> Array:
        """The predictions of a model of a comparable label, as a model of this label would give them."""
        return predictions


TASKS = Registry("shardline.tasks", "task", Task)  # type: ignore[type-abstract]


def task_of(label: Label) -> Task:
    """The task of a fitted label."""
    if label.task not in TASKS:
        raise PluginError(f"the label {label.column!r} has the task {label.task!r}; install the package that adds it")
    return TASKS[label.task](label)
