"""When to slow down and when to stop, whatever the framework."""

import math
from dataclasses import dataclass, field
from typing import Any

from shardline.spec.train import TrainSettings

# A loss must fall by this share to count as a gain, or a model that is already right would never stop.
_GAIN = 1e-4


def batch_size(settings: TrainSettings, rows: int) -> int:
    return settings.batch_size or min(1024, max(32, 2 ** round(math.log2(rows / 128))))


@dataclass
class Schedule:
    settings: TrainSettings
    epochs: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    best_loss: float = math.inf
    halvings: int = 0

    @property
    def epoch(self) -> int:
        """The one that comes next, from 1."""
        return len(self.epochs) + 1

    @property
    def learning_rate(self) -> float:
        return self.settings.learning_rate * 0.5**self.halvings

    @property
    def finished(self) -> bool:
        stale = len(self.epochs) - self.best_epoch
        return len(self.epochs) >= self.settings.epochs or stale >= self.settings.patience

    @property
    def status(self) -> str:
        return f"epoch {self.epoch}" + (f", best loss {self.best_loss:.4f}" if self.epochs else "")

    def record(self, loss: float, validation_loss: float | None) -> bool:
        """Note an epoch's losses, and say whether it is the best. With no validation split, train loss decides."""
        epoch, deciding = self.epoch, loss if validation_loss is None else validation_loss
        self.epochs.append(
            {"epoch": epoch, "loss": loss, "validation_loss": validation_loss, "learning_rate": self.learning_rate}
        )
        if deciding < self.best_loss * (1 - _GAIN):
            self.best_epoch, self.best_loss = epoch, deciding
        elif (epoch - self.best_epoch) % 2 == 0:
            self.halvings += 1
        return self.best_epoch == epoch

    def history(self) -> dict[str, Any]:
        return {"format_version": 1, "epochs": self.epochs, "best_epoch": self.best_epoch, "best_loss": self.best_loss}
