"""The losses of each round of boosting."""

import math
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import lightgbm

from shardline import progress
from shardline.errors import SettingError
from shardline.models.gbdt.parameters import OPTIONS_KEY
from shardline.training.checkpoint import Position
from shardline.training.schedule import Epoch, Schedule


class History:
    """LightGBM calls it after each round. It notes the losses, and stops training when they level off or time is up."""

    def __init__(
        self, learning_rate: float, patience: int, loss_unit: float, title: str = "", seconds: float = math.inf
    ) -> None:
        self._position = Position(schedule=Schedule(learning_rate=learning_rate))
        self._patience = patience
        self._loss_unit = loss_unit
        self._title = title
        self._stop_at = time.monotonic() + seconds

    def __call__(self, state: Any) -> None:
        schedule = self._position.schedule
        losses = [self._as_loss(value, rises) for _, _, value, rises, *_ in state.evaluation_result_list]
        if not all(map(math.isfinite, losses)):
            raise SettingError(OPTIONS_KEY, f"the loss became {losses[0]} in round {schedule.epoch}; try a lower rate")
        schedule.note(losses[0], losses[1] if len(losses) > 1 else None)
        self._position.times.append(time.time())
        progress.update(f"{self._title}round {len(schedule.epochs)}, best loss {schedule.best_loss:.4f}")
        if 0 < self._patience <= schedule.epochs_without_gain or time.monotonic() >= self._stop_at:
            raise lightgbm.EarlyStopException(state.iteration, state.evaluation_result_list)

    def _as_loss(self, value: float, is_higher_better: bool) -> float:
        """The only metric of that kind is NDCG, which is 1 at best."""
        return 1 - value if is_higher_better else value / self._loss_unit

    def final_position(self) -> Position:
        """Without early stopping, the last round counts as the best."""
        if not self._patience:
            schedule = self._position.schedule
            last = schedule.epochs[-1]
            schedule.best_epoch = last.epoch
            schedule.best_loss = last.loss if last.validation_loss is None else last.validation_loss
        return self._position


def side_by_side(positions: Sequence[Position]) -> Position:
    """The history of a label's boosters as one, with their mean loss in each round.

    Each booster is cut at its own best round, and so counts with that round's loss from then on.
    """
    if len(positions) == 1:
        return positions[0]
    schedules = [position.schedule for position in positions]
    longest = max(positions, key=lambda position: len(position.schedule.epochs))
    epochs = []
    for epoch in longest.schedule.epochs:
        kept = [schedule.epochs[min(epoch.epoch, schedule.best_epoch) - 1] for schedule in schedules]
        epochs.append(_mean_epoch(epoch, kept))
    schedule = Schedule(
        learning_rate=longest.schedule.learning_rate,
        epochs=epochs,
        best_epoch=max(schedule.best_epoch for schedule in schedules),
        best_loss=fmean(schedule.best_loss or 0 for schedule in schedules),
    )
    leaves = sum(position.parameters for position in positions)
    return Position(schedule=schedule, times=longest.times, parameters=leaves)


def _mean_epoch(epoch: Epoch, of_boosters: Sequence[Epoch]) -> Epoch:
    means = {"loss": fmean(each.loss for each in of_boosters)}
    if epoch.validation_loss is not None:
        means["validation_loss"] = fmean(each.validation_loss or 0 for each in of_boosters)
    return epoch.model_copy(update=means)
