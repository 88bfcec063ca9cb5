"""The exports fill the matrix as NumPy does, though they take neighbouring features together."""

import numpy as np
import onnxruntime
import tensorflow as tf
from onnx import TensorProto, helper

from shardline.models.matrix import in_onnx, in_tensorflow
from shardline.models.matrix.layout import Matrix, Part
from shardline.tasks.label import Field
from shardline.tensors.backends.onnx import Builder, model_of

MATRIX = Matrix(
    parts=(
        Part(field=Field(name="a", dtype="float32"), noise=0.5),
        Part(field=Field(name="ids", dtype="int64", size=3)),
        Part(field=Field(name="b", dtype="float32"), noise=1e-8),
        Part(field=Field(name="hot", dtype="int64", size=3), ids=(0, 2)),
        Part(field=Field(name="also_hot", dtype="int64", size=3), ids=(1,)),
        Part(field=Field(name="c", dtype="float32", shape=(2, 2)), noise=1),
        Part(field=Field(name="d", dtype="float32", shape=(2, 2)), noise=0.1),
        Part(field=Field(name="e", dtype="float32"), noise=2),
    )
)


def features(rows=30):
    random = np.random.default_rng(0)
    fields = [part.field for part in MATRIX.parts]
    return [random.uniform(0, 3, (rows, *field.shape)).astype(field.dtype) for field in fields]


def test_in_tensorflow():
    filled = in_tensorflow.fill(MATRIX, [tf.constant(values) for values in features()])
    np.testing.assert_array_equal(filled.numpy(), MATRIX.fill(features()), strict=True)


def test_in_onnx():
    feeds = {f"x{place}": values for place, values in enumerate(features())}
    builder = Builder()
    (matrix,) = builder.splice(in_onnx.graph(MATRIX, lambda _, values: values), "network", list(feeds))
    inputs = []
    for name, values in feeds.items():
        inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape))
    output = helper.make_tensor_value_info(matrix, TensorProto.FLOAT, None)
    model = model_of(helper.make_graph(builder.nodes, "test", inputs, [output], builder.initializers))
    (filled,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    np.testing.assert_array_equal(filled, MATRIX.fill(features()), strict=True)
