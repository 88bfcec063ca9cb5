"""Searching for a few columns from which the label follows, as in `total = price * quantity` or `a - b > 15`.

Honest columns often predict a label very well together. So only what is all but exact counts, on enough rows.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array
from shardline.validation.suspects import Association, ordinals

_EXACT = 0.99
_FEWEST_ROWS = 100
_FEWEST_OUTSIDE_COMMONEST = 40
_MOST_IN_SET = {"number": 4, "two values": 3}
# These bound the search to a fraction of a second, however large the table is.
_MOST_COLUMNS = 200
_MOST_PAIRED = 24
_MOST_IN_SUM = 8
_MOST_GROUPS = 30
_ROWS_SCREENED = 300
_ROWS_FITTED = 2000
_PAIRS_CHECKED = 5
_NEWTON_STEPS = 25
_MINUTES_A_DAY = 1440


def find(columns: Mapping[str, pa.Array], association: Association) -> tuple[str, ...]:
    """The names of two to four columns that decide the label together, in the order given, or none."""
    label = association.label
    outside_commonest = len(label) - np.unique(label, return_counts=True)[1].max(initial=0)
    if len(columns) < 2 or len(label) < _FEWEST_ROWS or outside_commonest < _FEWEST_OUTSIDE_COMMONEST:
        return ()
    with np.errstate(all="ignore"):  # Quotients and logarithms of anything are tried, and NaN is missing.
        search = _Search(columns, association)
        names = search.pair() or search.weighted_sum()
    return tuple(name for name in columns if name in names)


class _Search:
    def __init__(self, columns: Mapping[str, pa.Array], association: Association) -> None:
        self._association = association
        self._label = association.label
        self._two_values = len(np.unique(self._label)) == 2
        self._text = {name for name, values in columns.items() if arrays.is_text(values.type)}
        self._values = {name: _finite(ordinals(values))[association.rows] for name, values in columns.items()}
        # Taking the values of the label in turn keeps a rare class among the first rows.
        self._first_rows = _in_turn(self._label) if association.classes else np.arange(len(self._label))
        self._clocks = {name for name in columns if name not in self._text and _is_clock(self._values[name])}
        self._numbers = self._by_promise([name for name in columns if name not in self._text])

    def pair(self) -> Sequence[str]:
        """Two columns whose sum, difference, product or quotient decides, or one within the other's groups."""
        rows = self._first_rows[:_ROWS_SCREENED]
        names = [*self._numbers[:_MOST_PAIRED], *sorted(self._text)[:_MOST_PAIRED]]
        few = {name: self._values[name][rows] for name in names}
        grouping = {name for name in names if len(np.unique(self._values[name])) <= _MOST_GROUPS}
        label = self._association.compared[rows]
        tried = []
        for pair in itertools.combinations(names, 2):
            for index, combined in enumerate(self._combinations(pair, few, grouping)):
                steps = np.abs(np.diff(label[np.argsort(combined)]))
                tried.append((np.count_nonzero(steps) if self._association.classes else steps.sum(), pair, index))
        for _, pair, index in sorted(tried)[:_PAIRS_CHECKED]:
            combined = list(self._combinations(pair, self._values, grouping))[index]
            if self._decides(combined, is_text=self._text.issuperset(pair)):
                return pair
        return ()

    def weighted_sum(self) -> Sequence[str]:
        """Columns whose weighted sum, with their products or logarithms, decides a number or one of two values."""
        if self._association.classes and not self._two_values:
            return ()
        for in_logarithms in (False, True):
            names = self._numbers[:_MOST_IN_SUM]
            if len(names) < 2 or not self._sum_decides(names, in_logarithms):
                continue
            for name in reversed(names):
                fewer = [other for other in names if other != name]
                if len(fewer) > 1 and self._sum_decides(fewer, in_logarithms):
                    names = fewer
            if len(names) <= _MOST_IN_SET["two values" if self._two_values else "number"]:
                return names
        return ()

    def _combinations(self, pair: tuple[str, str], values: Mapping[str, Array], grouping: set[str]) -> Iterator[Array]:
        first, second = (values[name] for name in pair)
        if self._text.isdisjoint(pair):
            yield from (first - second, np.abs(first - second), first + second, first * second, first / second)
        if self._clocks.issuperset(pair):
            yield (_minutes(first) - _minutes(second) + _MINUTES_A_DAY / 2) % _MINUTES_A_DAY
        for outer, inner in (pair, pair[::-1]):
            if outer in grouping and (inner in grouping or inner not in self._text):
                yield _dense_ranks(values[outer]) * len(first) + _dense_ranks(values[inner])

    def _sum_decides(self, names: Sequence[str], in_logarithms: bool) -> bool:
        terms = np.stack([self._values[name] for name in names], axis=1)
        target = self._label
        if in_logarithms:
            # Both, since a factor such as 1 - discount is nearly linear in its column.
            positive = (terms > 0).mean(axis=0) > 0.9
            terms = np.concatenate([terms, _finite(np.log(terms[:, positive]))], axis=1)
            target = target if self._two_values else _finite(np.log(target))
        elif not self._two_values:
            products = [first * second for first, second in itertools.combinations(terms.T, 2)]
            terms = _finite(np.column_stack([terms, *products]))
        complete = ~np.isnan(terms).any(axis=1) & ~np.isnan(target)
        rows = self._first_rows[complete[self._first_rows]][:_ROWS_FITTED]
        if complete.mean() < 0.5 or len(np.unique(target[rows])) < 2:
            return False
        terms = _standardised(terms, rows)
        fit = _logistic_weights if self._two_values else _least_squares_weights
        return self._decides(terms @ fit(terms[rows], target[rows]), rows=complete)

    def _decides(self, combined: Array, is_text: bool = False, rows: Array | None = None) -> bool:
        return (self._association.of_ordinals(combined, is_text, rows) or 0) >= _EXACT

    def _by_promise(self, names: list[str]) -> list[str]:
        """Those with the largest weights in a linear model first. Two that matter only by their difference are too."""
        rows = self._first_rows[:_ROWS_FITTED]
        if len(names) < 2:
            return names
        terms = np.stack([self._values[name][rows] for name in names], axis=1)
        terms = np.nan_to_num(_standardised(terms, slice(None)))
        target = self._association.compared[rows]
        correlations = np.abs(terms[:, :-1].T @ (target - target.mean()))
        kept = np.argsort(-correlations, kind="stable")[: min(_MOST_COLUMNS, len(rows) // 4)]
        weights = _least_squares_weights(terms[:, [*kept, -1]], target)[:-1]
        return [names[kept[place]] for place in np.argsort(-np.abs(weights), kind="stable")]


def _finite(values: Array) -> Array:
    return np.where(np.abs(values) < inputs.LARGEST, values, np.nan)


def _is_clock(values: Array) -> bool:
    """Whether they are times of day as timetables write them, with 1745 for a quarter to six."""
    present = values[~np.isnan(values)]
    return bool(100 <= present.max(initial=0) <= 2400 and present.min() >= 0 and (present % 100 < 60).all())


def _minutes(clock: Array) -> Array:
    return clock // 100 * 60 + clock % 100


def _dense_ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1].astype(np.float64)


def _in_turn(classes: Array) -> Array:
    """An order of the rows: the first of each class, then the second of each, and so on."""
    by_class = np.argsort(classes, kind="stable")
    place_in_class = np.arange(len(classes)) - np.searchsorted(classes[by_class], classes[by_class])
    return by_class[np.lexsort((by_class, place_in_class))]


def _standardised(terms: Array, rows: Array | slice) -> Array:
    """On the scale that they have in `rows`, with a last column of ones."""
    seen = np.ma.masked_invalid(terms[rows])
    centred = terms - seen.mean(axis=0).filled(0)
    largest = np.nan_to_num(np.abs(centred[rows])).max(axis=0)
    scaled = centred / np.where(largest > 0, largest, 1)
    spread = np.nan_to_num(scaled[rows]).std(axis=0)
    return np.column_stack([scaled / np.where(spread > 0, spread, 1), np.ones(len(terms))])


def _least_squares_weights(terms: Array, target: Array) -> Array:
    return np.linalg.lstsq(terms, target - target.mean(), rcond=1e-10)[0]


def _logistic_weights(terms: Array, target: Array) -> Array:
    """By Newton's method with no penalty, so that it ends between classes that can be separated.

    It is written out because importing scikit-learn would take longer than the whole search.
    """
    positive = target == target.max()
    weights = np.zeros(terms.shape[1])
    for _ in range(_NEWTON_STEPS):
        probabilities = (1 + np.tanh(terms @ weights / 2)) / 2
        if ((probabilities > 0.5) == positive).all():
            break
        curvature = (terms.T * (probabilities * (1 - probabilities))) @ terms
        weights += np.linalg.lstsq(curvature, terms.T @ (positive - probabilities), rcond=1e-14)[0]
    return weights
