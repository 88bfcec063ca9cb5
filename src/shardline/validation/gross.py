"""Gross changes to a column that move too few of its values to count as drift."""

import re

import numpy as np

from shardline.validation import drift
from shardline.validation.figures import apart, shown
from shardline.validation.profile import Column, Summary

# A value is gone, or new, only if this many rows should have had it.
_FEWEST_ROWS = 20
_RENAMED_SHARE = 0.03
_GONE_SHARE = 0.08
_RESPELLED_SHARE = 0.05
_SPIKE_SHARE = 0.1
_FAR_SHARE = 0.03
_OUT_OF_SCALE_SHARE = 0.01
_DRIFT_OF_REST = 0.4
_MOST_CODES = 30
_NUMBER_FOR_MISSING = re.compile(r"0|-1|-?99+")
_STAND_INS = {"", "na", "nan", "null", "none", "nil", "unknown", "undefined", "missing", "0"}


def problem(old: Column, new: Column) -> str | None:
    """The first such change, as the rest of a sentence about the column."""
    checks = {
        "text": (_value_gone, _respelled, _stand_in),
        "number": (_value_gone, _spike, _far_out, _out_of_scale, _rest_moved),
    }
    for check in checks.get(new.kind, ()):
        text = check(old.whole, new.whole)
        if text:
            return text
    known = drift.known_values(old, new)
    if known and known.share < known.expected / 5 and known.expected - known.share > known.noise:
        return f"has other values than before: {known.share:.0%} are known ones, where {known.expected:.0%} is usual"
    return None


def _shares(summary: Summary) -> dict[str | float, float]:
    """The share of each listed text, or of each number that fills a bin by itself."""
    counts: dict[str | float, int] = dict(summary.top)
    counts |= {low: count for low, high, count in summary.bins if low == high}
    values = summary.values
    return {value: count / values for value, count in counts.items()}


def _most_share(summary: Summary, value: str | float) -> float:
    """The largest share of the values that this one can have."""
    if isinstance(value, str):
        return dict(summary.top).get(value, min(summary.top[-1][1], summary.others)) / summary.values
    return sum(count for low, high, count in summary.bins if low <= value <= high) / summary.values


def _lacking(one: Summary, other: Summary, least: float) -> dict[str | float, float]:
    """The values that have at least this share in `one`, and that `other` all but lacks."""
    least = max(least, _FEWEST_ROWS / min(one.values, other.values))
    common = {value: share for value, share in _shares(one).items() if share >= least}
    return {value: share for value, share in common.items() if _most_share(other, value) <= share / 20}


def _are_codes(summary: Summary) -> bool:
    """A few whole numbers close together. Other few numbers, such as each day's price, come and go."""
    numbers = np.array(summary.bins)[:, :2]
    whole = bool(np.all(numbers == np.floor(numbers)))
    return whole and len(numbers) <= _MOST_CODES and np.ptp(numbers) <= 2 * len(numbers)


def _value_gone(old: Summary, new: Summary) -> str | None:
    """A category that was renamed, or whose rows are missing."""
    if old.bins and not _are_codes(old):
        return None
    gone = _lacking(old, new, _RENAMED_SHARE)
    if not gone:
        return None
    value = max(gone, key=gone.__getitem__)
    text = f"has lost {shown(value)}, which was {gone[value]:.0%} of its values"
    arrived = _lacking(new, old, gone[value] / 2)
    if arrived:
        successor = min(arrived, key=lambda other: abs(arrived[other] - gone[value]))
        return f"{text}; {shown(successor)} is new, with {arrived[successor]:.0%}"
    return text if gone[value] >= _GONE_SHARE else None


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def _respelled(old: Summary, new: Summary) -> str | None:
    """Known texts in another case, or with other spaces or punctuation, beside the old spelling."""
    known = {_plain(text): text for text, _ in reversed(old.top)}
    listed = dict(old.top)
    respelled = {text: count for text, count in new.top if text not in listed and _plain(text) in known}
    rows = sum(respelled.values())
    if len(known) < len(listed) or rows < max(_FEWEST_ROWS, _RESPELLED_SHARE * new.values):
        return None
    text = next(iter(respelled))
    return f"spells {rows / new.values:.0%} of its values in a new way, such as {text!r} for {known[_plain(text)]!r}"


