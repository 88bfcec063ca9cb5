"""The training loop, which every process runs in step with the others. It knows no framework."""

import math
import time
from dataclasses import replace
from pkgutil import resolve_name
from typing import Protocol

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardline import progress
from shardline.errors import SettingError, ShardlineError
from shardline.shards.blocks import Block
from shardline.shards.loading import Shards, extent_of
from shardline.shards.order import Share
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.tasks.base import task_of
from shardline.training import curves
from shardline.training.assignment import Assignment, Worker
from shardline.training.checkpoint import Checkpoint, Position
from shardline.training.npz import WEIGHTS, Arrays, unpack
from shardline.training.recipe import MODEL_KEY
from shardline.training.schedule import Schedule
from shardline.training.settings import LoopSettings

# The processes exchange numbers as float64, which holds this many bits exactly.
_FINGERPRINT_BITS = 48


class Trainer(Protocol):
    """A framework's part: a model and its optimizer, joined to those of the other processes."""

    parameters: int

    def learn(self, block: Block, epoch: int, learning_rate: float) -> float:
        """Take the block's steps. Returns the weighted loss, summed over this process's rows."""

    def loss(self, block: Block) -> float:
        """The same sum, without learning. A batch may be empty."""

    def scores(self, block: Block) -> NDArray[np.float32]:
        """What the model, as it is now, predicts for the rows of a block that has some."""

    def total(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """The sum over all processes, each of which must call this."""

    def weights(self) -> Arrays:
        """A copy. This and `optimizer_state` involve no other process."""

    def optimizer_state(self) -> Arrays: ...

    def restore(self, weights: Arrays, optimizer_state: Arrays) -> None: ...


def work(assignment: Assignment, worker: Worker) -> Checkpoint | None:
    """What each process is started with. The first returns the last checkpoint."""
    shards = Shards(assignment.shards)
    trainer = resolve_name(assignment.trainer)(assignment, worker, shards)
    with assignment.recipe.blaming():
        checkpoint = Loop(assignment, worker, shards, trainer).run()
    return checkpoint if worker.rank == 0 else None


class Loop:
    def __init__(self, assignment: Assignment, worker: Worker, shards: Shards, trainer: Trainer) -> None:
        self._assignment = assignment
        self._worker = worker
        self._shards = shards
        self._trainer = trainer
        self._position = Position(schedule=Schedule(learning_rate=assignment.learning_rate))
        self._share = Share(worker=worker.rank, workers=worker.processes)
        self._best_weights: Arrays = {}
        self._saved_at = time.monotonic()

    def run(self) -> Checkpoint:
        self._resume()
        settings = self._assignment.settings.part(LoopSettings)
        while not self._position.schedule.finished(settings):
            self._run_epoch()
            if self._is_overdue():
                break

        self._position.parameters = self._trainer.parameters
        self._check_equal_weights()
        self._save()
        self._gather(0)  # A process that left before the first had saved might take it down too.
        return Checkpoint(self._position, best=self._best_weights)

    def _resume(self) -> None:
        """Go on from the checkpoint if there is one, or else from the weights of a warm start."""
        assignment = self._assignment
        checkpoint = Checkpoint.load(assignment.folder)
        if checkpoint:
            self._trainer.restore(checkpoint.weights, checkpoint.optimizer)
            self._position = checkpoint.position
            self._best_weights = checkpoint.best
        elif assignment.start:
            weights = unpack(Artifact.open(assignment.start).read(WEIGHTS))
            self._trainer.restore(weights, self._trainer.optimizer_state())

        epoch = self._position.schedule.epoch
        step = self._position.step
        if len(set(self._gather(epoch << 32 | step))) > 1:
            raise ShardlineError(f"the workers found different checkpoints in {assignment.folder}")
        if checkpoint:
            self._position.resumed.append({"epoch": epoch, "step": step})
            progress.watcher().notice(f"resuming from the checkpoint at epoch {epoch}, step {step}")
        progress.update(self._position.schedule.status)

    def _run_epoch(self) -> None:
        position = self._position
        is_best = position.schedule.record(self._learn(), self._validate())
        if is_best:
            self._best_weights = self._trainer.weights()
        position.step = 0
        position.loss = 0
        position.times.append(time.time())
        self._save()

    def _learn(self) -> float:
        """Take the steps that are left of the epoch, or those that there is time for. Returns their mean loss."""
        settings = self._assignment.settings
        batch_size = self._assignment.batch_size
        position = self._position
        schedule = position.schedule
        units = extent_of(self._shards, "train").units
        share = replace(self._share, seed=settings.seed, epoch=schedule.epoch)
        for block in self._shards.blocks("train", batch_size, share, position.step):
            position.loss += self._total_loss(self._trainer.learn(block, schedule.epoch, schedule.learning_rate))
            position.step += block.steps
            progress.update(schedule.status, position.step, self._shards.steps("train", batch_size))
            if time.monotonic() - self._saved_at > settings.checkpoint_every:
                self._save()
            if self._is_overdue():
                share_done = position.step / self._shards.steps("train", batch_size)
                return position.loss / (units * share_done)
        return position.loss / units

    def _is_overdue(self) -> bool:
        """By the clock of any process, so that all stop at the same step."""
        return self._assignment.deadline is not None and any(self._gather(self._assignment.seconds_left <= 0))

    def _validate(self) -> float | None:
        """The mean loss on the validation split, unless that is empty."""
        rows = self._shards.rows["validation"]
        if not rows:
            return None
        batch_size = self._assignment.validation_batch_size
        activity = f"validating epoch {self._position.schedule.epoch}"
        task = task_of(self._shards.schema.label)
        loss = 0.0
        weight = 0.0 if task.grouped_by else float(rows)
        for block in self._shards.blocks("validation", batch_size, self._share):
            if task.grouped_by:
                local_loss, local_weight = self._loss_of_groups(block)
                weight += float(self._trainer.total(np.array([local_weight]))[0])
            else:
                local_loss = self._trainer.loss(block)
            loss += self._total_loss(local_loss)
            progress.update(activity, block.step + block.steps, self._shards.steps("validation", batch_size))
        return loss / weight

    def _loss_of_groups(self, block: Block) -> tuple[float, float]:
        """The weighted sum of the losses of a block's groups, and the sum of their weights.

        It is the loss by which all families are compared. That follows from an order, so no framework computes it.
        """
        if not block.bounds[-1]:
            return 0, 0
        schema = self._shards.schema
        scores = self._trainer.scores(block)
        if not np.isfinite(scores).all():
            return math.nan, 0
        truth = self._assignment.weighting.truth_of(block.rows, schema, "validation")
        losses, weights = task_of(schema.label).weighted_losses(truth, scores)
        assert weights is not None
        return float(losses @ weights), float(weights.sum(dtype=float))

    def _total_loss(self, local_loss: float) -> float:
        loss = float(self._trainer.total(np.array([local_loss]))[0])
        if not math.isfinite(loss):
            epoch = self._position.schedule.epoch
            raise SettingError(("train", "learning_rate"), f"the loss became {loss} in epoch {epoch}; try a lower rate")
        return loss

    def _check_equal_weights(self) -> None:
        fingerprints = self._gather(_fingerprint(self._trainer.weights()))
        self._position.fingerprints = [f"{fingerprint:012x}" for fingerprint in fingerprints]
        if len(set(fingerprints)) > 1:
            raise SettingError(MODEL_KEY, "the workers ended with different weights; all must build one model")

    def _gather(self, value: int) -> list[int]:
        """Each process's value, which must fit in a float64."""
        by_rank = np.zeros(self._worker.processes)
        by_rank[self._worker.rank] = value
        return [int(gathered) for gathered in self._trainer.total(by_rank)]

    def _save(self) -> None:
        if self._worker.rank == 0:
            folder = self._assignment.folder
            trainer = self._trainer
            Checkpoint(self._position, trainer.weights(), trainer.optimizer_state(), self._best_weights).save(folder)
            for path, content in curves.logs(self._position).items():
                files.write(files.join(folder, path), content)
        self._saved_at = time.monotonic()


def _fingerprint(weights: Arrays) -> int:
    digest = xxhash.xxh3_64()
    for values in weights.values():
        digest.update(values.tobytes())
    return digest.intdigest() >> (64 - _FINGERPRINT_BITS)
