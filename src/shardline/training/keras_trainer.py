"""Training steps for Keras models, on one device, on a machine's GPUs, or on several machines.

They are our own because Keras 3's `fit` fails under MultiWorkerMirroredStrategy.
"""

import json
import os
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardline.shards.loading import Block, Shards
from shardline.spec.train import TrainSettings
from shardline.training.assignment import Assignment, Seat
from shardline.training.checkpoint import Arrays
from shardline.training.keras_model import KerasModel, assign, values_of
from shardline.training.recipe import ModelSpec


class Trainer:
    def __init__(self, assignment: Assignment, seat: Seat, shards: Shards) -> None:
        settings = assignment.settings
        self._strategy = _strategy(settings, seat)
        self._schema, self._seat, self._replicas = shards.schema, seat, settings.devices_per_worker
        self._batch_size = min(assignment.batch_size, shards.rows["train"])
        self._weighting = assignment.weighting
        # Features of one kind enter the graph as one tensor. Slicing each by itself would take a wide table minutes.
        self._kinds: dict[tuple[str, tuple[int, ...]], list[str]] = {}
        for field in self._schema.inputs:
            self._kinds.setdefault((field.dtype, field.shape), []).append(field.name)
        keras.config.set_dtype_policy(settings.precision)
        with self._strategy.scope():
            self._network = KerasModel(assignment.recipe, ModelSpec.of(shards))
            self._model = self._network.model
            self._optimizer = self._adam = keras.optimizers.Adam(settings.first_learning_rate)
            if settings.precision == "mixed_float16":
                self._optimizer = keras.optimizers.LossScaleOptimizer(self._adam)
            self._optimizer.build(self._model.trainable_variables)
        self.parameters = self._model.count_params()
        self._learning, self._scoring = self._compiled(self._step), self._compiled(self._loss)
        self._adding = tf.function(self._add, input_signature=[tf.TensorSpec([None], tf.float64)], autograph=False)
        self._statistics = [each for each in self._model.non_trainable_weights if "float" in each.dtype]
        self._sharing = tf.function(lambda: self._strategy.run(self._share_statistics), autograph=False)

    def learn(self, block: Block, epoch: int, learning_rate: float) -> float:
        self._adam.learning_rate.assign(learning_rate)
        loss = float(self._learning(self._arrays(block, "train"), block.bounds))
        if self._statistics and self._strategy.num_replicas_in_sync > 1:
            self._sharing()
        return loss

    def loss(self, block: Block) -> float:
        return float(self._scoring(self._arrays(block, "validation"), block.bounds))

    def total(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return self._adding(values).numpy() if self._seat.processes > 1 else values

    def weights(self) -> Arrays:
        return values_of(self._model.weights)

    def optimizer_state(self) -> Arrays:
        return values_of(self._state())

    def restore(self, weights: Arrays, optimizer_state: Arrays) -> None:
        assign(self._model.weights, weights)
        assign(self._state(), optimizer_state)

    def _arrays(self, block: Block, split: str) -> list[Any]:
        labels, weights = block.rows[self._schema.label.column], self._weighting.of(block.rows, self._schema, split)
        stacked = (np.stack([block.rows[name] for name in names], axis=1) for names in self._kinds.values())
        return [*stacked, labels, weights]

    def _state(self) -> list[Any]:
        """The optimizer's variables, and those of the model that are not weights, such as dropout's seeds."""
        weights = {id(variable) for variable in self._model.weights}
        return [*self._optimizer.variables, *(each for each in self._model.variables if id(each) not in weights)]

    def _own_replica(self) -> Any:
        return tf.distribute.get_replica_context().replica_id_in_sync_group % self._replicas

    def _add(self, values: Any) -> Any:
        once = self._strategy.run(lambda: values * tf.cast(tf.equal(self._own_replica(), 0), tf.float64))
        return self._strategy.reduce("SUM", once, axis=None)

    def _share_statistics(self) -> None:
        """Keras lets each replica keep its own, as for batch norm. All take the first one's, as under PyTorch."""
        replica = tf.distribute.get_replica_context()
        first = tf.equal(replica.replica_id_in_sync_group, 0)
        own = [tf.convert_to_tensor(each.value) * tf.cast(first, each.dtype) for each in self._statistics]
        for variable, values in zip(self._statistics, replica.all_reduce("SUM", own), strict=True):
            variable.assign(values)

    def _compiled(self, step: Callable[[list[Any]], Any]) -> Any:
        """A function that takes a block's steps. Calling into TensorFlow costs about as much as a step."""
        strategy, replicas = self._strategy, self._replicas

        def on_replica(batch: list[Any]) -> Any:
            return step(batch if replicas == 1 else [values[self._own_replica() :: replicas] for values in batch])

        specs = [tf.TensorSpec((None, len(names), *shape), dtype) for (dtype, shape), names in self._kinds.items()]
        specs += [tf.TensorSpec([None], self._schema.label.field.dtype), tf.TensorSpec([None])]

        @tf.function(input_signature=[specs, tf.TensorSpec([None], tf.int64)], autograph=False)
        def steps(arrays: list[Any], bounds: Any) -> Any:
            def one(index: Any, total: Any) -> tuple[Any, Any]:
                batch = [values[bounds[index] : bounds[index + 1]] for values in arrays]
                losses = strategy.experimental_local_results(strategy.run(on_replica, (batch,)))
                return index + 1, total + tf.cast(tf.add_n(losses), tf.float64)

            last, start = tf.size(bounds) - 1, (0, tf.zeros((), tf.float64))
            return tf.while_loop(lambda index, _: index < last, one, start, parallel_iterations=1)[1]

        return steps

    def _loss(self, batch: list[Any], training: bool = False) -> Any:
        label, (*stacked, labels, weights) = self._schema.label, batch
        features: dict[str, Any] = {}
        for names, values in zip(self._kinds.values(), stacked, strict=True):
            features.update(zip(names, tf.unstack(values, axis=1), strict=True))
        scores = self._network.scores([features[field.name] for field in self._schema.inputs], training)
        scores = scores if training else self._network.pooled(scores)
        if scores.shape.rank == 3:
            labels, weights = labels[:, None], weights[:, None] / tf.cast(tf.shape(scores)[1], tf.float32)
        if label.task == "regression":
            standardised = tf.cast((labels - label.mean) / label.std, tf.float32)
            return tf.reduce_sum(weights * tf.square(scores[..., 0] - standardised))
        return -tf.reduce_sum(weights[..., None] * tf.nn.log_softmax(scores) * tf.one_hot(labels, len(label.classes)))

    def _step(self, batch: list[Any]) -> Any:
        variables = self._model.trainable_variables
        with tf.GradientTape() as tape:
            loss = self._loss(batch, training=True)
            # The optimizer sums the replicas' gradients, so each divides by the size of the global batch.
            share = loss / self._batch_size
            for penalty in self._model.losses:
                share += tf.cast(tf.reduce_sum(penalty), tf.float32) / self._strategy.num_replicas_in_sync
            share = self._optimizer.scale_loss(share)
        gradients = tape.gradient(share, variables, unconnected_gradients=tf.UnconnectedGradients.ZERO)
        self._optimizer.apply([tf.convert_to_tensor(gradient) for gradient in gradients], variables)
        return loss


def _strategy(settings: TrainSettings, seat: Seat) -> Any:
    gpus = tf.config.list_physical_devices("GPU")
    seat.check_gpus(len(gpus), "TensorFlow", "tensorflow[and-cuda]", driver=525)
    own = [gpus[index] for index in seat.gpus]
    tf.config.set_visible_devices(own, "GPU")
    for gpu in own:
        tf.config.experimental.set_memory_growth(gpu, True)
    if not own:
        tf.config.experimental.enable_op_determinism()
        devices = [tf.config.LogicalDeviceConfiguration()] * settings.logical_devices
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], devices)
    tf.config.threading.set_intra_op_parallelism_threads(seat.threads)

    names = [f"{'GPU' if own else 'CPU'}:{index}" for index in range(settings.devices_per_worker)]
    if seat.processes == 1:
        if len(names) == 1:
            return tf.distribute.get_strategy()
        return tf.distribute.MirroredStrategy(names, None if own else tf.distribute.ReductionToOneDevice())

    task = {"type": "worker", "index": seat.rank}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": seat.addresses}, "task": task})
    if settings.logical_devices > 1:
        _use_devices(names)
    kinds = tf.distribute.experimental.CommunicationImplementation
    options = tf.distribute.experimental.CommunicationOptions(implementation=kinds.NCCL if own else kinds.RING)
    return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)


def _use_devices(names: list[str]) -> None:
    """MultiWorkerMirroredStrategy has no public way to take several devices that are not GPUs."""
    from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended

    def local_devices(self: Any, resolver: Any, worker: str) -> tuple[tuple[str, ...], str]:
        return tuple(f"{worker}/device:{name}" for name in names), "CPU"

    CollectiveAllReduceExtended._initialize_local_devices = local_devices
