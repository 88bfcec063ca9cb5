"""The bases of a family that takes the matrix, and of its trained models."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from shardline import progress
from shardline.models.base import ModelFamily
from shardline.models.matrix.layout import MOST_INDICATORS, Matrix
from shardline.models.matrix.size import MatrixSize
from shardline.models.matrix.table import Table
from shardline.models.offers import OnnxGraph, Stored
from shardline.training.recipe import Recipe

if TYPE_CHECKING:
    from onnx import GraphProto

    from shardline.features.schema import Schema
    from shardline.shards.loading import Shards
    from shardline.tasks.label import Label
    from shardline.tensors.backends.arrow import Array
    from shardline.tensors.backends.onnx import Builder, Name
    from shardline.training.assignment import Assignment
    from shardline.training.model_spec import ModelSpec

# The family's library, and the shards that are being read.
_FIXED_BYTES = 150_000_000


def read_train_split(assignment: Assignment, shards: Shards) -> tuple[Matrix, Table]:
    """The recipe's matrix, with the model of any texts fitted, and the train split."""
    progress.update("reading the shards")
    matrix = Matrix.in_recipe(assignment.recipe)
    train = matrix.read(shards, "train", assignment.weighting)
    if not matrix.text_places:
        return matrix, train
    from shardline.models.matrix.text_fitting import with_text_scores

    return with_text_scores(matrix, train, shards, assignment.settings.seed)


class MatrixFamily(ModelFamily):
    """Its recipe holds the layout of the matrix."""

    one_hot: ClassVar[bool] = True
    """Whether a category becomes a column of 0 and 1 for each of its values, or else one column of ids."""

    def working_bytes_per_row(self, label: Label) -> int:
        """The memory that training takes for each row, beside the matrix."""
        return 0

    def working_bytes(self, size: MatrixSize) -> int:
        """The memory that training takes beside the matrix, for a family whose need depends on more than the rows."""
        return 0

    def memory_needed(self, schema: Schema, rows: Mapping[str, int], recipe: Recipe | None) -> int:
        size = MatrixSize.of(schema, rows, Matrix.in_recipe(recipe) if recipe else None)
        by_row = self.working_bytes_per_row(schema.label) * size.all_rows
        return _FIXED_BYTES + size.matrix_bytes + by_row + self.working_bytes(size)

    def prepare(self, recipe: Recipe, shards: Shards) -> Recipe:
        return recipe.with_state(matrix=Matrix.of(shards, self.one_hot))

    def read_tables(self, assignment: Assignment, shards: Shards) -> tuple[Recipe, Table, Table]:
        """A recipe whose matrix is clipped around the train split, then that split and the validation split."""
        matrix, train = read_train_split(assignment, shards)
        matrix = matrix.clipped_around(train.values)
        validation = matrix.read(shards, "validation", assignment.weighting)
        return assignment.recipe.with_state(matrix=matrix), train, validation

    def warm_start_obstacle(self, earlier: Recipe, stored: Stored) -> str | None:
        if self.warm_starts and Matrix.in_recipe(earlier).text_places:
            return "the weights of a text's words are fitted anew each time"
        return super().warm_start_obstacle(earlier, stored)

    def describe_inputs(self, recipe: Recipe, schema: Schema) -> list[dict[str, Any]]:
        return [{"name": name, "dtype": "float32", "shape": []} for name in Matrix.in_recipe(recipe).names]

    def notices(self, recipe: Recipe) -> list[str]:
        notices = super().notices(recipe)
        for part in Matrix.in_recipe(recipe).parts:
            if part.left_out:
                notices.append(
                    f"the model sees the {MOST_INDICATORS} commonest values of {part.field.name!r}, "
                    f"and not {part.left_out:,} rarer ones"
                )
        return notices


class MatrixPredictor(OnnxGraph):
    """A subclass gives the scores of a matrix, in NumPy and in ONNX."""

    model: Any = None

    def __init__(self, recipe: Recipe, spec: ModelSpec) -> None:
        self.matrix = Matrix.in_recipe(recipe)
        self.spec = spec

    @abstractmethod
    def scores(self, values: Array) -> Array: ...

    @abstractmethod
    def add_onnx_scores(self, builder: Builder, values: Name) -> Name: ...

    def inputs(self, features: list[Array]) -> Array:
        return self.matrix.fill(features)

    def predict(self, features: list[Array]) -> Array:
        return self.scores(self.inputs(features))

    def to_onnx(self, opset: int) -> GraphProto:
        from shardline.models.matrix import in_onnx

        return in_onnx.graph(self.matrix, self.add_onnx_scores)
