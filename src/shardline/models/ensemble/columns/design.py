"""Choosing the columns to derive, from a sample of the rows."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from shardline.models.ensemble.columns.codes import Codes
from shardline.models.ensemble.columns.combinations import Combinations
from shardline.models.ensemble.columns.screening import Residuals
from shardline.tensors.backends.arrow import Array

MANY_IDS = 32
"""Trees tell this many values apart by themselves. A category with more is read through its target statistics."""

_MOST_SAMPLED_ROWS = 20_000
_MOST_SAMPLED_CELLS = 4_000_000
# A number with no more values is not combined with others.
_FEW_VALUES = 8
# A number's values repeat if each has this many rows on average.
_LEAST_ROWS_PER_VALUE = 4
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


def combinations_of(sample: Sample) -> Combinations:
    return Combinations.fit(sample.values, sample.targets, sample.numbers())


def codes_of(sample: Sample, values: Array) -> Codes:
    """The categories and repeating numbers that tell most of the label, and the crosses of the best categories."""
    residuals = Residuals.of(sample.targets)
    most_values = len(sample.values) / _LEAST_ROWS_PER_VALUE
    categories = [place for place in sample.categorical if sample.distinct[place] > 1]
    repeating = [place for place in sample.numbers() if MANY_IDS < sample.distinct[place] <= most_values]

    def gain(place: int) -> float:
        _, cells = np.unique(sample.values[:, place], return_inverse=True)
        return residuals.gain(cells)

    categories.sort(key=gain, reverse=True)
    repeating.sort(key=gain, reverse=True)
    statistics_per_code = 1 + sample.targets.shape[1]
    places = [*categories, *repeating][: _MOST_SINGLE_STATISTICS // statistics_per_code]
    crossed = categories[: _most_crossed(_MOST_CROSS_STATISTICS // statistics_per_code)]
    return Codes.fit(values, places, crossed)


def _most_crossed(crosses: int) -> int:
    """The most columns whose pairs are no more than so many."""
    return int((1 + np.sqrt(1 + 8 * crosses)) / 2)
