"""The plainest sign of a column's drift, as a clause for the gate's message."""

from shardline.validation import drift, figures
from shardline.validation.profile import Column, Summary

# A centre that moved by less than this many standard deviations is not what changed.
_LEAST_MOVE = 0.2
# New values are named if together they are this many times the largest change in one value's share.
_NEW_VALUES_OUTWEIGH = 5
# A new value that has this much of the largest change in a share is probably a new name.
_LEAST_TAKEN_OVER = 0.5
_SPREAD = "standard deviation"


def of_drift(old: Column, new: Column) -> str:
    if old.whole.top:
        return _of_texts(old, new)
    return _of_numbers(old, new)


def _of_numbers(old: Column, new: Column) -> str:
    before = _measures(old.whole)
    now = _measures(new.whole)
    least_change = _LEAST_MOVE * max(before[_SPREAD], now[_SPREAD])
    for name in before:
        if abs(now[name] - before[name]) > least_change:
            is_time = new.kind == "time" and name != _SPREAD
            written = figures.times_apart if is_time else figures.apart
            old_text, new_text = written(before[name], now[name])
            return f"its {name} went from {old_text} to {new_text}"
    return "its centre and spread are as they were, but its values lie elsewhere between them"


def _measures(summary: Summary) -> dict[str, float]:
    """By their names in a message, the most telling first."""
    measures = {"median": summary.median, "mean": summary.mean, _SPREAD: summary.std, "largest value": summary.max}
    return {name: value for name, value in measures.items() if value is not None}


def _of_texts(old: Column, new: Column) -> str:
    before = _shares(old.whole)
    now = _shares(new.whole)
    changes = {text: abs(now.get(text, 0) - before.get(text, 0)) for text in before | now}
    most_changed = max(changes, key=lambda text: changes[text])

    known = drift.known_values(old, new)
    new_texts = [text for text in now if text not in before]
    if known and known.measured and new_texts:
        unexpectedly_new = known.expected - known.share
        if unexpectedly_new > _NEW_VALUES_OUTWEIGH * changes[most_changed]:
            example = f"{1 - known.share:.0%} of its values are new, such as {new_texts[0]!r}"
            return f"{example}, where {1 - known.expected:.0%} is usual"
    old_share, new_share = figures.shares_apart(before.get(most_changed, 0), now.get(most_changed, 0))
    change = f"{most_changed!r} went from {old_share} to {new_share} of its values"
    for text in new_texts:
        if text != most_changed and now[text] > _LEAST_TAKEN_OVER * changes[most_changed]:
            return f"{change}; {text!r} is new"
    return change


def _shares(summary: Summary) -> dict[str, float]:
    values = summary.values
    return {text: count / values for text, count in summary.top}