def _stand_in(old: Summary, new: Summary) -> str | None:
    """Missing values that are written as a word."""
    for text, count in new.top:
        share = count / new.values
        if share > _SPIKE_SHARE and _plain(text) in _STAND_INS and _has_jumped(text, share, old, new):
            return f"is {text!r} in {share:.0%} of its values, up from {_most_share(old, text):.0%}"
    return None


def _spike(old: Summary, new: Summary) -> str | None:
    """One number that is suddenly common, as when it stands for a missing value or values are capped at it."""
    for value, share in _shares(new).items():
        # In a column of few values, any new one is common.
        telling = len(old.bins) > _MOST_CODES or _NUMBER_FOR_MISSING.fullmatch(shown(value))
        if telling and share > _SPIKE_SHARE and _has_jumped(value, share, old, new):
            return f"is {shown(value)} in {share:.0%} of its values, up from at most {_most_share(old, value):.0%}"
    return None


def _has_jumped(value: str | float, share: float, old: Summary, new: Summary) -> bool:
    before = _most_share(old, value)
    noise = 4 * np.sqrt(share * (1 - share)) * drift.spread(old.values, new.values)
    return share > 4 * before and share - before > max(_SPIKE_SHARE, noise)


def _far_out(old: Summary, new: Summary) -> str | None:
    """Numbers far beyond the usual range, as when some rows are in another unit."""
    lows, highs, counts = np.array(old.bins).T
    below = np.cumsum(counts) / old.values
    low = lows[np.searchsorted(below, 0.02)]
    high = highs[np.searchsorted(below, 0.98)]
    start = low - 2 * (high - low)
    end = high + 2 * (high - low)
    before = counts[(lows < start) | (highs > end)].sum() / old.values
    share = sum(count for first, last, count in new.bins if last < start or first > end) / new.values
    noise = 4 * np.sqrt(share) * drift.spread(old.values, new.values)
    if high == low or share - before <= max(_FAR_SHARE, noise):
        return None
    usual = " to ".join(apart(low, high))
    now = " to ".join(apart(new.bins[0][0], new.bins[-1][1]))
    return f"has {share:.0%} of its values far outside the usual {usual}; they now run from {now}"


def _out_of_scale(old: Summary, new: Summary) -> str | None:
    """Numbers an order of magnitude beyond any before. This sees a few such even where the tails are long."""
    low = old.bins[0][0]
    high = old.bins[-1][1]
    reach = 10 * (high - low)
    rows = sum(count for first, last, count in new.bins if last < low - reach or first > high + reach)
    if high == low or rows < 10 or rows / new.values < max(_OUT_OF_SCALE_SHARE, 10 / old.values):
        return None
    before = " to ".join(apart(low, high))
    now = " to ".join(apart(new.bins[0][0], new.bins[-1][1]))
    return f"has {rows / new.values:.0%} of its values far beyond the earlier {before}; they now run from {now}"


def _rest_moved(old: Summary, new: Summary) -> str | None:
    """Drift among the other numbers of a column that is mostly one, such as 0."""
    usual, highest, count = max(old.bins, key=lambda bin: bin[2])
    if usual != highest or count < 0.3 * old.values:
        return None
    before = _without(old, usual)
    now = _without(new, usual)
    if not now.bins and before.values / old.values * min(old.values, new.values) >= 2 * _FEWEST_ROWS:
        return f"is always {shown(usual)}, which {count / old.values:.0%} of its values were"
    moved = drift.between(before, now)
    if moved is None or moved.distance <= max(_DRIFT_OF_REST, moved.noise):
        return None
    medians = apart(_median(before), _median(now))
    return (
        f"has drifted by {moved.distance:.2f} where it is not {shown(usual)}: "
        f"the median of those values went from about {medians[0]} to {medians[1]}"
    )


def _without(summary: Summary, value: float) -> Summary:
    bins = [(low, high, count) for low, high, count in summary.bins if not low == high == value]
    return Summary(rows=summary.rows, missing=summary.missing, bins=bins)


def _median(summary: Summary) -> float:
    lows, highs, counts = np.array(summary.bins).T
    middle = np.searchsorted(np.cumsum(counts), summary.values / 2)
    return float(lows[middle] + highs[middle]) / 2
