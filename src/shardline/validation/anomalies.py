"""What is wrong with tonight's data, beside the published model's."""

from collections.abc import Collection, Iterator
from functools import cached_property

from shardline.spec.gates import ROWS, ColumnLimits, GateSettings
from shardline.store.verdict import Check
from shardline.validation import drift, duplicates, figures, gross, moving, relations
from shardline.validation.profile import Column, Profile
from shardline.validation.suspects import LEAK

_ALL_MOVED = 0.95
_DEFAULTS = GateSettings()
# A column is empty, rather than sparse, if this many rows should have had a value.
_FEWEST_VALUES = 30


class Comparison:
    """Tonight's profile beside the published model's. A change in an `unused` column is only a warning."""

    def __init__(self, old: Profile, new: Profile, gates: GateSettings, unused: Collection[str]) -> None:
        self._old = old
        self._new = new
        self._gates = gates
        self._unused = set(unused)
        self._shared = [name for name in old.columns if name in new.columns]

    @cached_property
    def drifts(self) -> dict[str, drift.Drift]:
        drifts = {name: drift.of_column(self._old.columns[name], self._new.columns[name]) for name in self._shared}
        return {name: moved for name, moved in drifts.items() if moved}

    @cached_property
    def moving(self) -> set[str]:
        """The columns that move on by their nature, and whose drift is not judged."""
        return {
            name
            for name in self.drifts
            if name != self._new.label
            and self._own_limits(name).max_drift is None
            and moving.moves_on(name, self._old.columns[name], self._new.columns[name])
        }

    def checks(self) -> list[Check]:
        of_columns = [check for name in self._old.columns for check in self._of_column(name)]
        changed = {check.subject for check in of_columns}
        added = [
            Check(status="warning", subject=name, text=f"{name!r} is new, so clients may have to send it")
            for name in self._new.columns
            if name not in self._old.columns and name not in self._unused
        ]
        # A column that was emptied or cut short makes rows alike, and is reported as that.
        of_rows = self._of_rows(look_for_copies=all(check.status != "failed" for check in of_columns))
        return [*of_rows, *of_columns, *self._of_relations(changed), *added]

    def _of_rows(self, look_for_copies: bool) -> Iterator[Check]:
        share = self._new.rows / self._old.rows
        enough = share >= self._gates.min_rows
        percent = f"{share:.0%}" if enough else figures.shares_apart(share, self._gates.min_rows)[0]
        text = f"there are {self._new.rows:,} rows, {percent} of the published model's {self._old.rows:,}"
        yield Check.of(enough, ROWS, text if enough else f"{text} (`gates.min_rows` is {self._gates.min_rows:g})")
        problem = duplicates.problem(self._old, self._new) if look_for_copies else None
        if problem:
            yield Check.of(False, ROWS, problem)

    def _of_column(self, name: str) -> Iterator[Check]:
        old = self._old.columns[name]
        new = self._new.columns.get(name)
        if new is None:
            yield self._failure(name, "is missing")
            return
        # A column with no value has whatever type was guessed.
        if old.whole.missing_share < 1 and new.whole.missing_share < 1 and _family(old) != _family(new):
            yield self._failure(name, f"was {old.type} and is now {new.type}")
            return
        yield from self._of_missing(name, old, new)
        if name not in self.drifts or name in self.moving:
            return
        limit = self._max_drift(name)
        moved = self.drifts[name]
        if moved.distance > max(limit, moved.noise):
            distance = f"{moved.distance:.2f}" if round(moved.distance, 2) > limit else f"{moved.distance:.4f}"
            problem = f"has drifted by {distance} (`max_drift` is {limit:g}): {_example(old, new)}"
            if moved.distance > _ALL_MOVED and name != self._new.label:
                problem += ". If it moves on every night, give it `max_drift: 1` in `gates.columns`"
            yield self._failure(name, problem)
        elif limit < 1:
            change = gross.problem(old, new)
            if change:
                yield self._failure(name, change, stops=not self._has_own_drift(name))

    def _of_missing(self, name: str, old: Column, new: Column) -> Iterator[Check]:
        own = self._own_limits(name).max_missing_rise
        limit = self._gates.max_missing_rise if own is None else own
        rise = drift.in_missing(old.whole, new.whole)
        now, before = figures.shares_apart(new.whole.missing_share, old.whole.missing_share)
        text = f"has no value in {now} of rows, up from {before}"
        expected = (1 - old.whole.missing_share) * min(old.whole.rows, new.whole.rows)
        if rise.distance > max(limit, rise.noise):
            yield self._failure(name, f"{text} (`max_missing_rise` is {limit:g})")
        elif new.whole.missing_share == 1 and expected >= _FEWEST_VALUES and limit < 1:
            yield self._failure(name, text, stops=own is None and limit <= _DEFAULTS.max_missing_rise)

    def _of_relations(self, changed: Collection[str | None]) -> Iterator[Check]:
        if self._new.label in changed:
            return
        used = [name for name in self._shared if name not in self._unused and name not in self.moving]
        unchanged = [name for name in used if name not in changed and self._max_drift(name) < 1]
        problems = relations.problems(self._old, self._new, unchanged)
        # Data with nothing to learn is left to evaluate, whose refusal no setting accepts.
        learnable = bool(problems) and relations.has_signal(self._new, used)
        for name, problem in problems.items():
            yield self._failure(name, problem, stops=learnable and not self._has_own_drift(name))

    def _own_limits(self, name: str) -> ColumnLimits:
        return self._gates.columns.get(name) or ColumnLimits()

    def _max_drift(self, name: str) -> float:
        own = self._own_limits(name).max_drift
        return self._gates.max_drift if own is None else own

    def _has_own_drift(self, name: str) -> bool:
        """Whether the user has said how far the column may move. Then no smaller change in it stops the run."""
        return self._max_drift(name) > _DEFAULTS.max_drift

    def _failure(self, name: str, problem: str, stops: bool = True) -> Check:
        stops = stops and name not in self._unused
        return Check(status="failed" if stops else "warning", subject=name, text=f"{name!r} {problem}")


