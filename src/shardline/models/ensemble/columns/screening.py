"""A quick measure of how much a column tells of the label, by which the columns to derive from are chosen."""

from dataclasses import dataclass, replace

import numpy as np

from shardline.models.matrix.table import Table
from shardline.tensors.backends.arrow import Array

_MOST_TARGETS = 8
_BINS = 32
# Each cell's mean is shrunk as if it had this many more rows of 0.
_SHRINKAGE = 20


def numeric_targets(table: Table) -> Array:
    """The numbers that stand for the label, as `[rows, targets]`.

    They are the task's exact scores, less those that repeat or mirror another, such as a binary label's second
    class. Of many classes, the commonest are kept.
    """
    scores = table.targets().reshape(len(table), -1)
    kept: list[int] = []
    for place in np.argsort(-scores.var(axis=0), kind="stable").tolist():
        if not any(_is_redundant(scores[:, place], scores[:, other]) for other in kept):
            kept.append(place)
        if len(kept) == _MOST_TARGETS:
            break
    return scores[:, kept]


def _is_redundant(scores: Array, others: Array) -> bool:
    return bool(np.ptp(scores - others) == 0 or np.ptp(scores + others) == 0)


def quantile_cells(values: Array) -> Array:
    """Each number's bin, of some that hold about as many rows."""
    edges = np.unique(np.quantile(values, np.linspace(0, 1, _BINS + 1)[1:-1]))
    return np.searchsorted(edges, values)


@dataclass(frozen=True)
class Residuals:
    """What is still unexplained of the targets. A column is given as each row's cell: its category, or its bin."""

    values: Array
    """As `[targets, rows]`."""

    @classmethod
    def of(cls, targets: Array) -> "Residuals":
        return cls(np.ascontiguousarray((targets - targets.mean(axis=0)).T))

    @property
    def squared_error(self) -> float:
        return float(np.square(self.values).sum())

    def gain(self, cells: Array) -> float:
        """How far the squared error falls if each row is predicted by the other rows of its cell."""
        others = np.bincount(cells)[cells] - 1 + _SHRINKAGE
        gain = 0.0
        for residuals in self.values:
            predicted = (np.bincount(cells, residuals)[cells] - residuals) / others
            gain += float(np.sum(predicted * (2 * residuals - predicted)))
        return gain

    def without(self, cells: Array) -> "Residuals":
        """Less the mean of each cell."""
        rows = np.bincount(cells) + _SHRINKAGE
        means = [np.bincount(cells, residuals) / rows for residuals in self.values]
        return replace(self, values=self.values - np.array(means)[:, cells])
