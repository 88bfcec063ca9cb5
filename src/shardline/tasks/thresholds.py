"""Choosing a binary label's threshold on held-out rows.

scikit-learn's `TunedThresholdClassifierCV` takes an estimator and not scores, tries only a grid, and has no rule for a
least precision or recall.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shardline.errors import SettingError
from shardline.spec.decision import Costs, ThresholdSettings
from shardline.tasks.metrics import BALANCED_ACCURACY, MCC, Metric
from shardline.tasks.truth import Truth, takes_truth
from shardline.tensors.backends.arrow import Array

# Probabilities that differ by less than this share may change places between runtimes, so no threshold parts them.
_LEAST_GAP = 4e-6
# The single likeliest row is often positive, and a precision of 1 on it says nothing.
_LEAST_ROWS_FOR_PRECISION = 10
# Sums of weights are rounded, so values that differ by less than this share count as equal.
_ROUNDING = 1e-12
_SMALLEST_FLOAT32 = float(np.finfo(np.float32).tiny)
_MOST_DIGITS = 17


@dataclass(frozen=True)
class _Cuts:
    """Each way to part the rows by their probability, from all positive to none. Counts are sums of weights."""

    below: Array
    above: Array
    """The probabilities on the two sides of each cut."""
    rows_above: Array
    true_positives: Array
    false_positives: Array
    positives: float
    negatives: float

    @classmethod
    def of(cls, truth: Truth, probability: Array) -> "_Cuts":
        distinct, ranks = np.unique(probability.astype(float), return_inverse=True)
        weights = np.ones(len(truth)) if truth.weights is None else truth.weights

        def sums_above(values: Array) -> Array:
            return np.append(np.cumsum(np.bincount(ranks, values)[::-1])[::-1], 0)

        below = np.append(0, distinct)
        above = np.append(distinct, 1)
        is_wide = above - below > np.maximum(_LEAST_GAP * above, _SMALLEST_FLOAT32)
        true_positives = sums_above(weights * truth.labels)
        false_positives = sums_above(weights * (1 - truth.labels))
        return cls(
            below=below[is_wide],
            above=above[is_wide],
            rows_above=sums_above(np.ones(len(truth)))[is_wide],
            true_positives=true_positives[is_wide],
            false_positives=false_positives[is_wide],
            positives=true_positives[0],
            negatives=false_positives[0],
        )

    @property
    def false_negatives(self) -> Array:
        return self.positives - self.true_positives

    @property
    def true_negatives(self) -> Array:
        return self.negatives - self.false_positives

    @property
    def precision(self) -> Array:
        return _ratio(self.true_positives, self.true_positives + self.false_positives)

    @property
    def recall(self) -> Array:
        return self.true_positives / self.positives

    def f1(self) -> Array:
        return 2 * self.true_positives / (self.true_positives + self.false_positives + self.positives)

    def accuracy(self) -> Array:
        return (self.true_positives + self.true_negatives) / (self.positives + self.negatives)

    def balanced_accuracy(self) -> Array:
        return (self.recall + self.true_negatives / self.negatives) / 2

    def mcc(self) -> Array:
        agreement = self.true_positives * self.true_negatives - self.false_positives * self.false_negatives
        called_positive = self.true_positives + self.false_positives
        called_negative = self.true_negatives + self.false_negatives
        return _ratio(agreement, np.sqrt(called_positive * called_negative * self.positives * self.negatives))


def choose(rule: ThresholdSettings, truth: Truth, probability: Array) -> float:
    """The rule's threshold, well between two of the positive class's probabilities. The rows must have both classes."""
    if rule.value is not None:
        return rule.value
    cuts = _Cuts.of(truth, probability)
    best = np.arange(len(cuts.above))
    for merit in _merits(rule, cuts):
        highest = merit[best].max()
        best = best[merit[best] >= highest - _ROUNDING * abs(highest)]
    cut = best[len(best) // 2]
    return _short_number_between(cuts.below[cut], cuts.above[cut])


def metrics_of(rule: ThresholdSettings) -> dict[str, Metric]:
    """What the rule seeks, where that is not among a binary task's metrics."""
    if rule.costs:
        return {"cost": replace(Metric.of_loss(partial(_mean_cost, rule.costs)), of_chosen_class=True)}
    others = {"balanced_accuracy": BALANCED_ACCURACY, "mcc": MCC}
    return {name: metric for name, metric in others.items() if name == rule.metric}


def _merits(rule: ThresholdSettings, cuts: _Cuts) -> list[Array]:
    """What to have the most of at the cut. Each decides among the cuts that are equal by those before it."""
    if rule.costs:
        return [-rule.costs.false_positive * cuts.false_positives - rule.costs.false_negative * cuts.false_negatives]
    if rule.min_precision:
        return [_reaching_precision(rule.min_precision, cuts).astype(float), cuts.recall, cuts.precision]
    if rule.min_recall:
        return [_reaching_recall(rule.min_recall, cuts).astype(float), cuts.precision, cuts.recall]
    by_name = {"f1": cuts.f1, "accuracy": cuts.accuracy, "balanced_accuracy": cuts.balanced_accuracy, "mcc": cuts.mcc}
    return [by_name[str(rule.metric)]()]


def _reaching_precision(least: float, cuts: _Cuts) -> Array:
    precision = np.where(cuts.rows_above >= _LEAST_ROWS_FOR_PRECISION, cuts.precision, 0)
    reaches: Array = precision >= least - _ROUNDING
    if reaches.any():
        return reaches
    best = precision.argmax()
    problem = f"no threshold gives a precision of {least:g} on {_LEAST_ROWS_FOR_PRECISION} or more validation rows"
    reachable = f"the best is {_rounded_down(precision[best])}, at a recall of {cuts.recall[best]:.3g}"
    raise SettingError(("decision", "threshold", "min_precision"), f"{problem}; {reachable}. Ask for no more than that")


def _reaching_recall(least: float, cuts: _Cuts) -> Array:
    reaches: Array = cuts.recall >= least - _ROUNDING
    if reaches.any():
        return reaches
    problem = f"no threshold gives a recall of {least:g}, since some positive validation rows get a probability of 0"
    remedy = f"the best is {_rounded_down(cuts.recall.max())}. Ask for no more than that, or set `decision.calibrate`"
    raise SettingError(("decision", "threshold", "min_recall"), f"{problem}; {remedy}")


def _rounded_down(share: float) -> float:
    return math.floor(share * 1000) / 1000


def _short_number_between(low: float, high: float) -> float:
    """The number with the fewest digits in the middle half of the gap."""
    middle = float(low + high) / 2
    roundings = (float(f"{middle:.{digits}g}") for digits in range(1, _MOST_DIGITS + 1))
    return next(rounded for rounded in roundings if abs(rounded - middle) <= (high - low) / 4)


def _ratio(numerators: Array, denominators: Array) -> Array:
    """0 where the denominator is 0."""
    ratios: Array = np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=denominators > 0)
    return ratios


@takes_truth
def _mean_cost(costs: Costs, truth: Truth, probabilities: Array) -> float:
    cost_of_error = np.where(truth.labels == 1, costs.false_negative, costs.false_positive)
    return truth.mean(cost_of_error * (probabilities.argmax(axis=1) != truth.labels))
