"""Codes: categories, numbers whose values repeat, and crosses of two of those.

Each known value of each code has a slot, at which its statistics are kept. All unknown values share slot 0. One lookup
finds the slots of all single columns and another those of all crosses, so an export's size in operators is fixed.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array
from shardline.tensors.expr import Expr

UNKNOWN_SLOT = 0

# A value's key is its multiple of 1 / _STEPS, within _FARTHEST of 0, then its column's position among _MOST_COLUMNS.
# All keys are exact in float64.
_STEPS = 2**16
_FARTHEST = 2**24
_MOST_COLUMNS = 2**10
_MOST_VALUES_OF_COLUMN = 100_000
_MOST_VALUES_OF_CROSS = 40_000
# Each lookup builds its hash table anew.
_ROWS_PER_LOOKUP = 200_000


@dataclass(frozen=True)
class Codes:
    places: Array
    """Of the single columns in the matrix."""
    keys: Array
    """Of their known values. The slot of each is its place here, plus 1."""
    crosses: Array
    """As `[crosses, 2]`: positions in `places`."""
    cross_keys: Array
    """Of their known values, whose slots follow those of `keys`."""

    def __len__(self) -> int:
        return len(self.places) + len(self.crosses)

    @property
    def slot_count(self) -> int:
        return 1 + len(self.keys) + len(self.cross_keys)

    @property
    def crossed(self) -> set[int]:
        """The places of the columns that are part of a cross."""
        return set(self.places[self.crosses.ravel()].tolist())

    @classmethod
    def fit(cls, values: Array, places: Sequence[int], crossed: Sequence[int]) -> "Codes":
        """The codes of some columns, and of each pair of those of them that are `crossed`."""
        nothing = np.zeros(0, np.int64)
        codes = cls(np.array(places, int), nothing, nothing.reshape(0, 2), nothing)
        if not places:
            return codes
        matrix = expr.cast(expr.feed("matrix"), "float64")
        keys = arrow.run_in_slices(codes._keys(matrix), values)
        codes = replace(codes, keys=np.concatenate([_commonest(column, _MOST_VALUES_OF_COLUMN) for column in keys.T]))

        slots = codes.slots(values)
        crosses = list(itertools.combinations([places.index(place) for place in crossed], 2))
        cross_keys = [nothing]
        for first, second in crosses:
            known = slots[(slots[:, first] != UNKNOWN_SLOT) & (slots[:, second] != UNKNOWN_SLOT)][:, [first, second]]
            pair_keys = known[:, 0].astype(np.int64) * codes._radix + known[:, 1]
            cross_keys.append(_commonest(pair_keys, _MOST_VALUES_OF_CROSS))
        return replace(codes, crosses=np.array(crosses, int).reshape(-1, 2), cross_keys=np.concatenate(cross_keys))

    def expression(self, matrix: Expr) -> Expr:
        """The slots, as float64 `[rows, codes]`."""
        singles = _slots(self._keys(matrix), self.keys, first_slot=1)
        if not len(self.crosses):
            return singles
        firsts = expr.take_columns(singles, self.crosses[:, 0].tolist())
        seconds = expr.take_columns(singles, self.crosses[:, 1].tolist())
        pair_keys = expr.cast(firsts * self._radix + seconds, "int64")
        return expr.concatenate([singles, _slots(pair_keys, self.cross_keys, first_slot=self._radix)])

    def slots(self, matrix: Array) -> Array:
        """`expression` in NumPy, as int32."""
        if not len(self):
            return np.zeros((len(matrix), 0), np.int32)
        slots = self.expression(expr.cast(expr.feed("matrix"), "float64"))
        return arrow.run_in_slices(expr.cast(slots, "int64"), matrix, np.int32, _ROWS_PER_LOOKUP)

    @property
    def _radix(self) -> int:
        return 1 + len(self.keys)

    def _keys(self, matrix: Expr) -> Expr:
        values = expr.clip(expr.take_columns(matrix, self.places.tolist()), -_FARTHEST, _FARTHEST)
        positions = expr.constants(np.arange(len(self.places)))
        return expr.cast(expr.floor(values * _STEPS) * _MOST_COLUMNS + positions, "int64")


def _slots(keys: Expr, known: Array, first_slot: int) -> Expr:
    slots = first_slot + np.arange(len(known))
    return expr.cast(expr.lookup(keys, pa.array(known), slots, UNKNOWN_SLOT), "float64")


def _commonest(keys: Array, most: int) -> Array:
    distinct, counts = np.unique(keys, return_counts=True)
    commonest: Array = distinct[np.argsort(-counts, kind="stable")[:most]]
    return commonest
