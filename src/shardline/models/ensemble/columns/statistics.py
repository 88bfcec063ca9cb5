"""Target statistics: for each code, the mean of each target among the rows with the same value, and their number.

No row may see its own label. So while one fold is held out, its rows get the statistics of the other folds, and a row
that is learnt from gets those of the folds that are neither its own nor held out. An export has those of all rows.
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
class TargetStatistics:
    """Its columns are the first statistic of every code, then the second, and so on."""

    codes: Codes
    table: Array
    """float32, as `[slots, statistics]`."""

    def expression(self, matrix: Expr) -> Expr:
        slots = expr.cast(self.codes.expression(matrix), "int64")
        return expr.concatenate([expr.gather(statistic, slots) for statistic in self.table.T])


class FoldSums:
    """For each slot and fold, the rows' total weight and the weighted sum of each target."""

    def __init__(self, codes: Codes, values: Array, targets: Array, weights: Array | None, folds: Array) -> None:
        self.codes = codes
        self.statistic_count = 1 + targets.shape[1]
        self._slots = np.ascontiguousarray(codes.slots(values).T)
        self._folds = folds
        self._fold_count = int(folds.max()) + 1

        own_weights = np.ones(len(folds)) if weights is None else weights.astype(float)
        addends = [own_weights, *(own_weights * target for target in targets.T)]
        self._fold_totals = np.stack([np.bincount(folds, addend) for addend in addends], axis=1)
        self._sums = np.zeros((codes.slot_count * self._fold_count, len(addends)))
        for slots in self._slots:
            for place, addend in enumerate(addends):
                np.add.at(self._sums[:, place], slots * self._fold_count + folds, addend)
        self._sums = self._sums.reshape(codes.slot_count, self._fold_count, len(addends))
        self._sums[UNKNOWN_SLOT] = 0
        self._totals = self._sums.sum(axis=1)

    def of_all_rows(self) -> TargetStatistics:
        table = self._statistics(self._totals, self._fold_totals.sum(axis=0))
        return TargetStatistics(self.codes, table.astype(np.float32))

    def while_holding_out(self, fold: int, codes: list[int]) -> Array:
        """Some codes' statistics for all rows, as float32 in the order of `TargetStatistics`."""
        rows = len(self._folds)
        is_learnt = (self._folds != fold)[:, None]
        visible = self._fold_totals.sum(axis=0) - self._fold_totals[fold] - is_learnt * self._fold_totals[self._folds]
        columns = np.empty((rows, self.statistic_count, len(codes)), np.float32)
        for place, code in enumerate(codes):
            slots = self._slots[code]
            sums = self._totals[slots] - self._sums[slots, fold] - is_learnt * self._sums[slots, self._folds]
            columns[:, :, place] = self._statistics(sums, visible)
        return columns.reshape(rows, -1)

    def _statistics(self, sums: Array, visible: Array) -> Array:
        """From a value's sums, and those of all rows that are visible. Its count is scaled up to all rows."""
        weight = np.maximum(sums[..., :1], 0)
        visible_weight = np.maximum(visible[..., :1], np.finfo(float).eps)
        overall_means = visible[..., 1:] / visible_weight
        means = (sums[..., 1:] + _SMOOTHING * overall_means) / (weight + _SMOOTHING)
        count = weight * self._fold_totals[:, 0].sum() / visible_weight
        return np.concatenate([np.log1p(count), means], axis=-1)
