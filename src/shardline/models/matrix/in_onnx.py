"""`Matrix.fill` in ONNX."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import GraphProto

from shardline.models.matrix.layout import Matrix, Part, noise_by_column
from shardline.tensors.backends.onnx import Builder, Name


def graph(matrix: Matrix, add_scores: Callable[[Builder, Name], Name]) -> GraphProto:
    """A graph from the features to the scores, of which `add_scores` adds the part that follows the matrix."""
    builder = Builder()
    features = [f"feature_{index}" for index in range(len(matrix.parts))]
    columns = [_columns(builder, parts, tensors) for parts, tensors in matrix.runs(features)]
    values = builder.node("Concat", *columns, axis=1)
    if matrix.bounds:
        lowest, highest = np.array(matrix.bounds, np.float32)
        values = builder.clip(values, builder.tensor(lowest), builder.tensor(highest))
    scores = add_scores(builder, values)

    return builder.to_subgraph("network", features, scores)


def _columns(builder: Builder, parts: Sequence[Part], features: Sequence[Name]) -> Name:
    """Those of one of `Matrix.runs`."""
    part = parts[0]
    if part.text:
        (scores,) = builder.build([part.text_expression(features[0])])
        return scores
    if part.ids is None:
        return _numbers(builder, parts, features)
    width = part.field.width
    ids = builder.node("Reshape", features[0], builder.tensor([-1, width, 1]))
    indicators = builder.cast(builder.equal(ids, builder.tensor(part.ids)), "float32")
    if part.is_list:
        return builder.node("ReduceMax", indicators, builder.tensor([1]), keepdims=0)
    return builder.node("Reshape", indicators, builder.tensor([-1, width * len(part.ids)]))


def _numbers(builder: Builder, parts: Sequence[Part], features: Sequence[Name]) -> Name:
    shape = builder.tensor([-1, parts[0].field.width])
    columns = [builder.cast(builder.node("Reshape", feature, shape), "float32") for feature in features]
    numbers = builder.node("Concat", *columns, axis=1)
    above_noise = builder.less(builder.tensor(noise_by_column(parts)), builder.absolute(numbers))
    return builder.where(above_noise, numbers, builder.tensor(np.float32(0)))
