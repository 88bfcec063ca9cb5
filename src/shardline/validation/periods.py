"""How far a column moves from one day, week or month to another within the same data.

The rows of one day share their weather, so they are no random sample of a year. This measures by how much, so that a
short batch is not taken to have drifted for being short.
"""

import numpy as np
import pyarrow as pa

from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array
from shardline.validation.profile import Swing
from shardline.validation.sampling import Ranked

_LENGTHS_IN_DAYS = (1, 7, 28)
_SECONDS_PER_DAY = 86_400
FEWEST_PERIODS = 3
_MOST_TEXTS = 20
# Periods must differ by this many standard errors more than random groups of rows do, so most columns get no swing.
_STANDARD_ERRORS = 3
_DECIMALS = 4


class Periods:
    """The periods in which some rows fall, counted from the earliest of their times."""

    def __init__(self, times: pa.Array | None) -> None:
        seconds = np.empty(0) if times is None else inputs.as_numbers(times)
        self._is_timed = np.isfinite(seconds)
        days = (seconds - seconds[self._is_timed].min(initial=np.inf)) // _SECONDS_PER_DAY
        self.of_rows = {length: days // length for length in _LENGTHS_IN_DAYS if self._is_timed.any()}
        """By length in days, the number of each row's period, or NaN. Empty if no row has a time."""

    def counts(self) -> dict[int, float]:
        """By length in days, how many periods the rows fill. One with few rows counts for little."""
        counts = {}
        for length, periods in self.of_rows.items():
            _, sizes = np.unique(periods[self._is_timed], return_counts=True)
            counts[length] = round(float(sizes.sum() ** 2 / (sizes**2).sum()), _DECIMALS)
        return counts

    def swings(self, values: pa.Array) -> dict[int, Swing]:
        """By length in days, for a column of these rows. A length at which it does not swing is left out."""
        if not self.of_rows:
            return {}
        column = Ranked(values)
        has_value = column.present & self._is_timed
        terms = column.terms(_MOST_TEXTS)
        swings = {}
        for length, periods in self.of_rows.items():
            of_values = 0.0
            if column.is_text:  # As total variation is half the sum of the changes in the shares.
                of_values = sum(_deviation(term[has_value], periods[has_value]) for term in terms.values()) / 2
            elif None in terms:  # Scaled to the share below the median, whose deviation among rows is a half.
                ranks = terms[None][has_value]
                deviation = _deviation(ranks, periods[has_value])
                of_values = deviation / ranks.std() / 2 if deviation else 0
            of_missing = _deviation(~column.present[self._is_timed], periods[self._is_timed])
            if of_values or of_missing:
                swings[length] = Swing(values=round(of_values, _DECIMALS), missing=round(of_missing, _DECIMALS))
        return swings


def _deviation(values: Array, periods: Array) -> float:
    """The standard deviation of the periods' true means, by a one-way analysis of variance."""
    _, period_of_row, sizes = np.unique(periods, return_inverse=True, return_counts=True)
    count = len(sizes)
    rows = len(values)
    if count < FEWEST_PERIODS or rows < 2 * count:
        return 0
    means = np.bincount(period_of_row, values) / sizes
    between = (sizes * (means - values.mean()) ** 2).sum() / (count - 1)
    within = ((values - means[period_of_row]) ** 2).sum() / (rows - count)
    if between <= within * (1 + _STANDARD_ERRORS * np.sqrt(2 / (count - 1))):
        return 0
    usual_size = (rows - (sizes**2).sum() / rows) / (count - 1)
    return float(np.sqrt((between - within) / usual_size))
