"""The charts that a task can have the report draw of its predictions, as data of bounded size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel

from shardline.lazy import np

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array

Points = list[tuple[float, float]]

_CURVE_POINTS = 200
_RESIDUAL_POINTS = 600
_CALIBRATION_GROUPS = 10
_MOST_CLASSES_SHOWN = 12


class Calibration(BaseModel, defer_build=True):
    """The mean prediction and the mean observation in each group of rows."""

    predicted: list[float]
    observed: list[float]
    rows: list[int]
    error: float
    """The distance between the two, averaged over the rows."""


class Confusion(BaseModel, defer_build=True):
    classes: list[str]
    rows: list[list[int | float]]
    """For each actual class, how many rows were given each predicted class. Of weighted rows, their total weight."""


class ClassResult(BaseModel, defer_build=True):
    """How well one class of a set is predicted."""

    name: str
    rows: int
    """Those that have the class."""
    metrics: dict[str, float | None]


class Curves(BaseModel, defer_build=True):
    calibration: Calibration | None = None
    roc: Points | None = None
    """False and true positive rates."""
    precision_recall: Points | None = None
    """Recalls, rising, and their precisions."""
    confusion: Confusion | None = None
    residuals: Points | None = None
    """Predictions, and how far the label lies above each."""
    quantile_shares: Points | None = None
    """Each predicted quantile, and the share of labels that are no larger than its predictions."""
    by_class: list[ClassResult] | None = None
    ndcg: Points | None = None
    """Cut-offs, and the NDCG at each."""
    ndcg_by_chance: Points | None = None
    """The same for a random order."""


def calibration(predicted: Array, observed: Array, weights: Array | None = None) -> Calibration:
    """Of the rows in tenths by their prediction. Equal predictions stay together."""
    inner_quantiles = np.linspace(0, 1, _CALIBRATION_GROUPS + 1)[1:-1]
    edges = np.unique(np.quantile(predicted, inner_quantiles))
    _, groups = np.unique(np.searchsorted(edges, predicted), return_inverse=True)
    rows = np.bincount(groups)
    if weights is None:
        weights = np.ones(len(groups))
    totals = np.bincount(groups, weights)
    mean_predicted = np.bincount(groups, predicted * weights) / totals
    mean_observed = np.bincount(groups, observed * weights) / totals
    return Calibration(
        predicted=mean_predicted.tolist(),
        observed=mean_observed.tolist(),
        rows=rows.tolist(),
        error=float(np.abs(mean_predicted - mean_observed) @ totals / totals.sum()),
    )


def roc(is_positive: Array, probability: Array, weights: Array | None = None) -> Points | None:
    """Evenly spaced points of the ROC curve. None if the rows have only one class."""
    from sklearn.metrics import roc_curve

    if not np.ptp(is_positive):
        return None
    false_rate, true_rate, _ = roc_curve(is_positive, probability, sample_weight=weights)
    # The sum of the rates rises from 0 to 2 along the curve.
    places = np.searchsorted(false_rate + true_rate, np.linspace(0, 2, _CURVE_POINTS))
    places = np.unique(places.clip(max=len(false_rate) - 1))
    return _points(false_rate[places], true_rate[places])


def precision_recall(is_positive: Array, probability: Array, weights: Array | None = None) -> Points | None:
    """Points at even distances along the precision-recall curve. None if the rows have only one class."""
    from sklearn.metrics import precision_recall_curve

    if not np.ptp(is_positive):
        return None
    precision, recall, _ = precision_recall_curve(is_positive, probability, sample_weight=weights)
    # scikit-learn ends on a precision of 1 at no recall, which no threshold gives.
    precision = precision[:-1][::-1]
    recall = recall[:-1][::-1]
    distance = np.append(0, np.cumsum(np.hypot(np.diff(recall), np.diff(precision))))
    places = np.searchsorted(distance, np.linspace(0, distance[-1], _CURVE_POINTS))
    places = np.unique(places.clip(max=len(recall) - 1))
    return _points(recall[places], precision[places])


def confusion(classes: Sequence[str], actual: Array, chosen: Array, weights: Array | None = None) -> Confusion:
    """Among the most common classes. `actual` and `chosen` are places in `classes`."""
    commonest_first = np.argsort(-np.bincount(actual, minlength=len(classes)), kind="stable")
    shown = np.sort(commonest_first[:_MOST_CLASSES_SHOWN])
    rows = []
    for place in shown:
        in_class = actual == place
        class_weights = None if weights is None else weights[in_class]
        times_chosen = np.bincount(chosen[in_class], class_weights, minlength=len(classes))
        rows.append(times_chosen[shown].tolist())
    return Confusion(classes=[classes[place] for place in shown], rows=rows)


def residuals(truth: Array, predicted: Array, weights: Array | None = None) -> Points:
    """Of a random sample of the rows, for which a heavier row is the likelier to be drawn."""
    random = np.random.default_rng(0)
    if weights is None:
        order = random.permutation(len(truth))
    else:
        order = np.argsort(random.exponential(size=len(truth)) / weights)
    sample = order[:_RESIDUAL_POINTS]
    return _points(predicted[sample], truth[sample] - predicted[sample])


def _points(xs: Array, ys: Array) -> Points:
    return list(zip(xs.tolist(), ys.tolist(), strict=True))
