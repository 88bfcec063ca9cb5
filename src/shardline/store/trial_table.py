"""The trials of a search, as a train artifact lists them."""

import json
import math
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
    cut_short: bool
    """Whether it ran until the budget ended, and so may have stopped early."""
    abandoned: bool
    """Whether it was given up early, so that its loss is an estimate."""
    worker: int
    weight: float
    """Its share in the model that was kept: 1 for a winner, and its weight in a blend."""
    failure: str | None = None

    @property
    def settings_text(self) -> str:
        """Like `depth: 6, rate: 0.0312`."""
        return ", ".join(f"{key}: {_as_text(value)}" for key, value in self.settings.items())


class TrialTable(BaseModel, frozen=True, defer_build=True):
    format_version: int = 1
    trials: list[TrialRow]

    @property
    def kept(self) -> list[TrialRow]:
        return [trial for trial in self.trials if trial.weight]

    @property
    def failed(self) -> list[TrialRow]:
        return [trial for trial in self.trials if trial.failure is not None]

    def best_first(self, most: int) -> list[TrialRow]:
        """Those that were kept, then the others by loss, then the failures. The first trial is always among them."""
        ranked = sorted(self.trials, key=lambda trial: (-trial.weight, math.inf if trial.loss is None else trial.loss))
        return [trial for place, trial in enumerate(ranked) if place < most or trial.weight or trial.number == 0]

    @property
    def best_loss_over_time(self) -> list[tuple[float, float]]:
        """The corners of a line of steps: each new best loss when it was found, and when it was beaten."""
        records: list[tuple[float, float]] = []
        for trial in sorted(self.trials, key=lambda trial: trial.ended):
            if trial.loss is not None and (not records or trial.loss < records[-1][1]):
                records.append((trial.ended, trial.loss))
        ends = [found for found, _ in records[1:]] + [max(trial.ended for trial in self.trials)]
        corners = []
        for (found, loss), end in zip(records, ends, strict=True):
            corners += [(found, loss), (end, loss)]
        return corners


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
