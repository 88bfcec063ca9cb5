"""The training loop, which every process runs in step with the others. It knows no framework."""

import math
import time
from dataclasses import replace
from importlib import import_module
from typing import Protocol

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardline import progress
from shardline.errors import SettingError, ShardlineError, import_extra
from shardline.shards.loading import Block, Shards
from shardline.shards.order import Share
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.training import curves, trained
from shardline.training.assignment import Assignment, Seat
from shardline.training.checkpoint import Arrays, Checkpoint, Position
from shardline.training.schedule import Schedule

_TRAINERS = {"tensorflow": "shardline.training.keras_trainer", "torch": "shardline.training.torch_trainer"}


class Trainer(Protocol):
    """A framework's part: a model and its optimizer, joined to those of the other processes."""

    parameters: int

    def __init__(self, assignment: Assignment, seat: Seat, shards: Shards) -> None: ...

    def learn(self, block: Block, epoch: int, learning_rate: float) -> float:
        """Take the block's steps. Returns the weighted loss, summed over this process's rows."""

    def loss(self, block: Block) -> float:
        """The same sum, without learning. A batch may be empty."""

    def total(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """The sum over all processes, each of which must call this."""

    def weights(self) -> Arrays:
        """A copy. This and `optimizer_state` involve no other process."""

    def optimizer_state(self) -> Arrays: ...

    def restore(self, weights: Arrays, optimizer_state: Arrays) -> None: ...


def work(assignment: Assignment, seat: Seat) -> Checkpoint | None:
    """What each process is started with. The first returns the last checkpoint."""
    shards = Shards(assignment.shards)
    if assignment.settings.framework == "torch":
        import_extra("torch", "`train.framework: torch`", "torch")
    trainer = import_module(_TRAINERS[assignment.settings.framework]).Trainer(assignment, seat, shards)
    with assignment.recipe.blaming():
        checkpoint = Loop(assignment, seat, shards, trainer).run()
    return checkpoint if seat.rank == 0 else None


class Loop:
    def __init__(self, assignment: Assignment, seat: Seat, shards: Shards, trainer: Trainer) -> None:
        self._assignment, self._seat, self._shards, self._trainer = assignment, seat, shards, trainer
        self._position = Position(schedule=Schedule(learning_rate=assignment.settings.first_learning_rate))
        self._share = Share(worker=seat.rank, workers=seat.processes)
        self._best: Arrays = {}
        self._saved = time.monotonic()

    def run(self) -> Checkpoint:
        self._resume()
        position, schedule = self._position, self._position.schedule
        while not schedule.finished(self._assignment.settings):
            if schedule.record(self._learn(), self._validate()):
                self._best = self._trainer.weights()
            position.step, position.loss = 0, 0
            position.times.append(time.time())
            self._save()

        position.parameters = self._trainer.parameters
        position.fingerprints = [f"{value:012x}" for value in self._gathered(_fingerprint(self._trainer.weights()))]
        if len(set(position.fingerprints)) > 1:
            raise SettingError(("train", "model"), "the workers ended with different weights; all must build one model")
        self._save()
        self._gathered(0)  # A process that left before the first had saved might take it down too.
        return Checkpoint(position, best=self._best)

    def _resume(self) -> None:
        if checkpoint := Checkpoint.load(self._assignment.folder):
            self._trainer.restore(checkpoint.weights, checkpoint.optimizer)
            self._position, self._best = checkpoint.position, checkpoint.best
        elif start := self._assignment.start:
            self._trainer.restore(trained.weights(Artifact.open(start)), self._trainer.optimizer_state())
        epoch, step = self._position.schedule.epoch, self._position.step
        if len(set(self._gathered(epoch << 32 | step))) > 1:
            raise ShardlineError(f"the workers found different checkpoints in {self._assignment.folder}")
        if checkpoint:
            self._position.resumed.append({"epoch": epoch, "step": step})
            progress.watcher().notice(f"resuming from the checkpoint at epoch {epoch}, step {step}")
        progress.update(self._position.schedule.status)

    def _learn(self) -> float:
        settings, size, position = self._assignment.settings, self._assignment.batch_size, self._position
        schedule = position.schedule
        share = replace(self._share, seed=settings.seed, epoch=schedule.epoch)
        for block in self._shards.blocks("train", size, share, position.step):
            position.loss += self._summed(self._trainer.learn(block, schedule.epoch, schedule.learning_rate))
            position.step += block.steps
            progress.update(schedule.status, position.step, self._shards.steps("train", size))
            if time.monotonic() - self._saved > settings.checkpoint_every:
                self._save()
        return position.loss / self._shards.rows["train"]

    def _validate(self) -> float | None:
        if not (rows := self._shards.rows["validation"]):
            return None
        # Larger batches are quicker, but only the built-in models are known to have the memory for them.
        size = (
            self._assignment.batch_size if self._assignment.settings.module else max(self._assignment.batch_size, 1024)
        )
        activity, loss = f"validating epoch {self._position.schedule.epoch}", 0.0
        for block in self._shards.blocks("validation", size, self._share):
            loss += self._summed(self._trainer.loss(block))
            progress.update(activity, block.step + block.steps, self._shards.steps("validation", size))
        return loss / rows

    def _summed(self, loss: float) -> float:
        loss = float(self._trainer.total(np.array([loss]))[0])
        if not math.isfinite(loss):
            epoch = self._position.schedule.epoch
            raise SettingError(("train", "learning_rate"), f"the loss became {loss} in epoch {epoch}; try a lower rate")
        return loss

    def _gathered(self, value: int) -> list[int]:
        """Each process's value, which must fit in a float64."""
        own = np.where(np.arange(self._seat.processes) == self._seat.rank, float(value), 0)
        return [int(each) for each in self._trainer.total(own)]

    def _save(self) -> None:
        if self._seat.rank == 0:
            folder, trainer = self._assignment.folder, self._trainer
            Checkpoint(self._position, trainer.weights(), trainer.optimizer_state(), self._best).save(folder)
            for path, content in curves.logs(self._position).items() if self._position.times else ():
                files.write(files.join(folder, path), content)
        self._saved = time.monotonic()


def _fingerprint(weights: Arrays) -> int:
    digest = xxhash.xxh3_64()
    for values in weights.values():
        digest.update(values.tobytes())
    return digest.intdigest() >> 16
