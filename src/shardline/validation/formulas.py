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
from shardline.validation.linear_fits import least_squares_weights, logistic_weights, standardised
from shardline.validation.suspects import Association, ordinals

_EXACT = 0.99
_FEWEST_ROWS = 100
_FEWEST_OUTSIDE_COMMONEST = 40
# The most columns that may be named for a sum, by whether the label is a number or has two values.
_MOST_FOR_NUMBER = 4
_MOST_FOR_TWO_VALUES = 3
_LEAST_COMPLETE_SHARE = 0.5
_LEAST_POSITIVE_SHARE = 0.9
_ROWS_PER_TERM = 4
# These bound the search to a fraction of a second, however large the table is.
_MOST_COLUMNS = 200
_MOST_PAIRED = 24
_MOST_IN_SUM = 8
_MOST_GROUPS = 30
_ROWS_SCREENED = 300
_ROWS_FITTED = 2000
_PAIRS_CHECKED = 5
_MINUTES_A_DAY = 1440


def find(columns: Mapping[str, pa.Array], association: Association) -> tuple[str, ...]:
    """The names of two to four columns that decide the label together, in the order given, or none."""
    label = association.label
    _, label_counts = np.unique(label, return_counts=True)
    outside_commonest = len(label) - label_counts.max(initial=0)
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
        screened = {name: self._values[name][rows] for name in names}
        grouping = {name for name in names if len(np.unique(self._values[name])) <= _MOST_GROUPS}
        label = self._association.compared[rows]

        # Every combination is screened on a few rows, and only the best are checked on all.
        candidates = []
        for pair in itertools.combinations(names, 2):
            for index, combined in enumerate(self._combinations(pair, screened, grouping)):
                candidates.append((self._roughness(label[np.argsort(combined)]), pair, index))
        for _, pair, index in sorted(candidates)[:_PAIRS_CHECKED]:
            combined = list(self._combinations(pair, self._values, grouping))[index]
            if self._decides(combined, is_text=self._text.issuperset(pair)):
                return pair
        return ()

    def weighted_sum(self) -> Sequence[str]:
        """Columns whose weighted sum, with their products or logarithms, decides a number or one of two values."""
        if self._association.classes and not self._two_values:
            return ()
        promising = self._numbers[:_MOST_IN_SUM]
        if len(promising) < 2:
            return ()
        most = _MOST_FOR_TWO_VALUES if self._two_values else _MOST_FOR_NUMBER
        for in_logarithms in (False, True):
            if self._sum_decides(promising, in_logarithms):
                needed = self._needed_in_sum(promising, in_logarithms)
                if len(needed) <= most:
                    return needed
        return ()

    def _roughness(self, labels: Array) -> float:
        """How much the label changes from row to row."""
        steps = np.abs(np.diff(labels))
        return float(np.count_nonzero(steps) if self._association.classes else steps.sum())

    def _combinations(self, pair: tuple[str, str], values: Mapping[str, Array], grouping: set[str]) -> Iterator[Array]:
        """The ways to make one number of two columns. Those in `grouping` have few values."""
        first_name, second_name = pair
        first = values[first_name]
        second = values[second_name]
        if self._text.isdisjoint(pair):
            yield from (first - second, np.abs(first - second), first + second, first * second, first / second)
        if self._clocks.issuperset(pair):
            yield (_minutes(first) - _minutes(second) + _MINUTES_A_DAY / 2) % _MINUTES_A_DAY
        for outer, inner in ((first_name, second_name), (second_name, first_name)):
            if outer in grouping and (inner in grouping or inner not in self._text):
                # In the order of the outer column, and within each of its values in that of the inner.
                yield _dense_ranks(values[outer]) * len(first) + _dense_ranks(values[inner])

    def _needed_in_sum(self, names: list[str], in_logarithms: bool) -> list[str]:
        """Without each column, the least promising first, that the sum decides the label without."""
        needed = names
        for name in reversed(names):
            fewer = [other for other in needed if other != name]
            if len(fewer) > 1 and self._sum_decides(fewer, in_logarithms):
                needed = fewer
        return needed

    def _sum_decides(self, names: Sequence[str], in_logarithms: bool) -> bool:
        terms, target = self._terms_and_target(names, in_logarithms)
        is_complete = ~np.isnan(terms).any(axis=1) & ~np.isnan(target)
        rows = self._first_rows[is_complete[self._first_rows]][:_ROWS_FITTED]
        if is_complete.mean() < _LEAST_COMPLETE_SHARE or len(np.unique(target[rows])) < 2:
            return False
        terms = standardised(terms, rows)
        fit = logistic_weights if self._two_values else least_squares_weights
        return self._decides(terms @ fit(terms[rows], target[rows]), rows=is_complete)

    def _terms_and_target(self, names: Sequence[str], in_logarithms: bool) -> tuple[Array, Array]:
        terms = np.stack([self._values[name] for name in names], axis=1)
        target = self._label
        if in_logarithms:
            # The columns stay beside their logarithms, since a factor such as 1 - discount is nearly linear.
            is_positive = (terms > 0).mean(axis=0) > _LEAST_POSITIVE_SHARE
            terms = np.concatenate([terms, _finite(np.log(terms[:, is_positive]))], axis=1)
            if not self._two_values:
                target = _finite(np.log(target))
        elif not self._two_values:
            products = [first * second for first, second in itertools.combinations(terms.T, 2)]
            terms = _finite(np.column_stack([terms, *products]))
        return terms, target

    def _decides(self, combined: Array, is_text: bool = False, rows: Array | None = None) -> bool:
        strength = self._association.of_ordinals(combined, is_text, rows)
        return strength is not None and strength >= _EXACT

    def _by_promise(self, names: list[str]) -> list[str]:
        """By falling weight in a linear model, which is large also for two that matter only by their difference."""
        rows = self._first_rows[:_ROWS_FITTED]
        if len(names) < 2:
            return names
        terms = np.stack([self._values[name][rows] for name in names], axis=1)
        terms = np.nan_to_num(standardised(terms, slice(None)))
        target = self._association.compared[rows]
        # The last term is the constant.
        correlations = np.abs(terms[:, :-1].T @ (target - target.mean()))
        kept = np.argsort(-correlations, kind="stable")[: min(_MOST_COLUMNS, len(rows) // _ROWS_PER_TERM)]
        weights = least_squares_weights(terms[:, [*kept, -1]], target)[:-1]
        return [names[kept[place]] for place in np.argsort(-np.abs(weights), kind="stable")]


def _finite(values: Array) -> Array:
    """With NaN in place of what is infinite or huge."""
    return np.where(np.abs(values) < inputs.LARGEST, values, np.nan)


def _is_clock(values: Array) -> bool:
    """Whether they are times of day as timetables write them, with 1745 for a quarter to six."""
    present = values[~np.isnan(values)]
    if not 100 <= present.max(initial=0) <= 2400:
        return False
    return bool(present.min() >= 0 and (present % 100 < 60).all())


def _minutes(clock: Array) -> Array:
    return clock // 100 * 60 + clock % 100


def _dense_ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1].astype(np.float64)


def _in_turn(classes: Array) -> Array:
    """An order of the rows: the first of each class, then the second of each, and so on."""
    by_class = np.argsort(classes, kind="stable")
    start_of_class = np.searchsorted(classes[by_class], classes[by_class])
    place_in_class = np.arange(len(classes)) - start_of_class
    return by_class[np.lexsort((by_class, place_in_class))]
