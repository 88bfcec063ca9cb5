"""Training steps for Keras models, on one device, on a machine's GPUs, or on several machines.

They are our own because Keras 3's `fit` fails under MultiWorkerMirroredStrategy.
"""

import itertools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardline.models.networks.keras_backend.network import KerasNetwork, assign, values_of
from shardline.models.networks.keras_backend.strategy import make_strategy
from shardline.shards.blocks import Block
from shardline.shards.loading import Shards, extent_of
from shardline.tasks.backends.tensorflow import TensorFlowOps
from shardline.tasks.base import task_of
from shardline.training.assignment import Assignment, Worker
from shardline.training.npz import Arrays
from shardline.training.settings import LoopSettings

Batch = list[Any]
"""A tensor for each stack of features, then the labels, the rows' weights, and their groups if the label has any."""


class KerasTrainer:
    """A `training.loop.Trainer`."""

    def __init__(
        self, assignment: Assignment, worker: Worker, shards: Shards, build: Callable[[], KerasNetwork]
    ) -> None:
        settings = assignment.settings
        self._strategy = make_strategy(settings, worker)
        self._worker = worker
        self._replicas = settings.devices_per_worker
        self._schema = shards.schema
        self._task = task_of(shards.schema.label)
        self._group = shards.schema.group if self._task.grouped_by else None
        train = extent_of(shards, "train")
        self._units_per_step = min(train.units_per_step(assignment.batch_size), train.units)
        self._weighting = assignment.weighting

        # Features of one type and shape enter the graph as one tensor. Slicing each would take a wide table minutes.
        self._stacks: dict[tuple[str, tuple[int, ...]], list[str]] = {}
        for field in self._schema.inputs:
            self._stacks.setdefault((field.dtype, field.shape), []).append(field.name)

        precision = settings.part(LoopSettings).precision
        keras.config.set_dtype_policy(precision)
        with self._strategy.scope():
            self._network = build()
            self._model = self._network.model
            self._adam = keras.optimizers.Adam(assignment.learning_rate)
            self._optimizer = self._adam
            if precision == "mixed_float16":
                self._optimizer = keras.optimizers.LossScaleOptimizer(self._adam)
            self._optimizer.build(self._model.trainable_variables)
        self.parameters = self._model.count_params()
        self._statistics = [variable for variable in self._model.non_trainable_weights if "float" in variable.dtype]

        self._learn_block = self._over_block(self._step)
        self._score_block = self._over_block(self._loss)
        self._predict_graph = tf.function(self._predict, input_signature=[self._stack_specs()], autograph=False)
        self._sum_graph = tf.function(self._sum, input_signature=[tf.TensorSpec([None], tf.float64)], autograph=False)
        self._share_graph = tf.function(lambda: self._strategy.run(self._share_statistics), autograph=False)

    def learn(self, block: Block, epoch: int, learning_rate: float) -> float:
        self._adam.learning_rate.assign(learning_rate)
        loss = float(self._learn_block(self._arrays(block, "train"), block.bounds))
        if self._statistics and self._strategy.num_replicas_in_sync > 1:
            self._share_graph()
        return loss

    def loss(self, block: Block) -> float:
        return float(self._score_block(self._arrays(block, "validation"), block.bounds))

    def scores(self, block: Block) -> NDArray[np.float32]:
        stacks = self._stacked(block)
        parts = []
        for start, stop in itertools.pairwise(block.bounds.tolist()):
            if stop > start:
                parts.append(self._predict_graph([values[start:stop] for values in stacks]).numpy())
        return np.concatenate(parts)

    def total(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return self._sum_graph(values).numpy() if self._worker.processes > 1 else values

    def weights(self) -> Arrays:
        return values_of(self._model.weights)

    def optimizer_state(self) -> Arrays:
        return values_of(self._state_variables())

    def restore(self, weights: Arrays, optimizer_state: Arrays) -> None:
        assign(self._model.weights, weights)
        assign(self._state_variables(), optimizer_state)

    def _arrays(self, block: Block, split: str) -> Batch:
        labels = block.rows[self._schema.label.column]
        arrays = [*self._stacked(block), labels, self._weighting.of(block.rows, self._schema, split)]
        return [*arrays, block.rows[self._group]] if self._group else arrays

    def _stacked(self, block: Block) -> list[Any]:
        return [np.stack([block.rows[name] for name in names], axis=1) for names in self._stacks.values()]

    def _stack_specs(self) -> list[Any]:
        return [tf.TensorSpec((None, len(names), *shape), dtype) for (dtype, shape), names in self._stacks.items()]

    def _unstacked(self, stacks: list[Any]) -> list[Any]:
        """The features in order."""
        features: dict[str, Any] = {}
        for names, values in zip(self._stacks.values(), stacks, strict=True):
            features.update(zip(names, tf.unstack(values, axis=1), strict=True))
        return [features[field.name] for field in self._schema.inputs]

    def _predict(self, stacks: list[Any]) -> Any:
        return self._network.in_tensorflow(*self._unstacked(stacks))

    def _of_local_replica(self, batch: Batch) -> Batch:
        """Its part of the process's batch. The replicas take the rows in turn, or else the groups."""
        if self._replicas == 1:
            return batch
        if not self._group:
            return [values[self._local_replica() :: self._replicas] for values in batch]
        _, turns = tf.unique(batch[-1])
        is_own = tf.equal(turns % self._replicas, self._local_replica())
        return [tf.boolean_mask(values, is_own) for values in batch]

    def _state_variables(self) -> list[Any]:
        """The optimizer's variables, and those of the model that are not weights, such as dropout's seeds."""
        weight_ids = {id(variable) for variable in self._model.weights}
        others = [variable for variable in self._model.variables if id(variable) not in weight_ids]
        return [*self._optimizer.variables, *others]

    def _local_replica(self) -> Any:
        """The number of the running replica among those of its process."""
        return tf.distribute.get_replica_context().replica_id_in_sync_group % self._replicas

    def _sum(self, values: Any) -> Any:
        """Over the processes, each of which counts once however many replicas it has."""
        on_first_replica = self._strategy.run(lambda: values * tf.cast(tf.equal(self._local_replica(), 0), tf.float64))
        return self._strategy.reduce("SUM", on_first_replica, axis=None)

    def _share_statistics(self) -> None:
        """Keras lets each replica keep its own, as for batch norm. All take the first one's, as under PyTorch."""
        replica = tf.distribute.get_replica_context()
        is_first = tf.equal(replica.replica_id_in_sync_group, 0)
        zero_unless_first = [
            tf.convert_to_tensor(variable.value) * tf.cast(is_first, variable.dtype) for variable in self._statistics
        ]
        for variable, values in zip(self._statistics, replica.all_reduce("SUM", zero_unless_first), strict=True):
            variable.assign(values)

    def _over_block(self, step: Callable[[Batch], Any]) -> Any:
        """A graph that sums `step` over a block's batches. Calling into TensorFlow costs about as much as a step."""
        strategy = self._strategy

        def on_replica(batch: Batch) -> Any:
            return step(self._of_local_replica(batch))

        label = self._schema.label.field
        specs = [*self._stack_specs(), tf.TensorSpec((None, *label.shape), label.dtype), tf.TensorSpec([None])]
        if self._group:
            specs.append(tf.TensorSpec([None], tf.int64))

        @tf.function(input_signature=[specs, tf.TensorSpec([None], tf.int64)], autograph=False)
        def run_block(arrays: Batch, bounds: Any) -> Any:
            def run_batch(index: Any, total: Any) -> tuple[Any, Any]:
                batch = [values[bounds[index] : bounds[index + 1]] for values in arrays]
                losses = strategy.experimental_local_results(strategy.run(on_replica, (batch,)))
                return index + 1, total + tf.cast(tf.add_n(losses), tf.float64)

            batches = tf.size(bounds) - 1
            start = (0, tf.zeros((), tf.float64))
            _, total = tf.while_loop(lambda index, _: index < batches, run_batch, start, parallel_iterations=1)
            return total

        return run_block

    def _loss(self, batch: Batch, training: bool = False) -> Any:
        """Weighted, and summed over the rows. An ensemble's members learn apart, and are validated together."""
        stack_count = len(self._stacks)
        labels, weights, *groups = batch[stack_count:]
        logits = self._network.logits(self._unstacked(batch[:stack_count]), training)

        ops = TensorFlowOps()
        is_ensemble = logits.shape.rank == 3
        if groups:
            of_members = logits if is_ensemble else logits[:, None]
            losses = self._task.group_loss(ops, of_members, labels, groups[0])
            return tf.reduce_sum(weights * tf.reduce_mean(losses, axis=1))
        if is_ensemble and training:
            members = tf.shape(logits)[1]
            logits = tf.reshape(logits, (-1, self._task.logit_count))
            labels = _repeated(labels, members)
            weights = _repeated(weights, members) / tf.cast(members, tf.float32)
        elif is_ensemble:
            logits = self._task.pool(ops, logits)
        return tf.reduce_sum(weights * self._task.loss(ops, logits, labels))

    def _step(self, batch: Batch) -> Any:
        variables = self._model.trainable_variables
        with tf.GradientTape() as tape:
            loss = self._loss(batch, training=True)
            # The optimizer sums the replicas' gradients, so each divides by the size of the global batch.
            share = loss / self._units_per_step
            for penalty in self._model.losses:
                share += tf.cast(tf.reduce_sum(penalty), tf.float32) / self._strategy.num_replicas_in_sync
            share = self._optimizer.scale_loss(share)
        gradients = tape.gradient(share, variables, unconnected_gradients=tf.UnconnectedGradients.ZERO)
        self._optimizer.apply([tf.convert_to_tensor(gradient) for gradient in gradients], variables)
        return loss


def _repeated(values: Any, times: Any) -> Any:
    """`tf.repeat` along the rows, in two nodes."""
    row_shape = values.shape[1:]
    return tf.reshape(tf.tile(values[:, None], (1, times, *[1] * len(row_shape))), [-1, *row_shape])
