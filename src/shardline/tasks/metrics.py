"""The metrics that tasks choose from. scikit-learn is slow to import, so each imports it when it is called.

A new metric also goes in its task's `metrics`. Those that follow a trained loss are in `losses.py`.

AUC, accuracy and log loss are written out, since every interval takes a metric 21 times: on 30,000 rows of two classes
scikit-learn's take 2, 5 and 14 times as long, and its AUC is NaN where one of several classes has no row.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from shardline.lazy import np
from shardline.tasks.decision import chosen_places
from shardline.tasks.truth import Truth, is_given_truth, takes_truth

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array

_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Metric:
    """A function of the encoded labels and the predictions. Where the rows do not define it, it gives None.

    A function that is marked with `takes_truth` gets a `Truth` in place of the labels, and must weigh its rows.
    """

    function: Callable[[Any, Array], float | None]
    sign: int = 1
    """1 if more is better, and -1 for a loss."""
    bounds: tuple[float, float] = (0, 1)
    compares: bool = True
    """Whether a better value means a better model. If not, it can have a threshold, but cannot be `gates.metric`."""
    of_chosen_class: bool = False
    """Whether it heeds only which class is the likeliest. Under a threshold, it gets 1 for the chosen class."""
    threshold: float | None = None

    @classmethod
    def of_loss(cls, function: Callable[[Any, Array], float | None]) -> Metric:
        """A metric that is 0 at best, and has no worst."""
        return cls(function, sign=-1, bounds=(0, math.inf))

    def at(self, threshold: float | None) -> Metric:
        """The metric for a binary model with this threshold. None is for one that names the likelier class."""
        return replace(self, threshold=threshold)

    @property
    def weighs_rows(self) -> bool:
        return is_given_truth(self.function)

    def skill(self, value: float, baseline: float) -> float:
        """How much of the way from the baseline's score to a perfect one a score has come."""
        lowest, highest = self.bounds
        perfect = highest if self.sign > 0 else lowest
        if baseline == perfect:
            return 0
        return (value - baseline) / (perfect - baseline)

    def __call__(self, truth: Truth | Array, predicted: Array) -> float | None:
        truth = Truth.of(truth)
        if not truth.total_weight:
            return None
        if self.of_chosen_class and self.threshold is not None:
            predicted = np.eye(2)[chosen_places(predicted, self.threshold)]
        value = self.function(truth.as_taken_by(self.function), predicted)
        if value is None or not math.isfinite(value):
            return None
        return float(value)


def log_losses(truth: Array, probabilities: Array) -> Array:
    """Each row's negative logarithm of the probability of its class."""
    of_right_class = probabilities[np.arange(len(truth)), truth.astype(int)]
    losses: Array = -np.log(np.maximum(of_right_class.astype(float), _LEAST_PROBABILITY))
    return losses


def area_under_roc(is_positive: Array, scores: Array, weights: Array | None) -> float | None:
    """The weighted share of the pairs of a positive and a negative row that are in order. A tie counts as half."""
    if np.isnan(scores).any():
        return None
    if weights is None:
        weights = np.ones(len(scores))
    _, ranks = np.unique(scores, return_inverse=True)
    positives = np.bincount(ranks, np.where(is_positive, weights, 0))
    negatives = np.bincount(ranks, np.where(is_positive, 0, weights))
    pairs = positives.sum() * negatives.sum()
    if not pairs:
        return None
    negatives_below = np.cumsum(negatives) - negatives / 2
    return float((positives * negatives_below).sum() / pairs)


@takes_truth
def _log_loss(truth: Truth, probabilities: Array) -> float:
    return truth.mean(log_losses(truth.labels, probabilities))


@takes_truth
def _auc(truth: Truth, probabilities: Array) -> float | None:
    """The mean over the classes that are present, each against the rest."""
    classes = np.flatnonzero(np.bincount(truth.labels.astype(int), truth.weights))
    if len(classes) < 2:
        return None
    if probabilities.shape[1] == 2:  # Both classes have the same.
        classes = classes[1:]
    areas = [area_under_roc(truth.labels == place, probabilities[:, place], truth.weights) for place in classes]
    if None in areas:
        return None
    return float(np.array(areas).mean())


@takes_truth
def _average_precision(truth: Truth, probabilities: Array) -> float | None:
    from sklearn.metrics import average_precision_score

    if not truth.mean(truth.labels):
        return None
    return float(average_precision_score(truth.labels, probabilities[:, 1], sample_weight=truth.weights))


@takes_truth
def _accuracy(truth: Truth, probabilities: Array) -> float:
    return truth.mean(truth.labels == probabilities.argmax(axis=1))


@takes_truth
def _of_likeliest_class(function_name: str, truth: Truth, probabilities: Array, **options: Any) -> float:
    """A scikit-learn metric of chosen classes. It is given each cell of the confusion matrix as one weighted row."""
    from sklearn import metrics

    class_count = probabilities.shape[1]
    cell_of_row = truth.labels.astype(int) * class_count + probabilities.argmax(axis=1)
    cells, places = np.unique(cell_of_row, return_inverse=True)
    actual, chosen = np.divmod(cells, class_count)
    function = getattr(metrics, function_name)
    return float(function(actual, chosen, sample_weight=np.bincount(places, truth.weights), **options))


@takes_truth
def _balanced_accuracy(truth: Truth, probabilities: Array) -> float | None:
    if not np.ptp(truth.labels):
        return None
    return _of_likeliest_class("balanced_accuracy_score", truth, probabilities)


@takes_truth
def _mcc(truth: Truth, probabilities: Array) -> float | None:
    if not np.ptp(truth.labels):
        return None
    return _of_likeliest_class("matthews_corrcoef", truth, probabilities)


@takes_truth
def _rmse(truth: Truth, predicted: Array) -> float:
    from sklearn.metrics import root_mean_squared_error

    return float(root_mean_squared_error(truth.labels, predicted, sample_weight=truth.weights))


@takes_truth
def _mae(truth: Truth, predicted: Array) -> float:
    from sklearn.metrics import mean_absolute_error

    return float(mean_absolute_error(truth.labels, predicted, sample_weight=truth.weights))


@takes_truth
def _r2(truth: Truth, predicted: Array) -> float | None:
    from sklearn.metrics import r2_score

    if not np.ptp(truth.labels):
        return None
    return float(r2_score(truth.labels, predicted, sample_weight=truth.weights))


AUC = Metric(_auc)
AVERAGE_PRECISION = Metric(_average_precision)
ACCURACY = Metric(_accuracy, of_chosen_class=True)
PRECISION = Metric(partial(_of_likeliest_class, "precision_score", zero_division=0), of_chosen_class=True)
RECALL = Metric(partial(_of_likeliest_class, "recall_score", zero_division=0), of_chosen_class=True)
F1 = Metric(partial(_of_likeliest_class, "f1_score", zero_division=0), of_chosen_class=True)
MACRO_F1 = Metric(partial(_of_likeliest_class, "f1_score", average="macro", zero_division=0), of_chosen_class=True)
BALANCED_ACCURACY = Metric(_balanced_accuracy, of_chosen_class=True)
MCC = Metric(_mcc, bounds=(-1, 1), of_chosen_class=True)
LOG_LOSS = Metric.of_loss(_log_loss)
RMSE = Metric.of_loss(_rmse)
MAE = Metric.of_loss(_mae)
R2 = Metric(_r2, bounds=(-math.inf, 1))
