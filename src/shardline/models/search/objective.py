"""What a search optimises."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import optuna

    from shardline.models.search.trials import Trial
    from shardline.training.assignment import Assignment

Params = dict[str, Any]
"""The settings of one trial, as plain data."""


@dataclass(frozen=True)
class Allowance:
    """What one trial may use."""

    number: int
    """The trial's, from 0."""
    deadline: float | None
    """When it must have ended, in seconds since 1970. None without a budget."""
    threads: int
    first_gpu: int = 0
    """The first of the machine's GPUs that are its own."""
    finished: Sequence[Trial] = ()
    """The trials that have succeeded so far, whose `seconds` help to foresee this one's."""
    is_required: bool = False
    """Whether no trial gives a model yet and no other is under way. This one must then give a model, however late."""

    @property
    def seconds_left(self) -> float:
        """Infinite without a budget."""
        return math.inf if self.deadline is None else self.deadline - time.time()


@dataclass(frozen=True)
class Result:
    """What a trial gave."""

    loss: float
    """Lower is better. One that is not finite makes the trial a failure."""
    files: dict[str, bytes] = field(default_factory=dict)
    """They go to the store, and `Trial.read` reads them back."""
    details: dict[str, Any] = field(default_factory=dict)
    """A little plain data, which every worker reads."""
    abandoned: bool = False
    """Whether it was given up early. Its loss is then an estimate, and it gives no model."""


class Objective(ABC):
    """The settings to try, and how to try them.

    Each worker makes its own, by calling the class with the assignment. So the class must be at the top of a module,
    and should read its data on first use.
    """

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment

    def portfolio(self) -> Sequence[Params]:
        """The settings to try first, in order. Every call in every worker gives the same."""
        return ()

    @abstractmethod
    def suggest(self, trial: optuna.Trial, finished: Sequence[Trial]) -> Params:
        """Draw settings with `trial.suggest_*`. It is called often, so it is cheap and changes nothing.

        `finished` holds the trials that have succeeded. A name must offer the same choices in every call.
        """

    def as_suggested(self, params: Params) -> Params:
        """The values that `suggest` would have drawn to return these settings, by the names that it draws them under.

        It is how Optuna learns from a finished trial. A value that is absent or out of range teaches it nothing.
        """
        return params

    @abstractmethod
    def run(self, params: Params, allowance: Allowance) -> Result | None:
        """Try the settings, or return None if that cannot finish in time. An error fails this trial alone."""

    def gives_model(self, trial: Trial) -> bool:
        """Whether the caller can make its model from this trial. The search goes on, however late, until one does."""
        return trial.succeeded and not trial.abandoned

    def reserve(self, finished: Sequence[Trial]) -> float:
        """The seconds of the budget to keep for the caller's work after the search."""
        return 0
