"""Changes in how columns go with the label. They show swapped columns and misplaced labels, whose values look right."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from shardline.validation import drift
from shardline.validation.profile import Correlation, Profile, Sample

# A correlation below these is too weak to miss, or to be alarmed by.
_WEAKEST_LOST = 0.2
_WEAKEST_GAINED = 0.3
_LEAST_KEPT = 1 / 3
_LEAST_KEPT_BY_ALL = 0.65
# In standard errors. Every column has up to thirty correlations, and the most extreme is looked at.
_SURE = 4.5


@dataclass(frozen=True)
class _Pair:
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

    def change(self, label: str | None) -> str:
        column = _term(self.column, self.term.value)
        return (
            f"the correlation of {column} with {_term(label, self.term.label_value)} "
            f"went from {self.before:z.2f} to {self.now:z.2f}"
        )


def problems(old: Profile, new: Profile, columns: Iterable[str]) -> dict[str, str]:
    """By column, the rest of a sentence about it. If all these columns have changed alike, the label is blamed."""
    if new.label is None or old.label != new.label:
        return {}
    compared = [_pairs(name, old.columns[name].sample, new.columns[name].sample) for name in columns]
    strongest = [max(pairs, key=lambda pair: abs(pair.before)) for pairs in compared if pairs]
    related = [pair for pair in strongest if abs(pair.before) > 3 * pair.error]
    related.sort(key=lambda pair: -abs(pair.before))
    if len(related) > 1 and related[0].has_changed and max(_kept(related), _kept(related[1:])) < _LEAST_KEPT_BY_ALL:
        cause = "as if labels were in the wrong rows or meant something else"
        return {new.label: f"no longer goes with the other columns as it did, {cause}: {related[0].change(new.label)}"}

    texts = {}
    for pairs in filter(None, compared):
        was = max(pairs, key=lambda pair: abs(pair.before))
        now = max(pairs, key=lambda pair: abs(pair.now))
        if was.is_lost or now.is_gained:
            change = (was if was.is_lost else now).change(new.label)
            texts[was.column] = f"goes with the label in another way, as if it were swapped or recoded: {change}"
    return texts


def has_signal(profile: Profile, columns: Iterable[str]) -> bool:
    """Whether any of these columns surely goes with the label."""
    samples = filter(None, (profile.columns[name].sample for name in columns))
    return any(
        abs(correlation.coefficient) > _SURE / np.sqrt(sample.labelled)
        for sample in samples
        for correlation in sample.correlations
    )


def _pairs(column: str, old: Sample | None, new: Sample | None) -> list[_Pair]:
    if not (old and new and old.correlations and new.correlations):
        return []
    error = drift.spread(old.labelled, new.labelled)
    tonight = {(term.value, term.label_value): term.coefficient for term in new.correlations}
    return [
        _Pair(column, term, term.coefficient, tonight[term.value, term.label_value], error)
        for term in old.correlations
        if (term.value, term.label_value) in tonight
    ]


def _kept(pairs: list[_Pair]) -> float:
    """The share of these correlations that is left, by least squares."""
    return sum(pair.before * pair.now for pair in pairs) / sum(pair.before**2 for pair in pairs)


def _term(column: str | None, value: str | None) -> str:
    return repr(column) if value is None else f"{column!r} = {value!r}"
