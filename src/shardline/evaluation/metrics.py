"""The usual metrics for each task. One that the rows do not define is None."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import rankdata
from sklearn import metrics

from shardline.tensors.backends.arrow import Array


@dataclass(frozen=True)
class Metric:
    """Of classes' places and their probabilities, or of values and their predictions."""

    function: Callable[[Array, Array], float | None]
    sign: int = 1
    """1 if more is better, and -1 for a loss."""
    bounds: tuple[float, float] = (0, 1)

    @classmethod
    def of_loss(cls, function: Callable[[Array, Array], float | None]) -> "Metric":
        return cls(function, -1, (0, np.inf))

    def skill(self, value: float, baseline: float) -> float:
        """How much of the way from the baseline's score to a perfect one a score has come."""
        perfect = self.bounds[1] if self.sign > 0 else self.bounds[0]
        return (value - baseline) / (perfect - baseline) if baseline != perfect else 0

    def __call__(self, truth: Array, predicted: Array) -> float | None:
        value = self.function(truth, predicted) if len(truth) else None
        return float(value) if value is not None and np.isfinite(value) else None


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


METRICS = {
    "auc": Metric(_auc),
    "average_precision": Metric(lambda y, p: metrics.average_precision_score(y, p[:, 1]) if y.any() else None),
    "accuracy": Metric(lambda y, p: np.mean(y == p.argmax(axis=1))),
    "precision": Metric(partial(_of_choices, metrics.precision_score)),
    "recall": Metric(partial(_of_choices, metrics.recall_score)),
    "f1": Metric(partial(_of_choices, metrics.f1_score)),
    "macro_f1": Metric(partial(_of_choices, metrics.f1_score, average="macro")),
    "log_loss": Metric.of_loss(_log_loss),
    "rmse": Metric.of_loss(metrics.root_mean_squared_error),
    "mae": Metric.of_loss(metrics.mean_absolute_error),
    "r2": Metric(lambda y, p: metrics.r2_score(y, p) if np.ptp(y) else None, 1, (-np.inf, 1)),
}
