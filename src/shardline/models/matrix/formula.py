"""The shortest way to a new family: fit some arrays, and write the scores once, as an expression of the matrix."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from shardline import progress
from shardline.models.fit import Fit
from shardline.models.matrix.family import MatrixFamily, MatrixPredictor
from shardline.models.matrix.table import Table
from shardline.models.offers import NamedWeights, OnnxGraph, Stored, TensorFlowFunction
from shardline.tensors import expr

if TYPE_CHECKING:
    from shardline.tasks.label import Label
    from shardline.tensors.backends.arrow import Array
    from shardline.tensors.backends.onnx import Builder, Name
    from shardline.training.assignment import Assignment
    from shardline.training.model_spec import ModelSpec
    from shardline.training.recipe import Recipe


class FormulaFamily(MatrixFamily):
    """Its models give `savedmodel`, `onnx`, and every format of named weights."""

    offers = (TensorFlowFunction, OnnxGraph, NamedWeights)
    needs_own_process = False

    @abstractmethod
    def fit(self, table: Table) -> dict[str, Array]:
        """The weights by name, from the train split."""

    @abstractmethod
    def formula(self, values: expr.Expr, weights: dict[str, Array], label: Label) -> expr.Expr:
        """The scores of a float64 matrix, in the shape of `Table.targets`. Probabilities must add up to 1."""

    def train(self, assignment: Assignment) -> Fit:
        from shardline.shards.loading import Shards
        from shardline.training.model_spec import ModelSpec
        from shardline.training.npz import WEIGHTS, pack

        shards = Shards(assignment.shards)
        recipe, train, validation = self.read_tables(assignment, shards)
        progress.update("fitting")
        weights = self.fit(train)

        predictor = self.build(recipe, ModelSpec.of(shards))
        predictor.restore(weights)
        train_loss = train.loss(predictor.scores(train.values))
        validation_loss = validation.loss(predictor.scores(validation.values)) if len(validation) else None
        fit = Fit.in_one_pass(recipe, {WEIGHTS: pack(weights)}, train_loss, validation_loss)
        fit.position.parameters = sum(values.size for values in weights.values())
        return fit

    def build(self, recipe: Recipe, spec: ModelSpec) -> FormulaPredictor:
        return FormulaPredictor(self, recipe, spec)


class FormulaPredictor(MatrixPredictor, TensorFlowFunction, NamedWeights):
    """`model` is the dict of weights."""

    def __init__(self, family: FormulaFamily, recipe: Recipe, spec: ModelSpec) -> None:
        super().__init__(recipe, spec)
        self._family = family

    def load(self, stored: Stored) -> None:
        from shardline.training.npz import WEIGHTS, unpack

        self.restore(unpack(stored.read(WEIGHTS)))

    def named_weights(self) -> dict[str, Array]:
        return dict(self.model)

    def restore(self, weights: dict[str, Array]) -> None:
        self.model = weights

    def scores(self, values: Array) -> Array:
        from shardline.tensors.backends import arrow

        (scores,) = arrow.run([self._expression("matrix")], lambda _: values)
        return scores

    def add_onnx_scores(self, builder: Builder, values: Name) -> Name:
        (scores,) = builder.build([self._expression(values)])
        return scores

    def in_tensorflow(self, *features: Any) -> Any:
        from shardline.models.matrix import in_tensorflow
        from shardline.tensors.backends.tensorflow import Features

        compute = Features([self._expression("matrix")])
        (scores,) = compute({"matrix": in_tensorflow.fill(self.matrix, features)})
        return scores

    def _expression(self, feed: str) -> expr.Expr:
        values = expr.cast(expr.feed(feed), "float64")
        return self._family.formula(values, self.model, self.spec.label)
