"""Gross changes to a column that move too few of its values to count as drift."""

import re

import numpy as np

from shardline.validation import drift
from shardline.validation.figures import apart, shown
from shardline.validation.profile import Column, Summary

Value = str | float

# A value is gone, or new, only if this many rows should have had it.
_FEWEST_ROWS = 20
# It counts as gone, or as new, if the other profile has it this many times less often.
_RARER = 20
# The least shares of a column's values that each change must touch.
_RENAMED_SHARE = 0.03
_GONE_SHARE = 0.08
_RESPELLED_SHARE = 0.05
_SPIKE_SHARE = 0.1
_FAR_SHARE = 0.03
_OUT_OF_SCALE_SHARE = 0.01
_OUTSIDE_SHARE = 0.5
_STANDARD_ERRORS = 4
_SPIKE_GROWTH = 4
# The usual range leaves out this share at each end. Far from it is this many of its widths away.
_TAIL_SHARE = 0.02
_FAR_WIDTHS = 2
_OUT_OF_SCALE_WIDTHS = 10
_FEWEST_OUT_OF_SCALE = 10
# A record is broken now and then, by a little: by this share of the whole range.
_MARGIN_OF_RANGE = 0.05
# A column is mostly one number if that has this share. The others may then drift by _DRIFT_OF_REST.
_DOMINANT_SHARE = 0.3
_DRIFT_OF_REST = 0.4
# A column has other values if it has this many times fewer known ones than usual.
_FEWER_KNOWN = 5
_MOST_CODES = 30
_NUMBER_FOR_MISSING = re.compile(r"0|-1|-?99+")
_WORDS_FOR_MISSING = {"", "na", "nan", "null", "none", "nil", "unknown", "undefined", "missing", "0"}


def problem(old: Column, new: Column) -> str | None:
    """The first such change, as the rest of a sentence about the column."""
    checks = {
        "text": (_value_gone, _respelled, _word_for_missing),
        "number": (_value_gone, _spike, _far_out, _out_of_scale, _rest_moved),
    }
    for check in checks.get(new.kind, ()):
        text = check(old.whole, new.whole)
        if text:
            return text
    return _other_values(old, new)


def left_its_range(old: Column, new: Column) -> str | None:
    """As `problem`, for rows that may be unlike the earlier ones in any way but this."""
    if not old.whole.bins or not new.whole.bins:
        return None
    low, high = old.whole.span
    margin = _MARGIN_OF_RANGE * (high - low)
    share = _rows_outside(new.whole, low - margin, high + margin) / new.whole.values
    if share <= _OUTSIDE_SHARE:
        return _out_of_scale(old.whole, new.whole)
    earlier = _range(low, high)
    return f"has {share:.0%} of its values outside the earlier {earlier}; they now run from {_range(*new.whole.span)}"


def _other_values(old: Column, new: Column) -> str | None:
    known = drift.known_values(old, new)
    if known and known.share < known.expected / _FEWER_KNOWN and known.expected - known.share > known.noise:
        return f"has other values than before: {known.share:.0%} are known ones, where {known.expected:.0%} is usual"
    return None


def _shares(summary: Summary) -> dict[Value, float]:
    """The share of each listed text, or of each number that fills a bin by itself."""
    counts: dict[Value, int] = dict(summary.top)
    counts |= {bin.low: bin.rows for bin in summary.bins if bin.low == bin.high}
    values = summary.values
    return {value: count / values for value, count in counts.items()}


def _most_share(summary: Summary, value: Value) -> float:
    """The largest share of the values that this one can have."""
    if isinstance(value, str):
        rows = dict(summary.top).get(value, summary.most_rows_of_unlisted)
    else:
        rows = sum(bin.rows for bin in summary.bins if bin.low <= value <= bin.high)
    return rows / summary.values


def _only_in(summary: Summary, other: Summary, least_share: float) -> dict[Value, float]:
    """The values that have at least this share in `summary` and that `other` all but lacks, with their shares."""
    least_share = max(least_share, _FEWEST_ROWS / min(summary.values, other.values))
    common = {value: share for value, share in _shares(summary).items() if share >= least_share}
    return {value: share for value, share in common.items() if _most_share(other, value) <= share / _RARER}


def _are_codes(summary: Summary) -> bool:
    """A few whole numbers close together. Other few numbers, such as each day's price, come and go."""
    low, high = summary.span
    count = len(summary.bins)
    return count <= _MOST_CODES and high - low <= 2 * count and summary.has_whole_bins


def _value_gone(old: Summary, new: Summary) -> str | None:
    """A category that was renamed, or whose rows are missing."""
    if old.bins and not _are_codes(old):
        return None
    gone = _only_in(old, new, _RENAMED_SHARE)
    if not gone:
        return None
    value, share = max(gone.items(), key=lambda item: item[1])
    text = f"has lost {shown(value)}, which was {share:.0%} of its values"
    arrived = _only_in(new, old, share / 2)
    if arrived:
        successor = min(arrived, key=lambda candidate: abs(arrived[candidate] - share))
        return f"{text}; {shown(successor)} is new, with {arrived[successor]:.0%}"
    return text if share >= _GONE_SHARE else None


