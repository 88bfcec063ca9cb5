"""How far apart two distributions are, as a share of the values.

Where a summary leaves a doubt, the distance is the least that it allows, so summarising never raises an alarm.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardline.validation import sampling
from shardline.validation.profile import Column, Summary

_FEWEST_OF_MANY = 5


@dataclass(frozen=True)
class Drift:
    distance: float
    noise: float
    """What two samples of one distribution, of these sizes, exceed about once in a thousand times or less."""


@dataclass(frozen=True)
class Known:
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
        return Drift(max(_ahead(old, new), _ahead(new, old)), 1.95 * spread(old.values, new.values))
    if old.top and new.top:
        return largest([_excess(old, new), _excess(new, old)])
    return None


def of_column(old: Column, new: Column) -> Drift | None:
    """As `between`. Texts that are too many to list have also drifted by the share that is new."""
    listed = between(old.whole, new.whole)
    known = known_values(old, new)
    if listed is None or known is None or not known.measured or new.kind != "text":
        return listed
    # Values come in bursts, so a harmless night has more new ones than independent draws would.
    excess = (1 - known.share) - 2 * (1 - known.expected)
    return largest([listed, Drift(max(0, excess), known.noise)])


def largest(drifts: list[Drift]) -> Drift:
    """The largest that chance does not explain, or else the largest."""
    return max(drifts, key=lambda drift: (drift.distance > drift.noise, drift.distance))


def known_values(old: Column, new: Column) -> Known | None:
    """How many of the new column's values the old one is known to have had. None if either keeps no values."""
    if new.sample is None or not new.sample.hashes:
        return None
    tonight = sampling.unpack(new.sample.hashes)
    known = sampling.hashes(pa.array([text for text, _ in old.whole.top], pa.string()))
    measured = old.sample is not None and bool(old.sample.hashes)
    if old.sample and measured:
        known = np.append(known, sampling.unpack(old.sample.hashes))
        values = old.sample.repeats.values
        # Good and Turing: the next value is new about as often as a value was seen only once.
        expected = 1 - old.sample.repeats.once / values
    elif old.whole.top:
        values = old.whole.values
        # Texts are listed for being frequent, which is partly luck.
        expected = sum(max(0, count - 2.5 * np.sqrt(count)) for _, count in old.whole.top) / values
    else:
        return None
    noise = 5 * np.sqrt(max(expected * (1 - expected), 0.01)) * spread(values, len(tonight))
    return Known(float(np.isin(tonight, known).mean()), float(expected), float(noise), measured)


def in_missing(old: Summary, new: Summary) -> Drift:
    """The rise in the share of rows with no value."""
    pooled = (old.missing + new.missing) / (old.rows + new.rows)
    noise = 3.1 * np.sqrt(pooled * (1 - pooled)) * spread(old.rows, new.rows)
    return Drift(new.missing_share - old.missing_share, float(noise))


def spread(one: int, other: int) -> float:
    """The standard error of the difference between the means of two samples of these sizes, in deviations."""
    return float(np.sqrt(1 / one + 1 / other))


def _ahead(one: Summary, other: Summary) -> float:
    """The most by which one cumulative distribution surely lies above the other."""
    (_, high, counts), (low, _, other_counts) = np.array(one.bins).T, np.array(other.bins).T
    at_most = np.append(0, np.cumsum(other_counts))[np.searchsorted(low, high, side="right")]
    return float(max(0, (np.cumsum(counts) / one.values - at_most / other.values).max()))


def _excess(one: Summary, other: Summary) -> Drift:
    """The share by which the texts that `one` lists are surely more frequent than in `other`."""
    counts = dict(other.top)
    unlisted = min(other.top[-1][1], other.others)
    # A list that leaves texts out favours those that were lucky, and the rarest are in it by luck alone.
    listed = [(text, count) for text, count in one.top if count >= _FEWEST_OF_MANY or not one.others]
    luck = 1 if one.others else 0.5
    excess = sum(max(0, count / one.values - counts.get(text, unlisted) / other.values) for text, count in listed)
    roots = sum(np.sqrt(count / one.values) for _, count in listed)
    return Drift(excess, float(luck * roots + 1.5) * spread(one.values, other.values))
