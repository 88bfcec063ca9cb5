"""The usual metrics for each task. One that the rows do not define is None."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import rankdata
from sklearn import metrics

from shardline.features.backends.arrow import Array
from shardline.features.schema import Label
from shardline.spec.gates import METRICS_BY_TASK


@dataclass(frozen=True)
class Metric:
    """Of classes' places and their probabilities, or of values and their predictions."""

    function: Callable[[Array, Array], float | None]
    sign: int = 1
    """1 if more is better, and -1 for a loss."""
    bounds: tuple[float, float] = (0, 1)

    def __call__(self, truth: Array, predicted: Array) -> float | None:
        value = self.function(truth, predicted) if len(truth) else None
        return float(value) if value is not None and np.isfinite(value) else None


def constant_prediction(label: Label, rows: int) -> Array:
    """The best that can be done with no features: the train split's mean, or its classes' shares."""
    if label.task == "regression":
        return np.full(rows, label.mean)
    return np.broadcast_to(np.array(label.counts) / sum(label.counts), (rows, len(label.counts)))


def measure(label: Label, truth: Array, predicted: Array) -> dict[str, float | None]:
    return {name: METRICS[name](truth, predicted) for name in METRICS_BY_TASK[label.task]}


def _auc(truth: Array, probabilities: Array) -> float | None:
    """The mean over the classes that are present, each against the rest. Ranks give all in one sort."""
    present, counts = np.unique(truth.astype(int), return_counts=True)
    if len(present) < 2:
        return None
    if probabilities.shape[1] == 2:
        present, counts = present[1:], counts[1:]
    ranks = (rankdata(probabilities[:, present], axis=0) * (truth[:, None] == present)).sum(axis=0)
    return float(np.mean((ranks - counts * (counts + 1) / 2) / counts / (len(truth) - counts)))


def _of_choices(function: Callable[..., float], truth: Array, probabilities: Array, average: str = "binary") -> float:
    """The rows go in as the cells of their confusion matrix, which is as exact and much quicker."""
    classes = probabilities.shape[1]
    cells, counts = np.unique(truth.astype(int) * classes + probabilities.argmax(axis=1), return_counts=True)
    return function(*np.divmod(cells, classes), sample_weight=counts, average=average, zero_division=0)


def _log_loss(truth: Array, probabilities: Array) -> float:
    right = probabilities[np.arange(len(truth)), truth.astype(int)].astype(float)
    return float(-np.log(np.maximum(right, 1e-15)).mean())


_LOSS = (0, np.inf)

METRICS = {
    "auc": Metric(_auc),
    "average_precision": Metric(lambda y, p: metrics.average_precision_score(y, p[:, 1]) if y.any() else None),
    "accuracy": Metric(lambda y, p: np.mean(y == p.argmax(axis=1))),
    "precision": Metric(partial(_of_choices, metrics.precision_score)),
    "recall": Metric(partial(_of_choices, metrics.recall_score)),
    "f1": Metric(partial(_of_choices, metrics.f1_score)),
    "macro_f1": Metric(partial(_of_choices, metrics.f1_score, average="macro")),
    "log_loss": Metric(_log_loss, -1, _LOSS),
    "rmse": Metric(metrics.root_mean_squared_error, -1, _LOSS),
    "mae": Metric(metrics.mean_absolute_error, -1, _LOSS),
    "r2": Metric(lambda y, p: metrics.r2_score(y, p) if np.ptp(y) else None, 1, (-np.inf, 1)),
}
