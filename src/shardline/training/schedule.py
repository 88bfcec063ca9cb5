"""How large a batch is, when to slow down and when to stop, whatever the framework."""

import math

import numpy as np
from pydantic import BaseModel

from shardline.errors import SettingError
from shardline.shards.order import batch_bounds
from shardline.spec.train import TrainSettings

# A loss must fall by this share to count as a gain, or a model that is already right would never stop.
_GAIN = 1e-4


def batch_size(settings: TrainSettings, rows: int) -> int:
    """Refuses one that would leave a device with no row in some step."""
    devices = settings.devices
    size = settings.batch_size or max(4 * devices, min(1024, max(32, 2 ** round(math.log2(rows / 128)))))
    if rows < devices:
        raise SettingError(("train", "workers"), f"the train split has {rows} rows, too few for {devices} devices")
    if (smallest := np.diff(batch_bounds(rows, size)).min()) < devices:
        problem = f"an epoch would end in a batch of {smallest}, too few for {devices} devices"
        raise SettingError(("train", "batch_size"), f"{problem}; use {2 * devices} or more")
    return size


class Epoch(BaseModel):
    epoch: int
    loss: float
    validation_loss: float | None
    learning_rate: float


class Schedule(BaseModel):
    learning_rate: float
    epochs: list[Epoch] = []
    best_epoch: int = 0
    best_loss: float | None = None

    @property
    def epoch(self) -> int:
        """The one that comes next, from 1."""
        return len(self.epochs) + 1

    @property
    def status(self) -> str:
        return f"epoch {self.epoch}" + (f", best loss {self.best_loss:.4f}" if self.epochs else "")

    def finished(self, settings: TrainSettings) -> bool:
        return len(self.epochs) >= settings.epochs or len(self.epochs) - self.best_epoch >= settings.patience

    def record(self, loss: float, validation_loss: float | None) -> bool:
        """`note`, and halve the rate after every second epoch in a row with no gain."""
        best = self.note(loss, validation_loss)
        if not best and (len(self.epochs) - self.best_epoch) % 2 == 0:
            self.learning_rate /= 2
        return best

    def note(self, loss: float, validation_loss: float | None) -> bool:
        """Note an epoch's losses, and say whether it is the best. With no validation split, train loss decides."""
        epoch, deciding = self.epoch, loss if validation_loss is None else validation_loss
        self.epochs.append(
            Epoch(epoch=epoch, loss=loss, validation_loss=validation_loss, learning_rate=self.learning_rate)
        )
        if self.best_loss is None or deciding < self.best_loss - abs(self.best_loss) * _GAIN:
            self.best_epoch, self.best_loss = epoch, deciding
        return self.best_epoch == epoch
