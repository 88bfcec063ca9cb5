"""Small multilayer perceptrons. Their errors differ from those of trees, which is what a blend gains by."""

import math
import time
from collections.abc import Iterator, Sequence
from threading import Event
from typing import Any

import numpy as np

from shardline.models.ensemble.learners.base import Bag, Cost, FoldModel, Limits
from shardline.models.ensemble.learners.layers import Layer, Layers
from shardline.models.ensemble.learners.perceptron_inputs import Inputs
from shardline.models.ensemble.rows import Fold
from shardline.models.gbdt.links import Link
from shardline.models.gbdt.targets import targets_of
from shardline.models.matrix.table import Table
from shardline.models.search.objective import Params
from shardline.tasks.label import Label
from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array
from shardline.training.npz import from_arrays, pack, to_arrays, unpack

# For these objectives, the loss's gradient at the total is the scores less the exact scores.
_OBJECTIVES = ("binary", "multiclass", "regression")
_LARGEST_BATCH = 256
_LEAST_STEPS_PER_EPOCH = 16
# The setting `steps` is for this many rows, and grows with their square root.
_ROWS_OF_STEPS = 10_000
_WARM_UP = 0.1
_SHARE_AFTER_TRAINING = 0.1
_BYTES_PER_WEIGHT = 8
_SECONDS_PER_WEIGHT = 5e-10


class Perceptrons(Bag):
    name = "perceptrons"

    @staticmethod
    def suits(label: Label) -> bool:
        return _objective(label) in _OBJECTIVES

    @classmethod
    def fit_fold(cls, fold: Fold, params: Params, limits: Limits) -> FoldModel:
        stop_at = time.monotonic() + limits.seconds * (1 - _SHARE_AFTER_TRAINING)
        inputs, scales = Inputs.fit(fold.learnt.values, fold.categories, params["bins"], params["bin_scale"])
        learnt = _applied(inputs, fold.learnt.values)
        held_out = _applied(inputs, fold.held_out.values)
        means = learnt.mean(axis=0, dtype=float)
        for values in (learnt, held_out):
            values -= means
            values *= scales

        training = _Training(fold, learnt, held_out, params, np.random.default_rng(limits.seed))
        scores = training.run(stop_at, limits.cancelled)
        # The centring and scaling go into the first layer.
        (weights, bias), *later = training.network.layers
        scaled = weights * scales[:, None]
        layers = [(scaled, bias - means @ scaled), *later]
        count = training.network.weights.size
        cost = Cost(count, count * _BYTES_PER_WEIGHT, count * _SECONDS_PER_WEIGHT)
        return FoldModel([_to_bytes(inputs, layers)], scores, cost, len(fold.learnt))

    def __init__(self, parts: Sequence[bytes], label: Label) -> None:
        self.link = Link.of(_objective(label), label)
        self._models = [_from_bytes(part) for part in parts]

    def total(self, values: Array) -> Array:
        return arrow.run_in_slices(self._expression("matrix"), values)

    def total_in_onnx(self, builder: Any, values: str) -> str:
        (total,) = builder.build([expr.cast(self._expression(values), "float32")])
        return str(total)

    def total_in_tensorflow(self, values: Any) -> Any:
        from shardline.tensors.backends.tensorflow import Features

        (total,) = Features([self._expression("matrix")])({"matrix": values})
        return total

    def _expression(self, feed: str) -> expr.Expr:
        values = expr.cast(expr.feed(feed), "float64")
        total = expr.constant(0)
        for inputs, layers in self._models:
            hidden = inputs.expression(values)
            for weights, bias in layers[:-1]:
                hidden = expr.maximum(expr.affine(hidden, weights, bias), 0)
            total = expr.affine(hidden, *layers[-1]) + total
        return total / len(self._models)


