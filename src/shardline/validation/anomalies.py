"""What is wrong with tonight's data, beside the published model's."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime

from shardline.spec.gates import ROWS, ColumnLimits, GateSettings
from shardline.store.verdict import Check
from shardline.validation import drift
from shardline.validation.profile import Column, Profile, Summary

_LEAK = 0.95


def changes(old: Profile, new: Profile, gates: GateSettings, unused: Collection[str]) -> Iterator[Check]:
    """A change in an `unused` column cannot harm the model, so it is only a warning."""
    share = new.rows / old.rows
    text = f"there are {new.rows:,} rows, {share:.0%} of the published model's {old.rows:,}"
    enough = share >= gates.min_rows
    yield Check.of(enough, ROWS, text if enough else f"{text} (`gates.min_rows` is {gates.min_rows:g})")
    for name, before in old.columns.items():
        for problem in _problems(before, new.columns.get(name), gates, gates.columns.get(name, ColumnLimits())):
            yield Check(status="warning" if name in unused else "failed", subject=name, text=f"{name!r} {problem}")
    for name in new.columns:
        if name not in old.columns and name not in unused:
            yield Check(status="warning", subject=name, text=f"{name!r} is new, so clients may have to send it")


def suspects(profile: Profile, unused: Collection[str]) -> Iterator[Check]:
    for name, column in profile.columns.items():
        if name in unused:
            continue
        if (column.tells_label or 0) >= _LEAK:
            problem = "all but decides the label by itself, so it may not be known when predicting"
        elif column.identifier:
            problem = "looks like an identifier"
        else:
            continue
        yield Check(status="warning", subject=name, text=f"{name!r} {problem}; see `features.exclude`")


def distances(old: Profile, new: Profile) -> dict[str, float]:
    shared = [name for name in new.columns if name in old.columns]
    found = {name: drift.between(old.columns[name].whole, new.columns[name].whole) for name in shared}
    return {name: one.distance for name, one in found.items() if one}


def _problems(old: Column, new: Column | None, gates: GateSettings, own: ColumnLimits) -> Iterator[str]:
    if new is None:
        yield "is missing"
        return
    before, now = old.whole, new.whole
    # A column with no value has whatever type was guessed.
    if before.missing < before.rows and now.missing < now.rows and _family(old) != _family(new):
        yield f"was {old.type} and is now {new.type}"
        return
    limit = gates.max_missing_rise if own.max_missing_rise is None else own.max_missing_rise
    if (rise := drift.in_missing(before, now)).distance > max(limit, rise.noise):
        shares = f"{now.missing_share:.0%} of rows, up from {before.missing_share:.0%}"
        yield f"has no value in {shares} (`max_missing_rise` is {limit:g})"
    # Times and identifiers move on every night.
    if own.max_drift is None and (new.kind == "time" or old.identifier):
        return
    limit = gates.max_drift if own.max_drift is None else own.max_drift
    if (moved := drift.between(before, now)) and moved.distance > max(limit, moved.noise):
        yield f"has drifted by {moved.distance:.2f} (`max_drift` is {limit:g}): {_example(before, now, new)}"


def _family(column: Column) -> str:
    """Integers and floats are one family, since a single 1.5 turns one into the other."""
    return column.type if column.kind == "other" or "<" in column.type else column.kind


def _example(old: Summary, new: Summary, column: Column) -> str:
    if old.top:
        before, now = ({text: count / one.values for text, count in one.top} for one in (old, new))
        text = max(before | now, key=lambda text: abs(now.get(text, 0) - before.get(text, 0)))
        return f"{text!r} went from {before.get(text, 0):.0%} to {now.get(text, 0):.0%} of its values"
    measure = "mean" if old.median == new.median else "median"
    values = [getattr(one, measure) for one in (old, new)]
    shown = [datetime.fromtimestamp(one, UTC).date() if column.kind == "time" else f"{one:,.6g}" for one in values]
    return f"its {measure} went from {shown[0]} to {shown[1]}"