def _plain(text: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", text.casefold())


def _respelled(old: Summary, new: Summary) -> str | None:
    """Known texts in another case, or with other spaces or punctuation, beside the old spelling."""
    known = {_plain(text): text for text, _ in reversed(old.top)}
    listed = dict(old.top)
    respelled = {text: count for text, count in new.top if text not in listed and _plain(text) in known}
    rows = sum(respelled.values())
    had_several_spellings = len(known) < len(listed)
    if had_several_spellings or rows < max(_FEWEST_ROWS, _RESPELLED_SHARE * new.values):
        return None
    text = next(iter(respelled))
    return f"spells {rows / new.values:.0%} of its values in a new way, such as {text!r} for {known[_plain(text)]!r}"


def _word_for_missing(old: Summary, new: Summary) -> str | None:
    """Missing values that are written as a word."""
    for text, count in new.top:
        share = count / new.values
        if share > _SPIKE_SHARE and _plain(text) in _WORDS_FOR_MISSING and _has_jumped(text, share, old, new):
            return f"is {text!r} in {share:.0%} of its values, up from {_most_share(old, text):.0%}"
    return None


def _spike(old: Summary, new: Summary) -> str | None:
    """One number that is suddenly common, as when it stands for a missing value or values are capped at it."""
    for value, share in _shares(new).items():
        # In a column of few values, any new one is common.
        is_telling = len(old.bins) > _MOST_CODES or _NUMBER_FOR_MISSING.fullmatch(shown(value))
        if is_telling and share > _SPIKE_SHARE and _has_jumped(value, share, old, new):
            return f"is {shown(value)} in {share:.0%} of its values, up from at most {_most_share(old, value):.0%}"
    return None


def _has_jumped(value: Value, share: float, old: Summary, new: Summary) -> bool:
    before = _most_share(old, value)
    noise = _STANDARD_ERRORS * np.sqrt(share * (1 - share)) * drift.standard_error(old.values, new.values)
    return share > _SPIKE_GROWTH * before and share - before > max(_SPIKE_SHARE, noise)


def _far_out(old: Summary, new: Summary) -> str | None:
    """Numbers far beyond the usual range, as when some rows are in another unit."""
    lows, highs, counts = np.array(old.bins).T
    cumulative_share = np.cumsum(counts) / old.values
    low = lows[np.searchsorted(cumulative_share, _TAIL_SHARE)]
    high = highs[np.searchsorted(cumulative_share, 1 - _TAIL_SHARE)]
    if high == low:
        return None
    reach = _FAR_WIDTHS * (high - low)
    most_share_before = counts[(lows < low - reach) | (highs > high + reach)].sum() / old.values
    share = _rows_outside(new, low - reach, high + reach) / new.values
    noise = _STANDARD_ERRORS * np.sqrt(share) * drift.standard_error(old.values, new.values)
    if share - most_share_before <= max(_FAR_SHARE, noise):
        return None
    usual = _range(low, high)
    return f"has {share:.0%} of its values far outside the usual {usual}; they now run from {_range(*new.span)}"


def _out_of_scale(old: Summary, new: Summary) -> str | None:
    """Numbers an order of magnitude beyond any before. This sees a few such even where the tails are long."""
    low, high = old.span
    reach = _OUT_OF_SCALE_WIDTHS * (high - low)
    rows = _rows_outside(new, low - reach, high + reach)
    share = rows / new.values
    least_share = max(_OUT_OF_SCALE_SHARE, _FEWEST_OUT_OF_SCALE / old.values)
    if high == low or rows < _FEWEST_OUT_OF_SCALE or share < least_share:
        return None
    earlier = _range(low, high)
    return f"has {share:.0%} of its values far beyond the earlier {earlier}; they now run from {_range(*new.span)}"


def _rows_outside(summary: Summary, low: float, high: float) -> int:
    """How many numbers surely lie outside a range."""
    return sum(bin.rows for bin in summary.bins if bin.high < low or bin.low > high)


def _range(low: float, high: float) -> str:
    return " to ".join(apart(low, high))


def _rest_moved(old: Summary, new: Summary) -> str | None:
    """Drift among the other numbers of a column that is mostly one, such as 0."""
    fullest = max(old.bins, key=lambda bin: bin.rows)
    if fullest.low != fullest.high or fullest.rows < _DOMINANT_SHARE * old.values:
        return None
    usual = fullest.low
    before = _without(old, usual)
    now = _without(new, usual)
    expected_others = before.values / old.values * min(old.values, new.values)
    if not now.bins and expected_others >= 2 * _FEWEST_ROWS:
        return f"is always {shown(usual)}, which {fullest.rows / old.values:.0%} of its values were"
    moved = drift.between(before, now)
    if moved is None or not moved.exceeds(_DRIFT_OF_REST):
        return None
    old_median, new_median = apart(_median(before), _median(now))
    return (
        f"has drifted by {moved.distance:.2f} where it is not {shown(usual)}: "
        f"the median of those values went from about {old_median} to {new_median}"
    )


def _without(summary: Summary, value: float) -> Summary:
    bins = [bin for bin in summary.bins if (bin.low, bin.high) != (value, value)]
    return Summary(rows=summary.rows, missing=summary.missing, bins=bins)


def _median(summary: Summary) -> float:
    """The middle of the bin that holds it."""
    cumulative_rows = np.cumsum([bin.rows for bin in summary.bins])
    middle = summary.bins[np.searchsorted(cumulative_rows, summary.values / 2)]
    return (middle.low + middle.high) / 2
