"""Sums and differences of two numbers, which let a tree split along a diagonal.

Each number is first mapped to a normal score by its quantiles. So the units do not matter, and the difference of two
skewed amounts acts much like their ratio.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from shardline.models.ensemble.columns.screening import Residuals, quantile_cells
from shardline.tensors import expr
from shardline.tensors.backends.arrow import Array
from shardline.tensors.expr import Expr

_MOST_NUMBERS = 24
_MOST_COMBINATIONS = 16
# So many of the best by the first screening are screened again after each choice.
_SHORTLIST = 48
_PIECES = 24
_LARGEST_SCORE = 3.5
_BACKFITTING_PASSES = 3
# LightGBM always splits at 0, where one runtime may compute 0 and another 1e-16. This keeps all values away from it.
_OFFSET = 16


@dataclass(frozen=True)
class Combinations:
    places: Array
    """Of the numbers in the matrix."""
    knots: Array
    """As `[pieces + 1, numbers]`: the ascending values between which each number's score is linear."""
    scores: Array
    """Of the same shape: the normal score at each knot."""
    factors: Array
    """As `[numbers, combinations]`: 1, -1 or 0."""

    def __len__(self) -> int:
        return int(self.factors.shape[1])

    @classmethod
    def fit(cls, values: Array, targets: Array, numbers: list[int]) -> "Combinations":
        """Those of a sample's `numbers` that best explain what a sum of functions of single numbers does not."""
        residuals = Residuals.of(targets)
        cells = {place: quantile_cells(values[:, place]) for place in numbers}
        places = sorted(numbers, key=lambda place: -residuals.gain(cells[place]))[:_MOST_NUMBERS]
        for place in places * _BACKFITTING_PASSES:
            residuals = residuals.without(cells[place])

        knots, scores = _normal_knots(values[:, places].astype(float))
        singles = cls(np.array(places, int), knots, scores, np.eye(len(places)))
        factors = _best_factors(singles.apply(values), residuals) if len(places) > 1 else np.zeros((len(places), 0))
        is_used = factors.any(axis=1)
        return cls(singles.places[is_used], knots[:, is_used], scores[:, is_used], factors[is_used])

    def expression(self, matrix: Expr) -> Expr:
        numbers = expr.take_columns(matrix, self.places.tolist())
        widths = np.diff(self.knots, axis=0)
        slopes = np.diff(self.scores, axis=0) / np.where(widths > 0, widths, np.inf)
        normal = expr.constants(self.scores[0])
        for low, high, slope in zip(self.knots[:-1], self.knots[1:], slopes, strict=True):
            start = expr.constants(low)
            along = expr.clip(numbers, start, expr.constants(high)) - start
            normal = along * expr.constants(slope) + normal
        return expr.affine(normal, self.factors, np.full(len(self), _OFFSET))

    def apply(self, matrix: Array) -> Array:
        """What `expression` gives, as float32. NumPy's own interpolation takes a tenth of its time."""
        combined = np.full((len(self), len(matrix)), _OFFSET, float)
        for place, knots, scores, factors in zip(self.places, self.knots.T, self.scores.T, self.factors, strict=True):
            normal = np.interp(matrix[:, place], knots, scores)
            for combination in np.flatnonzero(factors):
                combined[combination] += factors[combination] * normal
        return np.ascontiguousarray(combined.T, np.float32)


def _normal_knots(numbers: Array) -> tuple[Array, Array]:
    """Each column's values at evenly spaced normal scores, and the scores of those values' mean ranks."""
    shares = ndtr(np.linspace(-_LARGEST_SCORE, _LARGEST_SCORE, _PIECES + 1))
    ordered = np.sort(numbers, axis=0)
    knots = ordered[(shares * len(ordered)).astype(int)]
    ranks = np.empty(knots.shape)
    for place, column in enumerate(ordered.T):
        below = np.searchsorted(column, knots[:, place], side="left")
        through = np.searchsorted(column, knots[:, place], side="right")
        ranks[:, place] = (below + through) / 2
    return knots, ndtri(ranks / len(ordered))


def _best_factors(normal: Array, residuals: Residuals) -> Array:
    """Chosen one at a time, each by what it adds to the earlier ones."""
    columns = np.ascontiguousarray((normal - normal.mean(axis=0)).T)

    def cells(candidate: tuple[int, int, int]) -> Array:
        first, second, sign = candidate
        return _even_cells(columns[first] + sign * columns[second])

    pairs = itertools.combinations(range(len(columns)), 2)
    candidates = [(first, second, sign) for first, second in pairs for sign in (1, -1)]
    candidates.sort(key=lambda candidate: -residuals.gain(cells(candidate)))
    shortlist = {candidate: cells(candidate) for candidate in candidates[:_SHORTLIST]}

    factors = np.zeros((len(columns), min(_MOST_COMBINATIONS, len(shortlist), 2 * len(columns))))
    for combination in factors.T:
        gains = {candidate: residuals.gain(its_cells) for candidate, its_cells in shortlist.items()}
        best = max(gains, key=gains.__getitem__)
        residuals = residuals.without(shortlist.pop(best))
        first, second, sign = best
        combination[first] = 1
        combination[second] = sign
    return factors


def _even_cells(centred: Array) -> Array:
    """Bins of a quarter of a standard deviation. They take a tenth of the time that quantiles do."""
    deviations = np.clip(centred / (centred.std() or 1), -4, 4)
    cells: Array = (4 * deviations + 16).astype(np.intp)
    return cells
