"""Metrics of a label that is a set of classes. Labels and probabilities are both `[rows, classes]`.

A micro average takes every pair of a row and a class as one case. A macro average is the mean over the classes that
define the metric, so a class that none of the rows has is left out, where scikit-learn would count it as 0 or NaN.
They are written out because an interval takes each 21 times for every class, and scikit-learn checks its input anew.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING

from shardline.lazy import np
from shardline.tasks.curves import ClassResult
from shardline.tasks.metrics import Metric, area_under_roc
from shardline.tasks.truth import Truth, takes_truth

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array

    _OfClass = Callable[[Array, Array, Array | None], float | None]
    """A function of whether each row has the class, the class's probabilities, and the rows' weights."""

THRESHOLD = 0.5
"""A row is given each class that has at least this probability."""
# The probabilities are float32, in which nothing nearer to 1 can be told from 1.
_LEAST_PROBABILITY = 2.0**-23


def log_losses(labels: Array, probabilities: Array) -> Array:
    """Each row's binary log loss, as the mean over the classes."""
    of_what_happened = np.where(labels > 0, probabilities, 1 - probabilities).astype(float)
    losses: Array = -np.log(np.maximum(of_what_happened, _LEAST_PROBABILITY)).mean(axis=1)
    return losses


def cases(truth: Truth, probabilities: Array) -> tuple[Array, Array, Array | None]:
    """For every pair of a row and a class: whether the row has it, its probability, and the row's weight."""
    weights = None if truth.weights is None else np.repeat(truth.weights, probabilities.shape[1])
    return truth.labels.ravel() > 0, probabilities.ravel(), weights


def by_class(classes: Sequence[str], truth: Truth, probabilities: Array) -> list[ClassResult]:
    """The commonest class first."""
    results = []
    for name, labels, of_class in zip(classes, truth.labels.T, probabilities.T, strict=True):
        has_class = labels > 0
        metrics = {metric: function(has_class, of_class, truth.weights) for metric, function in _OF_CLASS.items()}
        results.append(ClassResult(name=name, rows=int(has_class.sum()), metrics=metrics))
    return sorted(results, key=lambda result: -result.rows)


def _average_precision(has_class: Array, probabilities: Array, weights: Array | None) -> float | None:
    """The mean, over the class's rows, of the precision among all rows that are at least as likely to have it."""
    if weights is None:
        weights = np.ones(len(has_class))
    _, ranks = np.unique(-probabilities, return_inverse=True)
    positives = np.bincount(ranks, np.where(has_class, weights, 0))
    chosen = np.cumsum(np.bincount(ranks, weights))
    at_positive = positives > 0
    if not at_positive.any():
        return None
    precisions = np.cumsum(positives)[at_positive] / chosen[at_positive]
    return float(np.average(precisions, weights=positives[at_positive]))


def _f1(has_class: Array, probabilities: Array, weights: Array | None) -> float | None:
    is_given = probabilities >= THRESHOLD
    actual = np.average(has_class, weights=weights)
    if not actual:
        return None
    right = np.average(has_class & is_given, weights=weights)
    return float(2 * right / (actual + np.average(is_given, weights=weights)))


@takes_truth
def _micro(function: _OfClass, truth: Truth, probabilities: Array) -> float | None:
    return function(*cases(truth, probabilities))


@takes_truth
def _macro(function: _OfClass, truth: Truth, probabilities: Array) -> float | None:
    columns = zip(truth.labels.T, probabilities.T, strict=True)
    values = [function(labels > 0, of_class, truth.weights) for labels, of_class in columns]
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


@takes_truth
def _log_loss(truth: Truth, probabilities: Array) -> float:
    return truth.mean(log_losses(truth.labels, probabilities))


_OF_CLASS: dict[str, _OfClass] = {"auc": area_under_roc, "average_precision": _average_precision, "f1": _f1}

# Micro AUC comes first, and so gates. Rare classes make the macro averages noisy, and noise added to a constant
# raises its average precision.
METRICS = {
    "micro_auc": Metric(partial(_micro, area_under_roc)),
    "macro_auc": Metric(partial(_macro, area_under_roc)),
    "micro_average_precision": Metric(partial(_micro, _average_precision)),
    "macro_average_precision": Metric(partial(_macro, _average_precision)),
    "micro_f1": Metric(partial(_micro, _f1)),
    "macro_f1": Metric(partial(_macro, _f1)),
    "log_loss": Metric.of_loss(_log_loss),
}
