"""`Matrix.fill` in ONNX."""

from collections.abc import Callable

import numpy as np
from onnx import GraphProto, TensorProto, helper

from shardline.models.matrix.layout import Matrix, Part
from shardline.tensors.backends.onnx import Builder, Name


def graph(matrix: Matrix, add_scores: Callable[[Builder, Name], Name]) -> GraphProto:
    """A graph from the features to the scores, of which `add_scores` adds the part that follows the matrix."""
    builder = Builder()
    features = [f"feature_{index}" for index in range(len(matrix.parts))]
    columns = [_columns(builder, part, feature) for part, feature in zip(matrix.parts, features, strict=True)]
    values = builder.node("Concat", *columns, axis=1)
    if matrix.bounds:
        lowest, highest = np.array(matrix.bounds, np.float32)
        values = builder.clip(values, builder.tensor(lowest), builder.tensor(highest))
    scores = add_scores(builder, values)

    inputs = [helper.make_tensor_value_info(feature, TensorProto.UNDEFINED, None) for feature in features]
    output = helper.make_tensor_value_info(scores, TensorProto.UNDEFINED, None)
    return helper.make_graph(builder.nodes, "network", inputs, [output], builder.initializers)


def _columns(builder: Builder, part: Part, values: Name) -> Name:
    def reshaped(tensor: Name, *row_shape: int) -> Name:
        return builder.node("Reshape", tensor, builder.tensor([-1, *row_shape]))

    if part.text:
        (scores,) = builder.build([part.text_expression(values)])
        return scores
    width = part.field.width
    if part.ids is None:
        numbers = builder.cast(reshaped(values, width), "float32")
        above_noise = builder.less(builder.tensor(np.float32(part.noise)), builder.absolute(numbers))
        return builder.where(above_noise, numbers, builder.tensor(np.float32(0)))
    indicators = builder.cast(builder.equal(reshaped(values, width, 1), builder.tensor(part.ids)), "float32")
    if part.is_list:
        return builder.node("ReduceMax", indicators, builder.tensor([1]), keepdims=0)
    return reshaped(indicators, width * len(part.ids))
