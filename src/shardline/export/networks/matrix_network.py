"""What the networks that take one matrix share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from shardline.tensors.backends.arrow import Array
from shardline.tensors.backends.onnx import Builder, Name
from shardline.training.matrix import Part
from shardline.training.recipe import ModelSpec, Recipe


class MatrixNetwork(ABC):
    model: Any = None

    def __init__(self, recipe: Recipe, spec: ModelSpec) -> None:
        assert recipe.matrix
        self._matrix, self._label = recipe.matrix, spec.label

    @abstractmethod
    def _onnx_scores(self, builder: Builder, matrix: Name) -> Name: ...

    def inputs(self, features: list[Array]) -> Array:
        return self._matrix.fill(features)

    def to_onnx(self, opset: int) -> Any:
        builder, names = Builder(), [f"feature_{index}" for index in range(len(self._matrix.parts))]
        columns = [_columns(builder, part, name) for part, name in zip(self._matrix.parts, names, strict=True)]
        matrix = builder.node("Concat", *columns, axis=1)
        if self._matrix.bounds:
            matrix = builder.clip(matrix, *map(builder.tensor, np.array(self._matrix.bounds, np.float32)))
        scores = self._onnx_scores(builder, matrix)
        *inputs, output = (helper.make_tensor_value_info(n, TensorProto.UNDEFINED, None) for n in (*names, scores))
        return helper.make_graph(builder.nodes, "network", inputs, [output], builder.initializers)


def _columns(builder: Builder, part: Part, values: Name) -> Name:
    """`Part.columns`."""

    def shaped(tensor: Name, *shape: int) -> Name:
        return builder.node("Reshape", tensor, builder.tensor([-1, *shape]))

    if part.ids is None:
        numbers = builder.cast(shaped(values, part.field.width), "float32")
        clear = builder.less(builder.tensor(np.float32(part.noise)), builder.absolute(numbers))
        return builder.where(clear, numbers, builder.tensor(np.float32(0)))
    hot = builder.cast(builder.equal(shaped(values, part.field.width, 1), builder.tensor(part.ids)), "float32")
    if part.field.padding is None:
        return shaped(hot, part.field.width * len(part.ids))
    return builder.node("ReduceMax", hot, builder.tensor([1]), keepdims=0)
