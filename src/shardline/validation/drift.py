"""How far apart two distributions are, as a share of the values.

Where a summary leaves a doubt, the distance is the least that it allows, so summarising never raises an alarm.
"""

from dataclasses import dataclass

import numpy as np

from shardline.validation.profile import Summary


@dataclass(frozen=True)
class Drift:
    distance: float
    noise: float
    """What two samples of one distribution, of these sizes, exceed about once in a thousand times or less."""


def between(old: Summary, new: Summary) -> Drift | None:
    """Kolmogorov-Smirnov for numbers, and total variation for texts. None unless both hold the same kind."""
    if old.bins and new.bins:
        return Drift(max(_ahead(old, new), _ahead(new, old)), 1.95 * _spread(old.values, new.values))
    if old.top and new.top:
        roots = sum(np.sqrt(count / old.values) for _, count in old.top)
        return Drift(max(_excess(old, new), _excess(new, old)), (roots / 2 + 1.5) * _spread(old.values, new.values))
    return None


def in_missing(old: Summary, new: Summary) -> Drift:
    """The rise in the share of rows with no value."""
    pooled = (old.missing + new.missing) / (old.rows + new.rows)
    noise = 3.1 * np.sqrt(pooled * (1 - pooled)) * _spread(old.rows, new.rows)
    return Drift(new.missing_share - old.missing_share, float(noise))


def _spread(one: int, other: int) -> float:
    return float(np.sqrt(1 / one + 1 / other))


def _ahead(one: Summary, other: Summary) -> float:
    """The most by which one cumulative distribution surely lies above the other."""
    (_, high, counts), (low, _, other_counts) = np.array(one.bins).T, np.array(other.bins).T
    at_most = np.append(0, np.cumsum(other_counts))[np.searchsorted(low, high, side="right")]
    return float(max(0, (np.cumsum(counts) / one.values - at_most / other.values).max()))


def _excess(one: Summary, other: Summary) -> float:
    counts, unlisted = dict(other.top), min(other.top[-1][1], other.others)
    return sum(max(0, count / one.values - counts.get(text, unlisted) / other.values) for text, count in one.top)
