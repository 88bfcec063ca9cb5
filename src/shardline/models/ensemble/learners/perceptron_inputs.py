"""A perceptron's inputs: each number as linear pieces between its quantiles, and each small category as 0 and 1."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shardline.models.ensemble.columns.design import MANY_IDS
from shardline.tensors import expr
from shardline.tensors.backends.arrow import Array
from shardline.tensors.expr import Expr

_MOST_PIECES = 320
_MOST_SAMPLED_ROWS = 20_000
# A number's wide piece reaches this many standard deviations to either side of its mean.
_REACH = 4


@dataclass(frozen=True)
class Inputs:
    """Each is a piece of a column, which rises from 0 at its `low` to 1 at its `high`, or else tests for an id."""

    places: Array
    """Of the column that each piece is of."""
    lows: Array
    highs: Array
    id_places: Array
    """Of the column that each test is of."""
    ids: Array

    @classmethod
    def fit(cls, values: Array, categories: dict[int, int], bins: int, bin_scale: float) -> tuple["Inputs", Array]:
        """The inputs, and what to multiply each by for training.

        Every number has one wide piece, which acts as its z-score, and up to `bins` narrow ones. Those let the first
        layer bend the number, and overfit unless `bin_scale` is small.
        """
        sample = values[:: 1 + len(values) // _MOST_SAMPLED_ROWS].astype(float)
        numbers = [place for place in range(sample.shape[1]) if place not in categories]
        bins = min(bins, _MOST_PIECES // max(1, len(numbers)))
        pieces: list[tuple[int, float, float, float]] = []
        for place in numbers:
            column = sample[:, place]
            reach = _REACH * (column.std() or 1)
            pieces.append((place, column.mean() - reach, column.mean() + reach, 2 * _REACH))
            edges = _edges(column, bins)
            if len(edges) > 2:
                pieces += [(place, low, high, bin_scale) for low, high in pairwise(edges)]
        places, lows, highs, scales = np.array(pieces).reshape(-1, 4).T

        tests = [(place, value) for place, ids in categories.items() if ids <= MANY_IDS for value in range(ids)]
        id_places, ids = np.array(tests, int).reshape(-1, 2).T
        return cls(places.astype(int), lows, highs, id_places, ids), np.append(scales, np.ones(len(ids)))

    def expression(self, values: Expr) -> Expr:
        """Of float64 columns."""
        parts = []
        if len(self.places):
            above_low = expr.take_columns(values, self.places.tolist()) - expr.constants(self.lows)
            parts.append(expr.clip(above_low * expr.constants(1 / (self.highs - self.lows)), 0, 1))
        if len(self.ids):
            is_id = expr.equal(expr.take_columns(values, self.id_places.tolist()), expr.constants(self.ids))
            parts.append(expr.cast(is_id, "float64"))
        return expr.concatenate(parts)


def _edges(column: Array, bins: int) -> Array:
    """Quantiles. Where one value fills most of them, as 0 often does, those of the distinct values are added."""
    edges = np.unique(np.quantile(column, np.linspace(0, 1, bins + 1), method="nearest"))
    if len(edges) > bins // 2:
        return edges
    of_distinct = np.quantile(np.unique(column), np.linspace(0, 1, bins // 2 + 1), method="nearest")
    return np.union1d(edges, of_distinct)
