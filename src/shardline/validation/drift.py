"""How far apart two distributions are, as a share of the values.

This only measures. `anomalies.Comparison` turns the distances into the gate's checks.

Where a summary leaves a doubt, the distance is the least that it allows, so summarising never raises an alarm.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardline.validation import sampling
from shardline.validation.profile import Column, Summary

BURSTINESS = 2
"""Values come in bursts, so harmless rows have up to this many times the new ones that independent draws would."""

# The Kolmogorov-Smirnov statistic, in standard errors, that chance exceeds once in a thousand times.
_KOLMOGOROV_CRITICAL = 1.95
# The same for a normal variable, to one side.
_NORMAL_CRITICAL = 3.1
# In a list that leaves texts out, one with fewer rows than this is there by luck.
_FEWEST_ROWS_OF_LISTED = 5
# By how many standard deviations a listed text's count may be too high, since it was listed for being high.
_LUCK_OF_LISTED = 2.5
# The share of known values is given a wide margin, since its rows are not independent.
_STANDARD_ERRORS_OF_KNOWN = 5
_LEAST_VARIANCE_OF_KNOWN = 0.01
# What the total variation may exceed its expected value by, in standard errors.
_MARGIN_OF_VARIATION = 1.5


@dataclass(frozen=True)
class Drift:
    distance: float
    noise: float
    """What two samples of one distribution, of these sizes, exceed about once in a thousand times or less."""

    def exceeds(self, limit: float) -> bool:
        """Whether it is above the limit, and more than chance explains."""
        return self.distance > max(limit, self.noise)


@dataclass(frozen=True)
class Known:
    """How many of a column's values were seen before."""

    share: float
    """Of tonight's values, those that the published model's profile holds too."""
    expected: float
    """What that share would be if nothing had changed."""
    noise: float
    measured: bool
    """False if the old profile has only its most frequent texts, which make `expected` a lower bound."""


def between(old: Summary, new: Summary) -> Drift | None:
    """Kolmogorov-Smirnov for numbers, and total variation for texts. None unless both hold the same kind."""
    if old.bins and new.bins:
        distance = max(_lead(old, new), _lead(new, old))
        return Drift(distance, _KOLMOGOROV_CRITICAL * standard_error(old.values, new.values))
    if old.top and new.top:
        return _largest([_excess(old, new), _excess(new, old)])
    return None


def of_column(old: Column, new: Column) -> Drift | None:
    """As `between`. Texts that are too many to list have also drifted by the share that is new."""
    listed = between(old.whole, new.whole)
    known = known_values(old, new)
    if listed is None or known is None or not known.measured or new.kind != "text":
        return listed
    excess = (1 - known.share) - BURSTINESS * (1 - known.expected)
    return _largest([listed, Drift(max(0, excess), known.noise)])


def _largest(drifts: list[Drift]) -> Drift:
    """The largest that chance does not explain, or else the largest."""
    return max(drifts, key=lambda drift: (drift.distance > drift.noise, drift.distance))


def known_values(old: Column, new: Column) -> Known | None:
    """How many of the new column's values the old one is known to have had. None if either keeps no values."""
    if new.sample is None or not new.sample.hashes:
        return None
    new_hashes = sampling.unpack(new.sample.hashes)
    known_hashes = sampling.hashes(pa.array([text for text, _ in old.whole.top], pa.string()))
    if old.sample and old.sample.hashes:
        measured = True
        known_hashes = np.append(known_hashes, sampling.unpack(old.sample.hashes))
        old_values = old.sample.repeats.values
        # Good and Turing: the next value is new about as often as a value was seen only once.
        expected = 1 - old.sample.repeats.once / old_values
    elif old.whole.top:
        measured = False
        old_values = old.whole.values
        sure_counts = [max(0, count - _LUCK_OF_LISTED * np.sqrt(count)) for _, count in old.whole.top]
        expected = sum(sure_counts) / old_values
    else:
        return None
    variance = max(expected * (1 - expected), _LEAST_VARIANCE_OF_KNOWN)
    noise = _STANDARD_ERRORS_OF_KNOWN * np.sqrt(variance) * standard_error(old_values, len(new_hashes))
    share = np.isin(new_hashes, known_hashes).mean()
    return Known(float(share), float(expected), float(noise), measured)


def in_missing(old: Summary, new: Summary) -> Drift:
    """The rise in the share of rows with no value."""
    return in_share(old.missing, old.rows, new.missing, new.rows)


def in_items_per_row(old: Summary, new: Summary) -> Drift:
    """The change in the mean length of the lists, as a share of the longer."""
    longer = max(old.items_per_row, new.items_per_row)
    if not longer:
        return Drift(0, 0)
    # The lengths are taken to vary as Poisson counts do.
    error = standard_error(old.rows - old.missing, new.rows - new.missing) / np.sqrt(longer)
    return Drift(abs(new.items_per_row - old.items_per_row) / longer, float(_NORMAL_CRITICAL * error))


def in_share(first_count: int, first_rows: int, second_count: int, second_rows: int) -> Drift:
    """By how much the second share of rows exceeds the first."""
    pooled = (first_count + second_count) / (first_rows + second_rows)
    noise = _NORMAL_CRITICAL * np.sqrt(pooled * (1 - pooled)) * standard_error(first_rows, second_rows)
    return Drift(second_count / second_rows - first_count / first_rows, float(noise))


def standard_error(first_size: int, second_size: int) -> float:
    """Of the difference between the means of two samples of these sizes, in standard deviations."""
    return float(np.sqrt(1 / first_size + 1 / second_size))


def _lead(summary: Summary, other: Summary) -> float:
    """The most by which the cumulative distribution of `summary` surely lies above that of `other`."""
    _, highs, counts = np.array(summary.bins).T
    other_lows, _, other_counts = np.array(other.bins).T
    share_up_to_high = np.cumsum(counts) / summary.values
    other_bins_begun = np.searchsorted(other_lows, highs, side="right")
    most_share_of_other = np.append(0, np.cumsum(other_counts))[other_bins_begun] / other.values
    return float(max(0, (share_up_to_high - most_share_of_other).max()))


def _excess(summary: Summary, other: Summary) -> Drift:
    """The share by which the texts that `summary` lists are surely more frequent than in `other`."""
    values = summary.values
    other_values = other.values
    other_counts = dict(other.top)
    most_if_unlisted = other.most_rows_of_unlisted

    listed = summary.top
    luck = 0.5
    if summary.others:  # A list that leaves texts out favours those that were lucky.
        listed = [(text, count) for text, count in listed if count >= _FEWEST_ROWS_OF_LISTED]
        luck = 1
    excess = sum(
        max(0, count / values - other_counts.get(text, most_if_unlisted) / other_values) for text, count in listed
    )
    sum_of_deviations = sum(np.sqrt(count / values) for _, count in listed)
    return Drift(excess, float(luck * sum_of_deviations + _MARGIN_OF_VARIATION) * standard_error(values, other_values))
