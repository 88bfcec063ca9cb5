"""Choosing the columns to derive, from a sample of the rows."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from shardline.models.ensemble.columns.codes import Codes
from shardline.models.ensemble.columns.combinations import Combinations
from shardline.models.ensemble.columns.screening import Residuals, quantile_cells
from shardline.tensors.backends.arrow import Array

MANY_IDS = 32
"""Trees tell this many values apart by themselves. A category with more is read through its target statistics."""

_MOST_SAMPLED_ROWS = 20_000
_MOST_SAMPLED_CELLS = 4_000_000
# A number with no more values is not combined with others.
_FEW_VALUES = 8
# A number's values repeat if each has this many rows on average.
_LEAST_ROWS_PER_VALUE = 4
# A number acts as a category if its values tell this many times what its quantiles tell, and this share of the label.
_GAIN_OVER_QUANTILES = 2
_LEAST_SHARE_EXPLAINED = 0.005
_LEAST_ROWS_PER_CATEGORY = 3
# Two columns hold one code if their pairs have at most this many times the values of the one that has fewer.
_PAIRS_OF_ONE_CODE = 1.1
# These bound the columns of statistics, of which each code has one for each target and one more.
_MOST_SINGLE_STATISTICS = 96
_MOST_CROSS_STATISTICS = 96


@dataclass(frozen=True)
class Sample:
    """Evenly spaced rows."""

    values: Array
    targets: Array
    categorical: Collection[int]
    """The places of the columns that hold ids."""
    distinct: list[int]
    """How many values each column has."""

    @classmethod
    def of(cls, values: Array, targets: Array, categorical: Collection[int]) -> "Sample":
        size = min(len(values), _MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // values.shape[1])
        rows = np.linspace(0, len(values) - 1, size).astype(int)
        sampled = np.asfortranarray(values[rows])
        return cls(sampled, targets[rows], categorical, [len(np.unique(column)) for column in sampled.T])

    def numbers(self) -> list[int]:
        """The places of the numbers that have more than a few values."""
        places = range(len(self.distinct))
        return [place for place in places if place not in self.categorical and self.distinct[place] > _FEW_VALUES]

    def cells(self, place: int) -> Array:
        """A column with its values numbered from 0."""
        _, cells = np.unique(self.values[:, place], return_inverse=True)
        return cells


def combinations_of(sample: Sample) -> Combinations:
    return Combinations.fit(sample.values, sample.targets, sample.numbers())


def codes_of(sample: Sample, values: Array) -> Codes:
    """The categories and repeating numbers that tell most of the label, and the crosses of the best categories."""
    residuals = Residuals.of(sample.targets)
    most_values = len(sample.values) / _LEAST_ROWS_PER_VALUE
    categories = [place for place in sample.categorical if sample.distinct[place] > 1]
    categories += _numbered_categories(sample, residuals)
    numbers = [place for place in sample.numbers() if place not in categories]
    repeating = [place for place in numbers if MANY_IDS < sample.distinct[place] <= most_values]

    def gain(place: int) -> float:
        return residuals.gain(sample.cells(place))

    categories.sort(key=gain, reverse=True)
    repeating.sort(key=gain, reverse=True)
    statistics_per_code = 1 + sample.targets.shape[1]
    places = [*categories, *repeating][: _MOST_SINGLE_STATISTICS // statistics_per_code]
    crossed = categories[: _most_crossed(_MOST_CROSS_STATISTICS // statistics_per_code)]
    return Codes.fit(values, places, crossed)


def _numbered_categories(sample: Sample, residuals: Residuals) -> list[int]:
    """The numbers, such as a shop's, whose order tells little of the label although their values tell much."""
    most_values = len(sample.values) / _LEAST_ROWS_PER_CATEGORY
    least_gain = _LEAST_SHARE_EXPLAINED * residuals.squared_error
    chosen: list[int] = []
    for place in sample.numbers():
        if not MANY_IDS < sample.distinct[place] <= most_values:
            continue
        gain_of_quantiles = residuals.gain(quantile_cells(sample.values[:, place]))
        if residuals.gain(sample.cells(place)) <= max(least_gain, _GAIN_OVER_QUANTILES * gain_of_quantiles):
            continue
        if not any(_are_one_code(sample, place, other) for other in chosen):
            chosen.append(place)
    return chosen


def _are_one_code(sample: Sample, first: int, second: int) -> bool:
    """As a number and its `NAME_spread` are."""
    pairs = np.unique(sample.cells(first) * sample.distinct[second] + sample.cells(second))
    return len(pairs) <= _PAIRS_OF_ONE_CODE * min(sample.distinct[first], sample.distinct[second])


def _most_crossed(crosses: int) -> int:
    """The most columns whose pairs are no more than so many."""
    return int((1 + np.sqrt(1 + 8 * crosses)) / 2)
