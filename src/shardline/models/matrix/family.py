"""The bases of a family that takes the matrix, and of its trained models."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from shardline import progress
from shardline.errors import SettingError
from shardline.models.base import ModelFamily
from shardline.models.matrix.layout import MOST_INDICATORS, Matrix, Table
from shardline.models.offers import OnnxGraph
from shardline.training.recipe import MODEL_KEY, Recipe

if TYPE_CHECKING:
    from onnx import GraphProto

    from shardline.features.schema import Schema
    from shardline.shards.loading import Shards
    from shardline.tasks.label import Label
    from shardline.tensors.backends.arrow import Array
    from shardline.tensors.backends.onnx import Builder, Name
    from shardline.training.assignment import Assignment
    from shardline.training.model_spec import ModelSpec

_BYTES_PER_CELL = 4


class MatrixFamily(ModelFamily):
    """Its recipe holds the layout of the matrix."""

    one_hot: ClassVar[bool] = True
    """Whether a category becomes a column of 0 and 1 for each of its values, or else one column of ids."""

    def working_bytes_per_row(self, label: Label) -> int:
        """The memory that training takes beside the matrix."""
        return 0

    def prepare(self, recipe: Recipe, shards: Shards) -> Recipe:
        from shardline.compute.machine import memory

        matrix = Matrix.of(shards, self.one_hot)
        bytes_per_row = _BYTES_PER_CELL * len(matrix.names) + self.working_bytes_per_row(shards.schema.label)
        needed = bytes_per_row * (shards.rows["train"] + shards.rows["validation"])
        if needed > memory():
            raise SettingError(
                MODEL_KEY,
                f"{self.settings.model} holds all rows in memory, which takes over {needed / 1e9:,.1f} GB, and there "
                f"are {memory() / 1e9:,.1f}; use a network, or with `auto` take it out of `train.candidates`",
            )
        return recipe.with_state(matrix=matrix)

    def read_tables(self, assignment: Assignment, shards: Shards) -> tuple[Recipe, Table, Table]:
        """A recipe whose matrix is clipped around the train split, then that split and the validation split."""
        progress.update("reading the shards")
        matrix = Matrix.in_recipe(assignment.recipe)
        train = matrix.read(shards, "train", assignment.weighting)
        matrix = matrix.clipped_around(train.values)
        validation = matrix.read(shards, "validation", assignment.weighting)
        return assignment.recipe.with_state(matrix=matrix), train, validation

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
