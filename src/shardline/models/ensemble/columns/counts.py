"""How common each code's value is. Rare values often behave alike, and no label is needed to count them."""

from dataclasses import dataclass

import numpy as np

from shardline.models.ensemble.columns.codes import UNKNOWN_SLOT, Codes
from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array
from shardline.tensors.expr import Expr


@dataclass(frozen=True)
class Counts:
    """Its columns are logarithms: each code's count, then each cross's share of its first code, and of its second."""

    codes: Codes
    table: Array
    """By slot, float32: the logarithm of 1 more than its rows."""

    @classmethod
    def fit(cls, codes: Codes, slots: Array) -> "Counts":
        return cls(codes, np.log1p(_rows_by_slot(codes, slots)).astype(np.float32))

    def places(self, codes: list[int]) -> list[int]:
        """Of the columns of some codes."""
        crosses = len(self.codes.crosses)
        of_crosses = [code for code in codes if code >= len(self.codes.places)]
        return [*codes, *(code + crosses for code in of_crosses), *(code + 2 * crosses for code in of_crosses)]

    def expression(self, slots: Expr) -> Expr:
        return self._with_shares(expr.gather(self.table, slots))

    def of_other_rows(self, slots: Array, folds: Array | None) -> Array:
        """The columns of the rows that were counted, each as if it were new.

        Where a key or a time decides the `folds`, a new row is one of another key or time. So its whole fold is left
        out, and the count is scaled up to all rows.
        """
        counts = _rows_by_slot(self.codes, slots)
        if folds is None:
            others = np.maximum(counts - 1, 0)
            logarithms = np.log1p(others).astype(np.float32)[slots]
        else:
            logarithms = np.empty(slots.shape, np.float32)
            for fold in np.unique(folds):
                is_own = folds == fold
                others = (counts - _rows_by_slot(self.codes, slots[is_own])) / (1 - is_own.mean())
                logarithms[is_own] = np.log1p(others)[slots[is_own]]
        return arrow.run_in_slices(self._with_shares(expr.cast(expr.feed("counts"), "float64")), logarithms, np.float32)

    def _with_shares(self, logarithms: Expr) -> Expr:
        if not len(self.codes.crosses):
            return logarithms
        of_crosses = expr.take_columns(logarithms, list(range(len(self.codes.places), len(self.codes))))
        shares = [of_crosses - expr.take_columns(logarithms, parents) for parents in self.codes.crosses.T.tolist()]
        return expr.concatenate([logarithms, *shares])


def _rows_by_slot(codes: Codes, slots: Array) -> Array:
    rows = np.bincount(slots.ravel(), minlength=codes.slot_count)
    rows[UNKNOWN_SLOT] = 0
    return rows