class _Training:
    """The rate rises and then falls to 0, by the last epoch or by the time limit, whichever comes first."""

    def __init__(self, fold: Fold, learnt: Array, held_out: Array, params: Params, random: np.random.Generator) -> None:
        label = fold.learnt.label
        self._link = Link.of(_objective(label), label)
        self._fold = fold
        self._learnt = learnt
        self._held_out = held_out
        self._params = params
        self._random = random
        self._targets = _targets(fold.learnt, self._link)
        self._starts = fold.text_start.added_to(np.zeros(self._targets.shape), fold.learnt.values).astype(np.float32)
        self._batch_size = max(1, min(_LARGEST_BATCH, len(learnt) // _LEAST_STEPS_PER_EPOCH))
        sizes = [learnt.shape[1], *[params["width"]] * params["depth"], self._targets.shape[1]]
        self.network = Layers(sizes, params["dropout"], random)

    def run(self, stop_at: float, cancelled: Event) -> Array:
        """Leaves the network with the weights of its best epoch, and returns their held-out scores."""
        best_loss = math.inf
        best_weights = self.network.weights.copy()
        for _ in self._epochs(stop_at, cancelled):
            loss = self._fold.held_out.loss(self._held_out_scores())
            if loss < best_loss:
                best_loss = loss
                best_weights = self.network.weights.copy()
        self.network.weights[:] = best_weights
        return self._held_out_scores()

    def _epochs(self, stop_at: float, cancelled: Event) -> Iterator[None]:
        """Trains, and yields after each epoch and at the end."""
        started = time.monotonic()
        seconds = max(stop_at - started, 1e-3)
        steps_per_epoch = len(self._learnt) // self._batch_size
        steps = round(self._params["steps"] * math.sqrt(len(self._learnt) / _ROWS_OF_STEPS))
        step = 0
        while step < steps:
            order = self._random.permutation(len(self._learnt))[: steps_per_epoch * self._batch_size]
            for rows in order.reshape(steps_per_epoch, -1):
                step += 1
                share_of_time = (time.monotonic() - started) / seconds
                if share_of_time >= 1 or cancelled.is_set():
                    yield
                    return
                done = max(step / steps, share_of_time)
                self._step(rows, self._params["rate"] * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)))
                if step >= steps:
                    break
            yield

    def _step(self, rows: Array, rate: float) -> None:
        activations = self.network.forward(self._learnt[rows], training=True)
        total = activations[-1] + self._starts[rows]
        errors = self._link.scores(total)[:, -total.shape[1] :] - self._targets[rows]
        if self._fold.learnt.weights is not None:
            errors *= self._fold.learnt.weights[rows, None]
        gradient = self.network.backward(activations, errors / len(rows))
        self.network.update(gradient, rate, self._params["weight_decay"])

    def _held_out_scores(self) -> Array:
        total = self.network.forward(self._held_out)[-1].astype(float)
        return self._link.scores(self._fold.text_start.added_to(total, self._fold.held_out.values))


def _objective(label: Label) -> str:
    return str(targets_of(label)[0].parameters["objective"])


def _targets(table: Table, link: Link) -> Array:
    """The exact scores that the total has a column for. Of two classes, that is the positive one."""
    scores = table.targets().astype(np.float32)
    return scores[:, 1:] if link.kind == "logistic" else scores


def _applied(inputs: Inputs, values: Array) -> Array:
    return arrow.run_in_slices(inputs.expression(expr.cast(expr.feed("matrix"), "float64")), values, np.float32)


def _to_bytes(inputs: Inputs, layers: Sequence[Layer]) -> bytes:
    arrays = to_arrays(inputs, "inputs")
    for index, (weights, bias) in enumerate(layers):
        arrays[f"layer.{index}"] = np.vstack([weights, bias])
    return pack(arrays)


def _from_bytes(content: bytes) -> tuple[Inputs, list[Layer]]:
    arrays = unpack(content)
    blocks = [block for name, block in arrays.items() if name.startswith("layer.")]
    return from_arrays(Inputs, arrays, "inputs"), [(block[:-1], block[-1]) for block in blocks]