def suspects(profile: Profile, unused: Collection[str]) -> Iterator[Check]:
    for name, column in profile.columns.items():
        if name in unused:
            continue
        if (column.tells_label or 0) >= LEAK:
            problem = "all but decides the label by itself, so it may not be known when predicting"
        elif column.identifier:
            problem = "looks like an identifier"
        else:
            continue
        yield Check(status="warning", subject=name, text=f"{name!r} {problem}; see `features.exclude`")


def _family(column: Column) -> str:
    """Integers and floats are one family, since a single 1.5 turns one into the other."""
    return column.type if column.kind == "other" or "<" in column.type else column.kind


def _example(old: Column, new: Column) -> str:
    """The plainest sign of a column's drift."""
    if old.whole.top:
        return _example_of_texts(old, new)
    names = {"median": "median", "mean": "mean", "std": "standard deviation", "max": "largest value"}
    measures = {name: (getattr(old.whole, key), getattr(new.whole, key)) for key, name in names.items()}
    # A centre that moved by little, beside the spread, is not what changed.
    least = 0.2 * max(measures["standard deviation"])
    name = next((name for name, (before, now) in measures.items() if abs(now - before) > least), None)
    if name is None:
        return "its centre and spread are as they were, but its values lie elsewhere between them"
    is_time = new.kind == "time" and name != "standard deviation"
    before, now = (figures.times_apart if is_time else figures.apart)(*measures[name])
    return f"its {name} went from {before} to {now}"


def _example_of_texts(old: Column, new: Column) -> str:
    before = {text: count / old.whole.values for text, count in old.whole.top}
    now = {text: count / new.whole.values for text, count in new.whole.top}
    changes = {text: abs(now.get(text, 0) - before.get(text, 0)) for text in before | now}
    text = max(changes, key=changes.__getitem__)
    known = drift.known_values(old, new)
    fresh = next((text for text in now if text not in before), None)
    if known and known.measured and known.expected - known.share > 5 * changes[text] and fresh is not None:
        return (
            f"{1 - known.share:.0%} of its values are new, such as {fresh!r}, where {1 - known.expected:.0%} is usual"
        )
    shares = figures.shares_apart(before.get(text, 0), now.get(text, 0))
    return f"{text!r} went from {shares[0]} to {shares[1]} of its values"
