"""A trained ensemble, as the exports see it."""

from functools import cached_property, reduce
from typing import Any

import numpy as np

from shardline.models.ensemble.columns import DerivedColumns
from shardline.models.ensemble.composition import DERIVED_COLUMNS, VALIDATION_SCORES, Composition
from shardline.models.ensemble.learners import LEARNERS
from shardline.models.ensemble.learners.base import Bag
from shardline.models.gbdt.text_start import TextStart
from shardline.models.matrix.family import MatrixPredictor
from shardline.models.offers import Stored, TensorFlowFunction
from shardline.shards.loading import Shards
from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array
from shardline.training.npz import unpack


class EnsemblePredictor(MatrixPredictor, TensorFlowFunction):
    """Its scores are the weighted mean of its members'. `model` is a function from the matrix to them."""

    def load(self, stored: Stored) -> None:
        self._stored = stored
        self._members = Composition.read(stored).members
        self._text_start = TextStart(self.matrix, self.spec.label)
        self.model = self.scores

    def validation_scores(self, shards: Shards) -> Array:
        """Out of fold, since the whole ensemble has learnt from those rows."""
        return unpack(self._stored.read(VALIDATION_SCORES))["scores"]

    def scores(self, values: Array) -> Array:
        inputs = arrow.run(self._inputs("matrix"), lambda _: values)
        scores = []
        for bag, columns in zip(self._bags, inputs, strict=True):
            scores.append(bag.link.scores(self._text_start.added_to(bag.total(columns), values)))
        return np.average(scores, axis=0, weights=[member.weight for member in self._members])

    def add_onnx_scores(self, builder: Any, values: str) -> str:
        starts = builder.build([expr.to_float32(start) for start in self._starts(values)])
        shares = []
        for member, bag, columns in zip(self._members, self._bags, builder.build(self._inputs(values)), strict=True):
            total = reduce(builder.add, starts, bag.total_in_onnx(builder, columns))
            scores = builder.cast(bag.link.in_onnx(builder, total), "float64")
            shares.append(builder.multiply(scores, builder.constant(member.weight)))
        return str(reduce(builder.add, shares))

    def in_tensorflow(self, *features: Any) -> Any:
        import tensorflow as tf

        from shardline.models.matrix import in_tensorflow
        from shardline.tensors.backends.tensorflow import Features

        feeds = {"matrix": in_tensorflow.fill(self.matrix, features)}
        starts = Features(self._starts("matrix"))(feeds)
        shares = []
        for member, bag, columns in zip(self._members, self._bags, self._inputs_in_tensorflow(feeds), strict=True):
            total = tf.add_n([bag.total_in_tensorflow(columns), *starts])
            shares.append(member.weight * bag.link.in_tensorflow(total))
        return tf.add_n(shares)

    def tensorflow_variables(self) -> list[Any]:
        """The lookup tables of the target statistics."""
        return list(self._inputs_in_tensorflow.tables)

    @cached_property
    def _bags(self) -> list[Bag]:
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

    def _starts(self, feed: str) -> list[expr.Expr]:
        """The texts' logits, which each member's total is added to, or nothing."""
        return [self._text_start.expression(feed)] if self._text_start else []
