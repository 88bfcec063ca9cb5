"""The training loop for Keras models, under any `tf.distribute` strategy.

It is our own because Keras 3's `fit` fails under MultiWorkerMirroredStrategy.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shardline import progress
from shardline.errors import SettingError
from shardline.features.inputs import tensor_names
from shardline.shards.loading import Shards
from shardline.shards.rows import Rows, count
from shardline.spec.train import TrainSettings
from shardline.training import mlp
from shardline.training.schedule import Schedule, batch_size

MODEL = "network/model.keras"

# Calling into TensorFlow costs about as much as a step, so each call takes several.
_CELLS_PER_CALL = 2_000_000
_MOST_STEPS_PER_CALL = 64


def train(shards: Shards, settings: TrainSettings, folder: Path) -> dict[str, Any]:
    """One worker's part of the training. The first saves the model in `folder`. Returns the history."""
    strategy = tf.distribute.MultiWorkerMirroredStrategy() if settings.workers > 1 else tf.distribute.get_strategy()
    worker = strategy.cluster_resolver.task_id if settings.workers > 1 else 0
    keras.utils.set_random_seed(settings.seed)
    tf.config.experimental.enable_op_determinism()
    with strategy.scope():
        model = mlp.build(shards.schema, shards.sample(), settings)
        optimizer = keras.optimizers.Adam(settings.learning_rate)
        optimizer.build(model.trainable_variables)
    passes = _Passes(shards, settings, strategy, worker, model, optimizer)

    schedule, best = Schedule(settings), model.get_weights()
    while not schedule.finished:
        optimizer.learning_rate.assign(schedule.learning_rate)
        loss = passes.run("train", schedule)
        validation = passes.run("validation", schedule) if shards.rows["validation"] else None
        if not math.isfinite(loss + (validation or 0)):
            raise SettingError(("train", "learning_rate"), f"the loss became {loss}; try a lower rate")
        if schedule.record(loss, validation):
            best = model.get_weights()
    model.set_weights(best)
    if worker == 0:
        (folder / MODEL).parent.mkdir(parents=True)
        model.save(folder / MODEL)
    return schedule.history() | {
        "batch_size": passes.batch_size,
        "parameters": model.count_params(),
        "weights_sum": float(sum(weights.sum(dtype=np.float64) for weights in best)),
    }


class _Passes:
    def __init__(
        self, shards: Shards, settings: TrainSettings, strategy: Any, worker: int, model: Any, optimizer: Any
    ) -> None:
        self.batch_size = batch_size(settings, shards.rows["train"])
        self._shards, self._settings, self._worker = shards, settings, worker
        self._strategy, self._model, self._optimizer = strategy, model, optimizer
        self._names = tensor_names(field.name for field in shards.schema.features)
        self._functions = {"train": self._compiled(self._learn), "validation": self._compiled(self._loss)}

    def run(self, split: str, schedule: Schedule) -> float:
        """Go through a split once, and return its mean loss over all workers."""
        shards, settings, total, done = self._shards, self._settings, 0.0, 0
        seed = (settings.seed, schedule.epoch) if split == "train" else None
        size = self.batch_size if split == "train" else max(self.batch_size, 1024)
        batches = shards.batches(split, size, seed=seed, worker=self._worker, workers=settings.workers)
        for group in self._grouped(batches, size):
            arrays = [np.concatenate([rows[field.name] for rows in group]) for field in shards.schema.fields]
            total += float(self._functions[split](arrays, np.cumsum([0, *map(count, group)])))
            done += len(group)
            if split == "train":
                progress.update(schedule.status, done, shards.steps(split, size))
        return total / shards.rows[split]

    def _grouped(self, batches: Iterator[Rows], size: int) -> Iterator[list[Rows]]:
        cells = size * sum(field.width for field in self._shards.schema.fields)
        steps = min(_MOST_STEPS_PER_CALL, max(1, _CELLS_PER_CALL // cells))
        while group := list(itertools.islice(batches, steps)):
            yield group

    def _compiled(self, step: Callable[[list[Any]], Any]) -> Any:
        strategy = self._strategy
        replicas = strategy.num_replicas_in_sync // self._settings.workers

        def on_replica(batch: list[Any]) -> Any:
            if replicas == 1:
                return step(batch)
            own = tf.distribute.get_replica_context().replica_id_in_sync_group % replicas
            return step([values[own::replicas] for values in batch])

        specs = [tf.TensorSpec((None, *field.shape), field.dtype) for field in self._shards.schema.fields]

        @tf.function(input_signature=[specs, tf.TensorSpec([None], tf.int64)], autograph=False)
        def steps(arrays: list[Any], bounds: Any) -> Any:
            def one(index: Any, total: Any) -> tuple[Any, Any]:
                batch = [values[bounds[index] : bounds[index + 1]] for values in arrays]
                return index + 1, total + strategy.reduce("SUM", strategy.run(on_replica, (batch,)), axis=None)

            last = tf.size(bounds) - 1
            return tf.while_loop(lambda index, _: index < last, one, (0, 0.0), parallel_iterations=1)[1]

        return steps

    def _loss(self, batch: list[Any], training: bool = False) -> Any:
        """Summed over the rows, of which there may be none."""
        schema, (*features, labels) = self._shards.schema, batch
        named = {self._names[field.name]: values for field, values in zip(schema.features, features, strict=True)}
        scores = self._model(named, training=training)
        if schema.label.task == "regression":
            return tf.reduce_sum(tf.square(scores[:, 0] - (labels - schema.label.mean) / schema.label.std))
        return -tf.reduce_sum(tf.nn.log_softmax(scores) * tf.one_hot(labels, len(schema.label.classes)))

    def _learn(self, batch: list[Any]) -> Any:
        variables = self._model.trainable_variables
        with tf.GradientTape() as tape:
            loss = self._loss(batch, training=True)
            # The optimizer sums the replicas' gradients, so each divides by the size of the global batch.
            share = loss / (self._shards.rows["train"] / self._shards.steps("train", self.batch_size))
        self._optimizer.apply([tf.convert_to_tensor(part) for part in tape.gradient(share, variables)], variables)
        return loss
