"""Columns that a model should not learn from: identifiers, and those that give the label away."""

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.features import inputs, labels
from shardline.features.backends.arrow import Array

_FEWEST_ROWS = 50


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

    With the rows in the column's order, it is 1 less the difference between neighbours' labels, relative to that
    between any two rows. Of a category, only neighbours with the same value count.
    """

    def __init__(self, label: pa.Array) -> None:
        # Ties then fall in a random order, whatever the source was sorted by.
        self._rows = np.random.default_rng(0).permutation(np.flatnonzero(labels.is_labelled(label)))
        self._classes = arrays.is_text(label.type)
        self._label = _ordinals(label)[self._rows]
        distinct, places, counts = np.unique(self._label, return_inverse=True, return_counts=True)
        self._enough = len(distinct) > 1 and len(self._rows) - counts.max() >= _FEWEST_ROWS // 2
        shares = counts / max(1, len(self._rows))
        below = np.cumsum(shares)
        if self._classes:
            self._by_chance = 1 - (shares**2).sum()
        else:
            ranks = below - shares / 2
            self._label, self._by_chance = ranks[places], 2 * (below * (1 - below))[:-1] @ np.diff(ranks)

    def of(self, values: pa.Array) -> float | None:
        if not self._enough or not inputs.is_scalar(values.type):
            return None
        ordinals = _ordinals(values)[self._rows]
        order = np.argsort(ordinals, kind="stable")
        steps = np.abs(np.diff(self._label[order]))
        if arrays.is_text(values.type):
            steps = steps[np.diff(ordinals[order]) == 0]
        if len(steps) < len(order) / 2:
            return None
        return float(max(0, 1 - (steps > 0 if self._classes else steps).mean() / self._by_chance))


def _ordinals(values: pa.Array) -> Array:
    return inputs.as_text(values).codes.astype(np.float64) if arrays.is_text(values.type) else inputs.as_numbers(values)
