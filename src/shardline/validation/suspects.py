"""Columns that a model should not learn from: identifiers, and those that give the label away."""

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.tasks import sets
from shardline.tasks.values import is_labelled
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array

LEAK = 0.95
"""The association from which a column counts as giving the label away."""
LEAK_ADVICE = "check that you have this column at the time of the prediction; if not, add it to `features.exclude`"

_FEWEST_ROWS = 50
_FEWEST_OUTSIDE_COMMONEST = 10
# A value is common from this many rows on. Rows are near if one in _NEAR of all rows lies between them.
_COMMON = 20
_NEAR = 200
# Rows that count as near are at most one in this many of a class's rows apart.
_STEPS_PER_CLASS = 20
# A column of few values has at least this many rows to each.
_ROWS_PER_FEW_VALUES = 4
_DISTINCT_SHARE_OF_IDENTIFIER = 0.99
_MOST_RANGE_PER_ROW = 10
_MOST_CLASSES_OF_SET = 10


def is_identifier(values: pa.Array, rows: int) -> bool:
    """Text that hardly ever repeats, or integers that never do and that leave few gaps among `rows` rows."""
    present = values.drop_null()
    if len(present) < _FEWEST_ROWS or not (arrays.is_text(values.type) or pa.types.is_integer(values.type)):
        return False
    distinct = present.unique()
    if arrays.is_text(values.type):
        return bool(len(distinct) >= _DISTINCT_SHARE_OF_IDENTIFIER * len(present))
    return bool(len(distinct) == len(present) and np.ptp(inputs.as_numbers(distinct)) <= _MOST_RANGE_PER_ROW * rows)


class Association:
    """How far one column decides the label: Chatterjee's coefficient, widened to classes and categories.

    It is 1 less the difference between the labels of similar rows, relative to that between any two rows. Rows are
    similar if they share a common value, or if their numbers are near in rank. Sharing a rare value does not count,
    nor being next in rank, or an id would decide its customer's label, and a time any label that moves slowly.
    """

    def __init__(self, label: pa.Array, classes: bool = False) -> None:
        """Text is always taken as classes, and numbers are with `classes`."""
        # Ties then fall in a random order, whatever the source was sorted by.
        self.rows = np.random.default_rng(0).permutation(np.flatnonzero(is_labelled(label)))
        self.classes = classes or arrays.is_text(label.type)
        self.label = ordinals(label)[self.rows]
        _, places, counts = np.unique(self.label, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(counts) - counts / 2) / max(1, len(self.rows))
        self.compared: Array = places if self.classes else ranks[places]
        """For each of `rows`, its class or its label's rank."""

    def of(self, values: pa.Array) -> float | None:
        """From 0 to 1. None for lists, and if the rows are too few to tell."""
        if not inputs.is_scalar(values.type):
            return None
        return self.of_ordinals(ordinals(values)[self.rows], arrays.is_text(values.type))

    def of_ordinals(self, values: Array, is_text: bool, among: Array | None = None) -> float | None:
        """`values` has one for each of `rows`. With the mask `among`, only some of them count."""
        compared = self.compared
        if among is not None:
            compared = compared[among]
            values = values[among]
        labels, label_counts = np.unique(compared, return_counts=True)
        outside_commonest = len(compared) - label_counts.max(initial=0)
        if len(compared) < _FEWEST_ROWS or outside_commonest < _FEWEST_OUTSIDE_COMMONEST:
            return None

        _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
        is_common = counts[groups] >= self._fewest_rows_of_common(len(counts), len(labels), len(values))
        is_common |= np.isnan(values)
        by_value = np.argsort(groups, kind="stable")

        # Rows with a common value are each compared with the next that has the same.
        common_rows = by_value[is_common[by_value]]
        has_same_value = np.diff(groups[common_rows]) == 0
        of_common = self._differences(compared[common_rows], 1)[has_same_value]

        # The others are compared with a row near in rank. Rare texts have no order, but they still tell the label if
        # only one class has them.
        rare_rows = np.flatnonzero(~is_common) if is_text else by_value[~is_common[by_value]]
        lag = self._lag(len(compared), outside_commonest, len(labels))
        of_rare = self._differences(compared[rare_rows], lag)
        # Even the labels' own order has a step from each class to the next.
        unavoidable = 0 if is_text else self._differences(np.sort(compared[rare_rows]), lag).sum()

        observed = of_common.sum() + of_rare.sum()
        by_chance = self._by_chance(labels, label_counts) * (len(of_common) + len(of_rare))
        if by_chance <= 2 * unavoidable:
            return None
        return float(np.clip(1 - (observed - unavoidable) / (by_chance - unavoidable), 0, 1))

    def _fewest_rows_of_common(self, distinct_values: int, distinct_labels: int, rows: int) -> int:
        """In a column with hardly more values than the label has, any value that repeats is common."""
        most_of_few = 2 * distinct_labels if self.classes else 2
        if distinct_values <= most_of_few and distinct_values <= rows / _ROWS_PER_FEW_VALUES:
            return 2
        return max(_COMMON, rows // _NEAR)

    def _lag(self, rows: int, outside_commonest: int, distinct_labels: int) -> int:
        """How far apart in rank the rows are that count as near."""
        lag = min(rows // _NEAR, outside_commonest // _STEPS_PER_CLASS)
        if self.classes:
            lag = min(lag, rows // (_STEPS_PER_CLASS * distinct_labels))
        return max(1, lag)

    def _differences(self, compared: Array, lag: int) -> Array:
        """Between each label and the one `lag` places on. Classes differ by 1 or not at all."""
        differences: Array = np.abs(compared[lag:] - compared[:-lag])
        return differences > 0 if self.classes else differences

    def _by_chance(self, distinct: Array, counts: Array) -> float:
        """The mean difference between two rows."""
        shares = counts / counts.sum()
        if self.classes:
            return float(1 - (shares**2).sum())
        # Each gap between two labels counts as often as one row lies below it and the other above.
        below = np.cumsum(shares)[:-1]
        return float(2 * (below * (1 - below)) @ np.diff(distinct))


class SetAssociation:
    """How far one column decides a label of sets. Each of the commonest classes is taken as a label of its own."""

    def __init__(self, label: pa.Array) -> None:
        labels = sets.commonest_as_labels(label, _MOST_CLASSES_OF_SET)
        self._by_class = {name: Association(values, classes=True) for name, values in labels.items()}

    def by_class(self, values: pa.Array) -> dict[str, float]:
        """For the classes whose rows are enough to tell."""
        strengths = {name: association.of(values) for name, association in self._by_class.items()}
        return {name: strength for name, strength in strengths.items() if strength is not None}

    def of(self, values: pa.Array) -> float | None:
        """That of the class which it decides the least."""
        return min(self.by_class(values).values(), default=None)


def ordinals(values: pa.Array) -> Array:
    """Numbers as they are, and a code for each text."""
    if arrays.is_text(values.type):
        return inputs.as_text(values).codes.astype(np.float64)
    return inputs.as_numbers(values)
