"""What a model is measured by: its metrics, the one that the gates compare, and the baseline for each."""

from dataclasses import dataclass

import numpy as np

from shardline.compute import arrays
from shardline.compute.dataset import Dataset
from shardline.evaluation import objectives
from shardline.evaluation.metrics import METRICS, Metric
from shardline.evaluation.objectives import Objective
from shardline.export.description import Description
from shardline.features.schema import Label
from shardline.tasks import labels
from shardline.tasks.base import TASKS
from shardline.tensors.backends.arrow import Array

_LABELS_FOR_CONSTANT = 200_000


@dataclass(frozen=True)
class Yardstick:
    label: Label
    metrics: dict[str, Metric]
    name: str
    """Of the metric that the gates compare."""
    objective: Objective | None
    best_constant: float | None
    """The baseline's prediction under `objective`."""

    @classmethod
    def of(cls, model: Description, chosen: str | None, dataset: Dataset) -> "Yardstick":
        """`chosen` is `gates.metric`."""
        objective = objectives.of(model)
        metrics = {objective.name: objective.metric} if objective else {}
        metrics |= {name: METRICS[name] for name in TASKS[model.task].metrics}
        # Class weights trade accuracy for the rare classes, so a sound model may lose to always naming the commonest.
        weighted = model.classes and model.settings.get("train", {}).get("class_weight")
        name = chosen or ("auc" if weighted else next(iter(metrics)))
        constant = objective.best_constant(_train_labels(dataset, model.label)) if objective else None
        return cls(model.label, metrics, name, objective, constant)

    @property
    def metric(self) -> Metric:
        return self.metrics[self.name]

    @property
    def parameter(self) -> float | None:
        """Of the compared metric, such as which quantile."""
        return self.objective.parameter if self.objective and self.objective.name == self.name else None

    def measure(self, truth: Array, predicted: Array) -> dict[str, float | None]:
        return {name: metric(truth, predicted) for name, metric in self.metrics.items()}

    def measure_baseline(self, truth: Array) -> dict[str, float | None]:
        return {name: metric(truth, self.baseline(name, len(truth))) for name, metric in self.metrics.items()}

    def baseline(self, name: str, rows: int) -> Array:
        """The best that can be done with no features: by default the train split's mean, or its classes' shares."""
        label = self.label
        if self.objective and name == self.objective.name:
            return np.full(rows, self.best_constant)
        if label.task == "regression":
            return np.full(rows, label.mean)
        return np.broadcast_to(np.array(label.counts) / sum(label.counts), (rows, len(label.counts)))


def _train_labels(dataset: Dataset, label: Label) -> Array:
    """All of them, or a random part of many."""
    share = _LABELS_FOR_CONSTANT / sum(chunk.rows for chunk in dataset.chunks("train"))
    random = np.random.default_rng(0)
    parts = []
    for table in dataset.tables("train", [label.column]):
        values = labels.encode(arrays.whole(table[label.column]), label).astype(float)
        parts.append(values[~np.isnan(values) & (random.random(len(values)) < share)])
    return np.concatenate(parts)
