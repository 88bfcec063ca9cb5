"""How large a batch is, when to slow down and when to stop, whatever the framework."""

import math

import numpy as np
from pydantic import BaseModel

from shardline.errors import SettingError
from shardline.shards.order import Extent
from shardline.training.settings import LoopSettings
from shardline.wording import counted

# A loss must fall by this share to count as a gain, or a model that is already right would never stop.
_GAIN = 1e-4
_STEPS_PER_EPOCH = 128
_SMALLEST_BATCH = 32
_LARGEST_BATCH = 1024
_LEAST_UNITS_PER_DEVICE = 4


def batch_size(settings: LoopSettings, devices: int, train: Extent) -> int:
    """The rows of one step. A size that would leave a device with no row, or no group, in some step is refused."""
    size = settings.batch_size or _default_batch_size(devices, train)
    unit = "row" if train.groups is None else "group"
    if train.units < devices:
        problem = f"the train split has {counted(train.units, unit)}, too few for {devices} devices"
        raise SettingError(("train", "workers"), problem)
    smallest = int(np.diff(train.bounds(size)).min())
    if smallest < devices:
        held = smallest if train.groups is None else counted(smallest, unit)
        problem = f"an epoch would end in a batch of {held}, too few for {devices} devices"
        enough = math.ceil(2 * devices * train.rows_per_unit)
        raise SettingError(("train", "batch_size"), f"{problem}; use {enough} or more")
    return size


def _default_batch_size(devices: int, train: Extent) -> int:
    power_of_two = 2 ** round(math.log2(train.rows / _STEPS_PER_EPOCH))
    size = min(_LARGEST_BATCH, max(_SMALLEST_BATCH, power_of_two))
    return max(size, math.ceil(_LEAST_UNITS_PER_DEVICE * devices * train.rows_per_unit))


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
        if not self.epochs:
            return f"epoch {self.epoch}"
        return f"epoch {self.epoch}, best loss {self.best_loss:.4f}"

    @property
    def epochs_without_gain(self) -> int:
        return len(self.epochs) - self.best_epoch

    def finished(self, settings: LoopSettings) -> bool:
        return len(self.epochs) >= settings.epochs or self.epochs_without_gain >= settings.patience

    def record(self, loss: float, validation_loss: float | None) -> bool:
        """`note`, and halve the rate after every second epoch in a row with no gain."""
        best = self.note(loss, validation_loss)
        if not best and self.epochs_without_gain % 2 == 0:
            self.learning_rate /= 2
        return best

    def note(self, loss: float, validation_loss: float | None) -> bool:
        """Note an epoch's losses, and say whether it is the best. With no validation split, train loss decides."""
        epoch = self.epoch
        deciding = loss if validation_loss is None else validation_loss
        self.epochs.append(
            Epoch(epoch=epoch, loss=loss, validation_loss=validation_loss, learning_rate=self.learning_rate)
        )
        if self.best_loss is None or deciding < self.best_loss - abs(self.best_loss) * _GAIN:
            self.best_epoch = epoch
            self.best_loss = deciding
        return self.best_epoch == epoch
