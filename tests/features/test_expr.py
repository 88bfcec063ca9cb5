import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from onnx import TensorProto, helper

from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.backends.onnx import IR_VERSION, OPSETS, Builder
from shardline.tensors.backends.tensorflow import Features


def test_a_number_may_stand_on_either_side_of_an_operator():
    x = expr.feed("x")
    results = arrow.run([1 + x, 1 - x, 3 * x, 8 / x, -x, x > 3, 3 > x], lambda _: np.array([2.0, 4.0]))  # noqa: SIM300
    assert [result.tolist() for result in results] == [[3, 5], [-1, -3], [6, 12], [4, 2], [-2, -4], [0, 1], [1, 0]]


def in_numpy(outputs, x):
    return list(arrow.run(outputs, lambda _: x))


def in_tensorflow(outputs, x):
    return [result.numpy() for result in Features(outputs)({"x": tf.constant(x)})]


def in_onnx(outputs, x):
    builder = Builder()
    results = [helper.make_tensor_value_info(name, TensorProto.DOUBLE, None) for name in builder.build(outputs)]
    inputs = [helper.make_tensor_value_info("x", TensorProto.DOUBLE, ["rows", *x.shape[1:]])]
    graph = helper.make_graph(builder.nodes, "test", inputs, results, builder.initializers)
    model = helper.make_model(graph, opset_imports=OPSETS, ir_version=IR_VERSION)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})


@pytest.mark.parametrize("run", [in_numpy, in_tensorflow, in_onnx])
@pytest.mark.parametrize("shape", [(5, 3), (5, 3, 2), (0, 3)])
def test_the_primitives_for_matrices_give_what_numpy_does(run, shape):
    values = np.random.default_rng(0).normal(size=shape)
    x = expr.feed("x")
    expected = {
        expr.exp(x): np.exp(values),
        expr.maximum(x, 0.5): np.maximum(values, 0.5),
        expr.maximum(x, -x): np.abs(values),
        expr.concatenate([x, x * 2]): np.concatenate([values, values * 2], axis=-1),
        expr.take_columns(x, 1): values[:, 1],
        expr.take_columns(x, [2, 0, 2]): values[:, [2, 0, 2]],
    }
    for result, wanted in zip(run(list(expected), values), expected.values(), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-12, strict=True)
