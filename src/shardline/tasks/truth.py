"""What predictions are measured against: the rows' labels, with their weights and groups."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from shardline.lazy import np

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MARK = "takes_truth"


@dataclass(frozen=True)
class Truth:
    """Some labelled rows. Indexing it chooses rows, as it does in an array."""

    labels: Array
    """As the task encodes them: `[rows]`, or `[rows, n]`."""
    weights: Array | None = None
    """From `label.weight`, without any class weights. None if all rows count the same."""
    groups: Array | None = None
    """For a task that compares rows within groups: a number that the rows of each group share."""

    @classmethod
    def of(cls, truth: Truth | Array) -> Truth:
        """Bare labels are rows that all count the same."""
        return truth if isinstance(truth, Truth) else cls(truth)

    @classmethod
    def concatenate(cls, parts: Sequence[Truth]) -> Truth:
        labels = np.concatenate([part.labels for part in parts])
        weights = _joined([part.weights for part in parts])
        groups = _joined([part.groups for part in parts])
        return cls(labels, weights, groups)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Array | slice) -> Truth:
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Truth(self.labels[rows], weights, groups)

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def units(self) -> tuple[Array, int]:
        """What is drawn as one when rows are sampled: each row's group as a number from 0, or else the row's own place.

        Also how many there are.
        """
        if self.groups is None:
            return np.arange(len(self)), len(self)
        distinct, places = np.unique(self.groups, return_inverse=True)
        return places, len(distinct)

    def mean(self, values: Array) -> float:
        """The weighted mean of a number for each row."""
        return float(np.average(values, weights=self.weights))

    def as_taken_by(self, function: Callable[..., Any]) -> Any:
        """Itself for a function that `takes_truth`, and else its labels."""
        return self if is_given_truth(function) else self.labels


def takes_truth(function: _Function) -> _Function:
    """Mark a metric's function, or a task's `curves` or `ranks_above_chance`, to be given a `Truth`.

    Without the mark it is given the labels alone, as an array, and so cannot weigh the rows.
    """
    setattr(function, _MARK, True)
    return function


def is_given_truth(function: Callable[..., Any]) -> bool:
    if isinstance(function, partial):
        return is_given_truth(function.func)
    return hasattr(function, _MARK)


def _joined(parts: Sequence[Array | None]) -> Array | None:
    present = [part for part in parts if part is not None]
    return np.concatenate(present) if present else None
