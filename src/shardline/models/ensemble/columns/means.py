"""Target statistics: for each code, the mean of each target among the rows with the same value.

No row may see its own label. So while one fold is held out, its rows get the means of the other folds, and a row that
is learnt from gets those of the folds that are neither its own nor held out. An export has those of all rows.
"""

from dataclasses import dataclass

import numpy as np

from shardline.models.ensemble.columns.codes import UNKNOWN_SLOT, Codes
from shardline.tensors import expr
from shardline.tensors.backends.arrow import Array
from shardline.tensors.expr import Expr

# How many rows of the overall mean are mixed into each value's mean.
_SMOOTHING = 3


@dataclass(frozen=True)
class Means:
    """Its columns are the first target's mean for every code, then the second's, and so on."""

    codes: Codes
    table: Array
    """float32, as `[slots, targets]`."""

    def places(self, codes: list[int]) -> list[int]:
        """Of the columns of some codes."""
        return [target * len(self.codes) + code for target in range(self.table.shape[1]) for code in codes]

    def expression(self, slots: Expr) -> Expr:
        return expr.concatenate([expr.gather(means, slots) for means in self.table.T])


class FoldSums:
    """For each slot and fold: the rows' total weight, then the weighted sum of each target."""

    def __init__(self, codes: Codes, slots: Array, targets: Array, weights: Array | None, folds: Array) -> None:
        self._codes = codes
        self._slots = slots
        self._folds = folds
        fold_count = int(folds.max()) + 1

        own_weights = np.ones(len(folds)) if weights is None else weights.astype(float)
        addends = [own_weights, *(own_weights * target for target in targets.T)]
        self._of_folds = np.stack([np.bincount(folds, addend) for addend in addends], axis=1)
        sums = np.zeros((codes.slot_count * fold_count, len(addends)))
        for of_code in slots.T:
            cells = of_code * fold_count + folds
            for place, addend in enumerate(addends):
                np.add.at(sums[:, place], cells, addend)
        self._sums = sums.reshape(codes.slot_count, fold_count, len(addends))
        self._sums[UNKNOWN_SLOT] = 0
        self._totals = self._sums.sum(axis=1)

    def of_all_rows(self) -> Means:
        return Means(self._codes, _smoothed(self._totals, self._of_folds.sum(axis=0)).astype(np.float32))

    def while_holding_out(self, fold: int, codes: list[int], rows: Array) -> Array:
        """Some codes' means for some rows, as float32 in the order of `Means`."""
        own_folds = self._folds[rows]
        slots = self._slots[rows][:, codes]
        sums = self._totals - self._sums[:, fold]
        visible = self._of_folds.sum(axis=0) - self._of_folds[fold]
        columns = np.empty((len(rows), sums.shape[1] - 1, len(codes)), np.float32)
        for own in np.unique(own_folds):
            if own == fold:
                table = _smoothed(sums, visible)
            else:
                table = _smoothed(sums - self._sums[:, own], visible - self._of_folds[own])
            is_in_own = own_folds == own
            columns[is_in_own] = table[slots[is_in_own]].transpose(0, 2, 1)
        return columns.reshape(len(rows), -1)


def _smoothed(sums: Array, visible: Array) -> Array:
    """The means from a value's sums, and those of all rows that are visible."""
    overall = visible[..., 1:] / np.maximum(visible[..., :1], np.finfo(float).eps)
    means: Array = (sums[..., 1:] + _SMOOTHING * overall) / (sums[..., :1] + _SMOOTHING)
    return means
