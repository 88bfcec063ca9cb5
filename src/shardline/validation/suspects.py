"""Columns that a model should not learn from: identifiers, and those that give the label away."""

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.tasks import labels
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array

LEAK = 0.95
"""The association from which a column counts as giving the label away."""

_FEWEST_ROWS = 50
_FEWEST_OUTSIDE_COMMONEST = 10
# A value is common from this many rows on. Rows are near if one in _NEAR of all rows lies between them.
_COMMON = 20
_NEAR = 200


def is_identifier(values: pa.Array, rows: int) -> bool:
    """Text that hardly ever repeats, or integers that never do and that leave few gaps among `rows` rows."""
    present = values.drop_null()
    if len(present) < _FEWEST_ROWS or not (arrays.is_text(values.type) or pa.types.is_integer(values.type)):
        return False
    distinct = present.unique()
    if arrays.is_text(values.type):
        return bool(len(distinct) >= 0.99 * len(present))
    return bool(len(distinct) == len(present) and np.ptp(inputs.as_numbers(distinct)) <= 10 * rows)


class Association:
    """How far one column decides the label: Chatterjee's coefficient, widened to classes and categories.

    It is 1 less the difference between the labels of similar rows, relative to that between any two rows. Rows are
    similar if they share a common value, or if their numbers are near in rank. Sharing a rare value does not count,
    nor being next in rank, or an id would decide its customer's label, and a time any label that moves slowly.
    """

    def __init__(self, label: pa.Array, classes: bool = False) -> None:
        """Text is always taken as classes, and numbers are with `classes`."""
        # Ties then fall in a random order, whatever the source was sorted by.
        self.rows = np.random.default_rng(0).permutation(np.flatnonzero(labels.is_labelled(label)))
        self.classes = classes or arrays.is_text(label.type)
        self.label = ordinals(label)[self.rows]
        _, places, counts = np.unique(self.label, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(counts) - counts / 2) / max(1, len(self.rows))
        self.compared: Array = places if self.classes else ranks[places]
        """For each of `rows`, its class or its label's rank."""

    def of(self, values: pa.Array) -> float | None:
        if not inputs.is_scalar(values.type):
            return None
        return self.of_ordinals(ordinals(values)[self.rows], arrays.is_text(values.type))

    def of_ordinals(self, values: Array, is_text: bool, among: Array | None = None) -> float | None:
        """`values` has one for each of `rows`. With the mask `among`, only some of them count."""
        compared = self.compared if among is None else self.compared[among]
        values = values if among is None else values[among]
        distinct, label_counts = np.unique(compared, return_counts=True)
        outside_commonest = len(compared) - label_counts.max(initial=0)
        if len(compared) < _FEWEST_ROWS or outside_commonest < _FEWEST_OUTSIDE_COMMONEST:
            return None

        _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
        few_values = len(counts) <= (2 * len(distinct) if self.classes else 2) and len(counts) <= len(values) / 4
        common = counts[groups] >= (2 if few_values else max(_COMMON, len(values) // _NEAR))
        common |= np.isnan(values)
        by_value = np.argsort(groups, kind="stable")
        grouped = by_value[common[by_value]]
        same = np.diff(groups[grouped]) == 0
        total = self._differences(compared[grouped], 1)[same].sum()
        pairs = same.sum()

        # Rare texts have no order. They still tell the label if only one class has them.
        rest = compared[~common] if is_text else compared[by_value[~common[by_value]]]
        lag = min(len(compared) // _NEAR, outside_commonest // 20)
        lag = max(1, min(lag, len(compared) // (20 * len(distinct))) if self.classes else lag)
        differences = self._differences(rest, lag)
        # Even the labels' own order has a step from each class to the next.
        unavoidable = 0 if is_text else self._differences(np.sort(rest), lag).sum()
        by_chance = self._by_chance(distinct, label_counts) * (pairs + len(differences))
        if by_chance <= 2 * unavoidable:
            return None
        return float(np.clip(1 - (total + differences.sum() - unavoidable) / (by_chance - unavoidable), 0, 1))

    def _differences(self, compared: Array, lag: int) -> Array:
        differences: Array = np.abs(compared[lag:] - compared[:-lag])
        return differences > 0 if self.classes else differences

    def _by_chance(self, distinct: Array, counts: Array) -> float:
        """The mean difference between two rows."""
        shares = counts / counts.sum()
        if self.classes:
            return float(1 - (shares**2).sum())
        below = np.cumsum(shares)[:-1]
        return float(2 * (below * (1 - below)) @ np.diff(distinct))


def ordinals(values: pa.Array) -> Array:
    """Numbers as they are, and a code for each text."""
    return inputs.as_text(values).codes.astype(np.float64) if arrays.is_text(values.type) else inputs.as_numbers(values)
