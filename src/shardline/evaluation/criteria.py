"""What a model is measured by: its metrics, the one that the gates compare, and the baseline for each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shardline.compute.dataset import Dataset
from shardline.evaluation.labels import TruthColumns
from shardline.export.description import Description
from shardline.store.details import Metrics
from shardline.tasks import thresholds
from shardline.tasks.base import Task, task_of
from shardline.tasks.losses import LossMetric, objective_of
from shardline.tasks.metrics import Metric
from shardline.tasks.truth import Truth
from shardline.tensors.backends.arrow import Array

_LABELS_FOR_CONSTANT = 200_000


@dataclass(frozen=True)
class Criteria:
    task: Task
    """Its baseline is that of the weighted train rows, if they have weights."""
    metrics: dict[str, Metric]
    """At the model's threshold."""
    name: str
    """Of the metric that the gates compare."""
    objective: LossMetric | None
    """The loss that the model was trained for, where the task's own metrics and baseline would misjudge it."""
    best_constant: float | None
    """The baseline's prediction under `objective`."""
    weight: str | None = None
    """The column by which the rows are weighted."""

    @classmethod
    def of(cls, model: Description, chosen_metric: str | None, dataset: Dataset) -> "Criteria":
        """`chosen_metric` is `gates.metric`."""
        columns = TruthColumns.of(model, dataset.schema)
        return cls.with_baseline_from(model, chosen_metric, columns, partial(_train_truth, dataset, columns))

    @classmethod
    def with_baseline_from(
        cls, model: Description, chosen_metric: str | None, columns: TruthColumns, read_truth: Callable[[], Truth]
    ) -> "Criteria":
        """`read_truth` is called only for a baseline that the model's label does not record."""
        task = columns.task
        objective = trained_objective(model)
        metrics = dict(task.metrics)
        name = task.main_metric(class_weighted=bool(model.settings.get("train", {}).get("class_weight")))
        best_constant = None
        if objective or columns.weight:
            train = read_truth()
            if columns.weight and len(train):
                task = task_of(task.label_weighted_by(train))
            if objective:
                metrics = {objective.name: objective.metric, **metrics}
                name = objective.name
                best_constant = objective.best_constant(train)
        if model.decision and model.decision.rule:
            metrics |= thresholds.metrics_of(model.decision.rule)
        metrics = {key: metric.at(model.label.threshold) for key, metric in metrics.items()}
        return cls(task, metrics, chosen_metric or name, objective, best_constant, columns.weight)

    @property
    def metric(self) -> Metric:
        return self.metrics[self.name]

    @property
    def parameter(self) -> float | None:
        """Of the compared metric, such as which quantile."""
        if self.objective and self.objective.name == self.name:
            return self.objective.parameter
        return self.task.metric_parameter

    def at(self, threshold: float | None) -> "Criteria":
        """For another model, which has this threshold."""
        return replace(self, metrics={name: metric.at(threshold) for name, metric in self.metrics.items()})

    def measure(self, truth: Truth, predicted: Array) -> Metrics:
        return {name: metric(truth, predicted) for name, metric in self.metrics.items()}

    def measure_baseline(self, truth: Truth) -> Metrics:
        """The baseline has no threshold: it names the commonest class."""
        return {name: metric(truth, self.baseline(name, len(truth))) for name, metric in self.at(None).metrics.items()}

    def baseline(self, name: str, rows: int) -> Array:
        """The best predictions by one metric that can be made with no features."""
        if self.objective and name == self.objective.name:
            return np.full(rows, self.best_constant)
        return self.task.baseline(rows)


def trained_objective(model: Description) -> LossMetric | None:
    """Of the loss that the model's family reports, if that is one of its task's, and else of the task's default."""
    suited = task_of(model.label).losses
    loss = model.trained_loss()
    if loss is None or all(loss.name != candidate.name for candidate in suited):
        loss = suited[0]
    return objective_of(loss)


def _train_truth(dataset: Dataset, columns: TruthColumns) -> Truth:
    """Of all the train rows, or of a random part of many."""
    share = _LABELS_FOR_CONSTANT / sum(chunk.rows for chunk in dataset.chunks("train"))
    random = np.random.default_rng(0)
    parts = []
    for table in dataset.tables("train", columns.names):
        truth = columns.read(table)
        is_drawn = random.random(len(truth)) < share
        parts.append(truth[is_drawn & columns.is_usable(truth)])
    return Truth.concatenate(parts)
