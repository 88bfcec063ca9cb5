"""How much a metric would vary on other rows like these, by the delete-a-group jackknife."""

from dataclasses import dataclass

import numpy as np

from shardline.tasks.metrics import Metric
from shardline.tasks.truth import Truth
from shardline.tensors.backends.arrow import Array

_GROUPS = 20
# Beyond these, the spread is measured on a random part of the rows and scaled to all of them.
_MOST_ROWS = 30_000
_MOST_CELLS = 500_000
_EACH_SIDE_OF_95_PERCENT = 0.975


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    """The standard error."""
    groups: int

    def margin(self, confidence: float) -> float:
        """How far to one side the true value may be."""
        from scipy.special import stdtrit  # Slow to import, and a cached run needs none of it.

        return float(self.error * stdtrit(self.groups - 1, confidence))


def interval(metric: Metric, truth: Truth | Array, predicted: Array) -> tuple[float, float] | None:
    """The metric's 95% confidence interval, or None if the rows are too few."""
    estimated = estimate(metric, truth, predicted)
    if estimated is None:
        return None
    margin = estimated.margin(_EACH_SIDE_OF_95_PERCENT)
    low, high = np.clip([estimated.value - margin, estimated.value + margin], *metric.bounds)
    return float(low), float(high)


def estimate(
    metric: Metric,
    truth: Truth | Array,
    predicted: Array,
    reference: Array | None = None,
    reference_metric: Metric | None = None,
) -> Estimate | None:
    """The metric or, given another model's predictions as `reference`, by how much `predicted` is the better.

    `reference_metric` is the same metric at the other model's threshold. Rows that have groups are drawn and left out
    by whole groups, since those of one group are not independent.
    """
    truth = Truth.of(truth)

    def measure(rows: Array | slice) -> float | None:
        value = metric(truth[rows], predicted[rows])
        if reference is None or value is None:
            return value
        reference_value = (reference_metric or metric)(truth[rows], reference[rows])
        if reference_value is None:
            return None
        return metric.sign * (value - reference_value)

    unit_of_row, units = truth.units()
    if units < 2:
        return None
    on_all_rows = measure(slice(None))
    if on_all_rows is None:
        return None

    affordable_rows = min(_MOST_ROWS, _MOST_CELLS // predicted[0].size)
    drawn = min(units, max(_GROUPS, affordable_rows * units // len(truth)))
    turn_of_unit = np.empty(units, np.int64)
    turn_of_unit[np.random.default_rng(0).permutation(units)] = np.arange(units)
    turn_of_row = turn_of_unit[unit_of_row]
    sample = np.flatnonzero(turn_of_row < drawn)
    sample = sample[np.argsort(turn_of_row[sample], kind="stable")]
    groups = min(_GROUPS, drawn)
    without_a_group = [measure(sample[turn_of_row[sample] % groups != group]) for group in range(groups)]
    if None in without_a_group:
        return None
    variance = (groups - 1) * np.var(np.array(without_a_group)) * drawn / units
    return Estimate(on_all_rows, float(np.sqrt(variance)), groups)
