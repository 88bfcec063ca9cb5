"""How much a metric would vary on other rows like these, by the delete-a-group jackknife."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from shardline.evaluation.metrics import Metric
from shardline.tensors.backends.arrow import Array

_GROUPS = 20
# Beyond these, the spread is measured on a random part of the rows and scaled to all of them.
_MOST_ROWS, _MOST_CELLS = 30_000, 500_000


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    """The standard error."""
    groups: int

    def margin(self, confidence: float) -> float:
        """How far to one side the true value may be."""
        return float(self.error * stdtrit(self.groups - 1, confidence))


def interval(metric: Metric, truth: Array, predicted: Array) -> tuple[float, float] | None:
    """At 95%."""
    if (found := estimate(metric, truth, predicted)) is None:
        return None
    low, high = np.clip(found.value + np.array([-1, 1]) * found.margin(0.975), *metric.bounds)
    return float(low), float(high)


def estimate(metric: Metric, truth: Array, predicted: Array, rival: Array | None = None) -> Estimate | None:
    """The metric, or with a `rival` by how much `predicted` is the better on the same rows."""

    def on(rows: Array | slice) -> float | None:
        own = metric(truth[rows], predicted[rows])
        if rival is None or own is None:
            return own
        other = metric(truth[rows], rival[rows])
        return None if other is None else metric.sign * (own - other)

    if len(truth) < 2 or (value := on(slice(None))) is None:
        return None
    rows = np.random.default_rng(0).permutation(len(truth))[: min(_MOST_ROWS, _MOST_CELLS // predicted[0].size)]
    groups = min(_GROUPS, len(rows))
    without = [on(np.delete(rows, slice(group, None, groups))) for group in range(groups)]
    if None in without:
        return None
    variance = (groups - 1) * np.var(np.array(without)) * len(rows) / len(truth)
    return Estimate(value, float(np.sqrt(variance)), groups)
