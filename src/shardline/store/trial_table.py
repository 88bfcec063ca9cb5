"""The trials of a search, as a train artifact lists them."""

from typing import Any

from pydantic import BaseModel


class TrialRow(BaseModel, frozen=True, defer_build=True):
    number: int
    settings: dict[str, Any]
    loss: float | None
    """None if it failed."""
    seconds: float
    ended: float
    """How many seconds the train step had spent by then, in all its attempts."""
    worker: int
    weight: float
    """Its share in the model that was kept: 1 for a winner, and its weight in a blend."""
    failure: str | None = None


class TrialTable(BaseModel, frozen=True, defer_build=True):
    format_version: int = 1
    trials: list[TrialRow]

    @property
    def kept(self) -> list[TrialRow]:
        return [trial for trial in self.trials if trial.weight]

    @property
    def failed(self) -> list[TrialRow]:
        return [trial for trial in self.trials if trial.failure is not None]
