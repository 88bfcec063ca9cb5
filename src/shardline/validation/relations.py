"""Changes in how columns go with the label. They show swapped columns and misplaced labels, whose values look right."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from shardline.validation import drift
from shardline.validation.profile import Correlation, Profile, Sample

# A correlation below these is too weak to miss, or to be alarmed by.
_WEAKEST_LOST = 0.2
_WEAKEST_GAINED = 0.3
# The share of a correlation that must be left: of one, and of those of all columns together.
_LEAST_KEPT = 1 / 3
_LEAST_KEPT_BY_ALL = 0.65
# In standard errors. Every column has up to thirty correlations, and the most extreme is looked at.
_SURE = 4.5
_LIKELY = 3


@dataclass(frozen=True)
class _Change:
    """One of a column's correlations with the label, in the published model's data and tonight."""

    column: str
    term: Correlation
    before: float
    now: float
    error: float
    """The standard error of the difference."""

    @property
    def is_lost(self) -> bool:
        return abs(self.before) >= _WEAKEST_LOST and self.now / self.before < _LEAST_KEPT and self.has_changed

    @property
    def is_gained(self) -> bool:
        return abs(self.now) >= _WEAKEST_GAINED and self.before / self.now < _LEAST_KEPT and self.has_changed

    @property
    def has_changed(self) -> bool:
        return abs(self.before - self.now) > _SURE * self.error

    def describe(self, label: str | None) -> str:
        column = _term(self.column, self.term.value)
        return (
            f"the correlation of {column} with {_term(label, self.term.label_value)} "
            f"went from {self.before:z.2f} to {self.now:z.2f}"
        )


def problems(old: Profile, new: Profile, columns: Iterable[str]) -> dict[str, str]:
    """By column, the rest of a sentence about it. If all these columns have changed alike, the label is blamed."""
    if new.label is None or old.label != new.label:
        return {}
    by_column = [_changes(name, old.columns[name].sample, new.columns[name].sample) for name in columns]
    by_column = [changes for changes in by_column if changes]

    example = _change_of_all([_strongest_before(changes) for changes in by_column])
    if example:
        cause = "as if labels were in the wrong rows or meant something else"
        return {new.label: f"no longer goes with the other columns as it did, {cause}: {example.describe(new.label)}"}

    if new.columns[new.label].is_set:
        by_column = [of_class for changes in by_column for of_class in _by_class(changes)]
    texts = {}
    for changes in by_column:
        change = _lost_or_gained(changes)
        if change:
            problem = "goes with the label in another way, as if it were swapped or recoded"
            texts[change.column] = f"{problem}: {change.describe(new.label)}"
    return texts


def has_signal(profile: Profile, columns: Iterable[str]) -> bool:
    """Whether any of these columns surely goes with the label."""
    for name in columns:
        sample = profile.columns[name].sample
        if sample is None or not sample.correlations:
            continue
        strongest = max(abs(correlation.coefficient) for correlation in sample.correlations)
        if strongest > _SURE / np.sqrt(sample.labelled):
            return True
    return False


def _by_class(changes: list[_Change]) -> list[list[_Change]]:
    """The classes of a set are labels of their own, so one may change while a stronger one stays as it was."""
    by_class: dict[str | None, list[_Change]] = {}
    for change in changes:
        by_class.setdefault(change.term.label_value, []).append(change)
    return list(by_class.values())


def _strongest_before(changes: list[_Change]) -> _Change:
    return max(changes, key=lambda change: abs(change.before))


def _change_of_all(strongest_by_column: list[_Change]) -> _Change | None:
    """If the columns that went with the label have all lost much of that, the change in the strongest."""
    related = [change for change in strongest_by_column if abs(change.before) > _LIKELY * change.error]
    if len(related) < 2:
        return None
    related.sort(key=lambda change: -abs(change.before))
    strongest, *others = related
    # The others must have lost it too, or the strongest column alone may have changed.
    if strongest.has_changed and max(_kept(related), _kept(others)) < _LEAST_KEPT_BY_ALL:
        return strongest
    return None


def _lost_or_gained(changes: list[_Change]) -> _Change | None:
    """Of one column: its strongest correlation before, if that is lost, or its strongest now, if that is new."""
    strongest_before = _strongest_before(changes)
    if strongest_before.is_lost:
        return strongest_before
    strongest_now = max(changes, key=lambda change: abs(change.now))
    return strongest_now if strongest_now.is_gained else None


def _changes(column: str, old: Sample | None, new: Sample | None) -> list[_Change]:
    """One for each correlation that both samples have."""
    if not (old and new and old.correlations and new.correlations):
        return []
    error = drift.standard_error(old.labelled, new.labelled)
    tonight = {(term.value, term.label_value): term.coefficient for term in new.correlations}
    return [
        _Change(column, term, term.coefficient, tonight[term.value, term.label_value], error)
        for term in old.correlations
        if (term.value, term.label_value) in tonight
    ]


def _kept(changes: list[_Change]) -> float:
    """The share of these correlations that is left, by least squares."""
    return sum(change.before * change.now for change in changes) / sum(change.before**2 for change in changes)


def _term(column: str | None, value: str | None) -> str:
    return repr(column) if value is None else f"{column!r} = {value!r}"
