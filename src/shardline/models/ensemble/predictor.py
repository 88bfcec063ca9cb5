"""A trained ensemble, as the exports see it."""

from functools import cached_property, reduce
from typing import Any

import numpy as np

from shardline.models.ensemble.columns import DerivedColumns
from shardline.models.ensemble.composition import DERIVED_COLUMNS, VALIDATION_SCORES, Composition
from shardline.models.ensemble.learners import LEARNERS
from shardline.models.matrix.family import MatrixPredictor
from shardline.models.offers import Stored, TensorFlowFunction
from shardline.shards.loading import Shards
from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array
from shardline.training.checkpoint import unpack


class EnsemblePredictor(MatrixPredictor, TensorFlowFunction):
    """Its scores are the weighted mean of its members'. `model` is a function from the matrix to them."""

    def load(self, stored: Stored) -> None:
        self._stored = stored
        self._members = Composition.read(stored).members
        self.model = self.scores

    def validation_scores(self, shards: Shards) -> Array:
        """Out of fold, since the whole ensemble has learnt from those rows."""
        return unpack(self._stored.read(VALIDATION_SCORES))["scores"]

    def scores(self, values: Array) -> Array:
        inputs = arrow.run(self._inputs("matrix"), lambda _: values)
        scores = [bag.link.scores(bag.total(columns)) for bag, columns in zip(self._bags, inputs, strict=True)]
        return np.average(scores, axis=0, weights=[member.weight for member in self._members])

    def add_onnx_scores(self, builder: Any, values: str) -> str:
        shares = []
        for member, bag, columns in zip(self._members, self._bags, builder.build(self._inputs(values)), strict=True):
            scores = bag.link.in_onnx(builder, bag.total_in_onnx(builder, columns))
            shares.append(builder.multiply(builder.cast(scores, "float64"), builder.constant(member.weight)))
        return str(reduce(builder.add, shares))

    def in_tensorflow(self, *features: Any) -> Any:
        import tensorflow as tf

        from shardline.models.matrix import in_tensorflow

        inputs = self._inputs_in_tensorflow({"matrix": in_tensorflow.fill(self.matrix, features)})
        shares = []
        for member, bag, columns in zip(self._members, self._bags, inputs, strict=True):
            shares.append(member.weight * bag.link.in_tensorflow(bag.total_in_tensorflow(columns)))
        return tf.add_n(shares)

    def tensorflow_variables(self) -> list[Any]:
        """The lookup tables of the target statistics."""
        return list(self._inputs_in_tensorflow.tables)

    @cached_property
    def _bags(self) -> list[Any]:
        bags = []
        for member in self._members:
            parts = [self._stored.read(member.path(file)) for file in member.files]
            bags.append(LEARNERS[member.learner](parts, self.spec.label))
        return bags

    @cached_property
    def _derived(self) -> DerivedColumns:
        return DerivedColumns.from_bytes(self._stored.read(DERIVED_COLUMNS))

    @cached_property
    def _inputs_in_tensorflow(self) -> Any:
        from shardline.tensors.backends.tensorflow import Features

        return Features(self._inputs("matrix"))

    def _inputs(self, feed: str) -> list[expr.Expr]:
        """The columns of each member."""
        return self._derived.expressions(expr.feed(feed), [member.columns for member in self._members])
