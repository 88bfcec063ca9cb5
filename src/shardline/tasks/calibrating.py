"""Fitting a `Calibrator` to held-out rows.

scikit-learn's `CalibratedClassifierCV` takes an estimator and not scores. Its temperature has no biases, so it cannot
undo class weights, and its isotonic curve is a staircase, whose ties spoil the order of the rows.
"""

import numpy as np
from scipy.optimize import isotonic_regression, minimize
from scipy.special import log_softmax

from shardline.spec.decision import CalibrationMethod
from shardline.tasks.decision import SMOOTHING, Bend, Calibrator
from shardline.tasks.metrics import log_losses
from shardline.tasks.truth import Truth
from shardline.tensors.backends.arrow import Array

# Weak normal priors about "change nothing". They keep the fit finite if a class is absent, or the classes separate.
_SPREAD_OF_LOG_SCALE = 1
_SPREAD_OF_BIAS = 4
_LOG_SCALE_BOUNDS = (-7, 7)

_MOST_BINS = 24
# A bin's information is the variance of its count of positive rows. For a rare class, that is about the count.
_INFORMATION_PER_BIN = 8
_LEAST_STEP = 1e-6
_FOLDS = 5
_LEAST_ROWS_TO_TRY_ISOTONIC = 1000
_STANDARD_ERRORS_OF_CLEAR_GAIN = 2


def fit(truth: Truth, scores: Array, method: CalibrationMethod | None) -> Calibrator:
    """With no method it is `sigmoid`, unless cross-validation finds `isotonic` clearly better. No weight may be 0."""
    places = truth.labels.astype(int)
    weights = _as_row_counts(truth)
    sigmoid = _fit_sigmoid(places, scores, weights)
    if method is None and _is_isotonic_better(sigmoid, places, scores, weights):
        method = "isotonic"
    if method == "isotonic":
        return _with_bends(sigmoid, places, scores, weights)
    return sigmoid


def _as_row_counts(truth: Truth) -> Array:
    """The weights, scaled to add up to the number of equal rows that would tell as much (Kish's effective size)."""
    if truth.weights is None:
        return np.ones(len(truth))
    shares = truth.weights / truth.weights.sum()
    counts: Array = shares / np.square(shares).sum()
    return counts


def _fit_sigmoid(places: Array, scores: Array, weights: Array) -> Calibrator:
    """The scale and the biases with the least log loss. The scale is positive, so the rows keep their order."""
    logarithms = np.log(np.maximum(scores.astype(float), 0) + SMOOTHING)
    # About the centre, the scale and the biases hardly depend on each other.
    centre = np.average(logarithms, axis=0, weights=weights)
    centred = logarithms - centre
    rows = np.arange(len(places))
    spreads = np.array([_SPREAD_OF_LOG_SCALE] + [_SPREAD_OF_BIAS] * len(centre))

    def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        scaled = np.exp(parameters[0]) * centred
        log_probabilities = log_softmax(scaled + centre + parameters[1:], axis=1)
        errors = np.exp(log_probabilities)
        errors[rows, places] -= 1
        errors *= weights[:, None]
        loss = np.square(parameters / spreads).sum() / 2 - (weights * log_probabilities[rows, places]).sum()
        gradient = parameters / spreads**2 + np.array([(errors * scaled).sum(), *errors.sum(axis=0)])
        return loss, gradient

    bounds = [_LOG_SCALE_BOUNDS] + [(None, None)] * len(centre)
    best = minimize(loss_and_gradient, np.zeros(len(spreads)), jac=True, method="L-BFGS-B", bounds=bounds).x
    scale = float(np.exp(best[0]))
    biases = best[1:] + (1 - scale) * centre
    return Calibrator(method="sigmoid", scale=scale, biases=tuple(biases - biases.mean()))


def _is_isotonic_better(sigmoid: Calibrator, places: Array, scores: Array, weights: Array) -> bool:
    """Whether bends clearly lower the log loss of rows that they were not fitted to."""
    if weights.sum() < _LEAST_ROWS_TO_TRY_ISOTONIC:
        return False
    gains = log_losses(places, sigmoid(scores))
    folds = np.random.default_rng(0).permutation(len(places)) % _FOLDS
    for fold in range(_FOLDS):
        is_held = folds == fold
        isotonic = _with_bends(sigmoid, places[~is_held], scores[~is_held], weights[~is_held])
        gains[is_held] -= log_losses(places[is_held], isotonic(scores[is_held]))
    gain = np.average(gains, weights=weights)
    standard_error = np.sqrt(np.average(np.square(gains - gain), weights=weights) / weights.sum())
    return bool(gain > _STANDARD_ERRORS_OF_CLEAR_GAIN * standard_error)


def _with_bends(sigmoid: Calibrator, places: Array, scores: Array, weights: Array) -> Calibrator:
    """The sigmoid, followed by an isotonic curve for each class against the rest."""
    probabilities = sigmoid(scores)
    class_count = probabilities.shape[1]
    # A class with fewer bends than another has some that change nothing.
    starts = np.zeros((_MOST_BINS + 1, class_count))
    slopes = np.zeros((_MOST_BINS + 1, class_count))
    for place in range(class_count):
        xs, ys = _rising_curve(probabilities[:, place], places == place, weights)
        segments = len(xs) - 1
        starts[:segments, place] = xs[:-1]
        slopes[:segments, place] = np.diff(np.diff(ys) / np.diff(xs), prepend=0)
    used = np.flatnonzero(slopes.any(axis=1))
    bends = tuple(Bend(starts=tuple(starts[bend]), slopes=tuple(slopes[bend])) for bend in used)
    return sigmoid.model_copy(update={"method": "isotonic", "bends": bends})


def _rising_curve(predicted: Array, is_positive: Array, weights: Array) -> tuple[Array, Array]:
    """The corners of a strictly rising line from (0, 0) to (1, 1).

    This is centred isotonic regression: the line joins the centres of the steps, and so has no flat part.
    """
    bins = _bins(predicted, weights)
    totals = np.bincount(bins, weights)
    mean_predicted = np.bincount(bins, weights * predicted) / totals
    mean_observed = np.bincount(bins, weights * is_positive) / totals
    # The sigmoid's answer counts as one unit of information, which keeps each bin away from 0 and 1.
    information = totals * mean_predicted * (1 - mean_predicted)
    shrunk = (information * mean_observed + mean_predicted) / (information + 1)

    heights, steps = np.unique(isotonic_regression(shrunk, weights=totals).x, return_inverse=True)
    centres = np.bincount(steps, totals * mean_predicted) / np.bincount(steps, totals)
    corners = [(0.0, 0.0)]
    for x, y in zip(centres, heights, strict=True):
        last_x, last_y = corners[-1]
        if min(x - last_x, y - last_y, 1 - x, 1 - y) > _LEAST_STEP:
            corners.append((x, y))
    xs, ys = np.array([*corners, (1, 1)]).T
    return xs, ys


def _bins(predicted: Array, weights: Array) -> Array:
    """Each row's bin, rising with its prediction. The bins hold about equal information, and no tie is parted."""
    _, ranks = np.unique(predicted, return_inverse=True)
    information = np.bincount(ranks, weights * predicted * (1 - predicted))
    total = information.sum()
    count = min(_MOST_BINS, int(total / _INFORMATION_PER_BIN))
    if count < 2:
        return np.zeros(len(predicted), int)
    share_below = (np.cumsum(information) - information / 2) / total
    _, bin_of_rank = np.unique(np.minimum((share_below * count).astype(int), count - 1), return_inverse=True)
    return bin_of_rank[ranks]
