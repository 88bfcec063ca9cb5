"""The metrics that tasks choose from. scikit-learn is slow to import, so each imports it when it is called.

A new metric also goes in its task's `metrics`. Those that follow a trained loss are in `losses.py`.

AUC, accuracy and log loss are written out, since every interval takes a metric 21 times: on 30,000 rows of two classes
scikit-learn's take 2, 5 and 14 times as long, and its AUC is NaN where one of several classes has no row.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from shardline.lazy import np

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array

_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Metric:
    """A function of the encoded labels and the predictions. Where the rows do not define it, it gives None."""

    function: Callable[[Array, Array], float | None]
    sign: int = 1
    """1 if more is better, and -1 for a loss."""
    bounds: tuple[float, float] = (0, 1)

    @classmethod
    def of_loss(cls, function: Callable[[Array, Array], float | None]) -> Metric:
        """A metric that is 0 at best, and has no worst."""
        return cls(function, sign=-1, bounds=(0, math.inf))

    def skill(self, value: float, baseline: float) -> float:
        """How much of the way from the baseline's score to a perfect one a score has come."""
        lowest, highest = self.bounds
        perfect = highest if self.sign > 0 else lowest
        if baseline == perfect:
            return 0
        return (value - baseline) / (perfect - baseline)

    def __call__(self, truth: Array, predicted: Array) -> float | None:
        if not len(truth):
            return None
        value = self.function(truth, predicted)
        if value is None or not math.isfinite(value):
            return None
        return float(value)


def log_losses(truth: Array, probabilities: Array) -> Array:
    """Each row's negative logarithm of the probability of its class."""
    of_right_class = probabilities[np.arange(len(truth)), truth.astype(int)]
    losses: Array = -np.log(np.maximum(of_right_class.astype(float), _LEAST_PROBABILITY))
    return losses


def _log_loss(truth: Array, probabilities: Array) -> float:
    return float(log_losses(truth, probabilities).mean())


def _auc(truth: Array, probabilities: Array) -> float | None:
    """The mean over the classes that are present, each against the rest, by the Mann-Whitney rank sum."""
    from scipy.stats import rankdata

    classes, positives = np.unique(truth.astype(int), return_counts=True)
    if len(classes) < 2:
        return None
    if probabilities.shape[1] == 2:  # Both classes have the same.
        classes = classes[1:]
        positives = positives[1:]
    ranks = rankdata(probabilities[:, classes], axis=0)
    rank_sums = (ranks * (truth[:, None] == classes)).sum(axis=0)
    pairs_in_order = rank_sums - positives * (positives + 1) / 2
    negatives = len(truth) - positives
    return float(np.mean(pairs_in_order / positives / negatives))


def _average_precision(truth: Array, probabilities: Array) -> float | None:
    from sklearn.metrics import average_precision_score

    if not truth.any():
        return None
    return float(average_precision_score(truth, probabilities[:, 1]))


def _accuracy(truth: Array, probabilities: Array) -> float:
    return float(np.mean(truth == probabilities.argmax(axis=1)))


def _of_likeliest_class(function_name: str, truth: Array, probabilities: Array, average: str = "binary") -> float:
    """A scikit-learn metric of chosen classes. It is given each cell of the confusion matrix as one weighted row."""
    from sklearn import metrics

    class_count = probabilities.shape[1]
    cells, rows = np.unique(truth.astype(int) * class_count + probabilities.argmax(axis=1), return_counts=True)
    actual, chosen = np.divmod(cells, class_count)
    function = getattr(metrics, function_name)
    return float(function(actual, chosen, sample_weight=rows, average=average, zero_division=0))


def _rmse(truth: Array, predicted: Array) -> float:
    from sklearn.metrics import root_mean_squared_error

    return float(root_mean_squared_error(truth, predicted))


def _mae(truth: Array, predicted: Array) -> float:
    from sklearn.metrics import mean_absolute_error

    return float(mean_absolute_error(truth, predicted))


def _r2(truth: Array, predicted: Array) -> float | None:
    from sklearn.metrics import r2_score

    if not np.ptp(truth):
        return None
    return float(r2_score(truth, predicted))


AUC = Metric(_auc)
AVERAGE_PRECISION = Metric(_average_precision)
ACCURACY = Metric(_accuracy)
PRECISION = Metric(partial(_of_likeliest_class, "precision_score"))
RECALL = Metric(partial(_of_likeliest_class, "recall_score"))
F1 = Metric(partial(_of_likeliest_class, "f1_score"))
MACRO_F1 = Metric(partial(_of_likeliest_class, "f1_score", average="macro"))
LOG_LOSS = Metric.of_loss(_log_loss)
RMSE = Metric.of_loss(_rmse)
MAE = Metric.of_loss(_mae)
R2 = Metric(_r2, bounds=(-math.inf, 1))
