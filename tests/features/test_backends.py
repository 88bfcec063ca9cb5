"""Every op, on awkward values: the three back ends agree, and the fit does not depend on the partitioning."""

import numpy as np
import onnxruntime
import pyarrow as pa
import tensorflow as tf
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from onnx import checker, helper

from shardline.compute.farmhash import fingerprint
from shardline.export.model import raw_tensors
from shardline.ops import OPS
from shardline.spec import ops
from shardline.tensors.backends import onnx, tensorflow


def of(column, *chain):
    return [{"column": column}, *chain]


FEATURES = {
    "plain": of("x"),
    "constant": of("x", {"impute": -1}),
    "mean": of("x", {"impute": "mean"}),
    "median": of("x", {"impute": "median"}, "log1p", "zscore"),
    "mode": of("x", {"impute": "mode"}),
    "text_mode": of("text", {"impute": "mode"}),
    "text_filled": of("text", {"impute": "größer"}, "one_hot"),
    "x_missing": of("x", "missing"),
    "text_missing": of("text", "missing"),
    "log": of("x", "log1p"),
    "clipped": of("x", {"clip": [-1, 2.5]}),
    "zscore": of("x", "zscore"),
    "minmax": of("x", "minmax"),
    "robust": of("x", "robust"),
    "quantile": of("x", {"quantile": 5}),
    "spread": of("x", "spread"),
    "filled_spread": of("n", {"impute": 0}, "spread"),
    "tensor_spread": of("grid", "spread"),
    "buckets": of("x", {"bucketize": 4}),
    "log_buckets": of("n", "log1p", {"bucketize": 10}, "one_hot"),
    "edges": of("x", {"bucketize": [-1, 0.1, 1e30]}),
    "vocabulary": of("text", "vocabulary"),
    "top": of("text", {"vocabulary": {"top_k": 2, "min_count": 2}}),
    "integer_category": of("n", "vocabulary"),
    "flag": of("flag", "vocabulary"),
    "hashed": of("text", {"hash": 7}),
    "frequency": of("text", "frequency"),
    "target": of("text", "target", "zscore"),
    "cross": [{"cross": ["text", "n", "x"]}],
    "ratio": [{"ratio": ["x", "n"]}, "log1p"],
    "difference": [{"difference": ["x", "time"]}],
    "calendar": of("time", {"calendar": ["year", "month", "day", "day_of_year", "weekday", "hour", "minute"]}),
    "hour": of("time", {"calendar": "hour"}, "vocabulary"),
    "cyclical": of("time", "cyclical"),
    "turns": of("x", {"cyclical": 12}),
    "list": of("tags", "vocabulary"),
    "multi_hot": of("tags", "one_hot"),
    "tensor": of("grid", "zscore"),
    "tensor_buckets": of("grid", {"bucketize": 3}),
}
SCHEMA = pa.schema(
    {
        "x": pa.float64(),
        "n": pa.int64(),
        "text": pa.string(),
        "flag": pa.bool_(),
        "time": pa.timestamp("s"),
        "tags": pa.list_(pa.string()),
        "grid": pa.list_(pa.list_(pa.float64(), 2), 2),
    }
)

small = st.integers(-3, 9)
number = st.none() | small.map(float) | st.floats(-1e3, 1e3, width=32) | st.floats(allow_subnormal=False)
word = st.none() | st.sampled_from(["", "a", "b", "größer", "漢字", "two\nlines", " "]) | st.text(max_size=70)
row = st.fixed_dictionaries(
    {
        "x": number,
        "n": st.none() | small | st.integers(-(2**63), 2**63 - 1),
        "text": word,
        "flag": st.none() | st.booleans(),
        "time": st.none() | st.integers(-(10**10), 10**10) | st.integers(0, 30_000).map(lambda day: day * 86_400),
        "tags": st.none() | st.lists(word, max_size=4),
        "grid": st.none() | st.lists(st.lists(number, min_size=2, max_size=2), min_size=2, max_size=2),
    }
)
NULLS = dict.fromkeys(SCHEMA.names)
FILLED = {"x": 2.0, "n": 3, "text": "a", "flag": True, "time": 86_400, "tags": ["a"], "grid": [[1, 1], [1, 1]]}


def table_of(rows):
    return pa.Table.from_pylist(rows, SCHEMA)


def in_tensorflow(plan, tensors):
    features = tensorflow.Features(list(plan.serving.outputs.values()))
    # In a graph, so that TensorFlow's optimizer rewrites the arithmetic as it does in a SavedModel.
    specs = {one.name: tf.TensorSpec((None, *one.shape), one.dtype) for one in plan.inputs}
    results = tf.function(features.__call__, input_signature=[specs], autograph=False)(tensors)
    return {name: result.numpy() for name, result in zip(plan.serving.outputs, results, strict=True)}


def in_onnx(plan, tensors):
    builder, fields = onnx.Builder(), [field for field in plan.shard_schema.features if field.name != "hashed"]
    names = builder.build([plan.serving.outputs[field.name] for field in fields])

    def info(name, dtype, shape):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["n", *shape])

    inputs = [info(one.name, tensors[one.name].dtype, one.shape) for one in plan.inputs]
    outputs = [info(name, field.dtype, field.shape) for name, field in zip(names, fields, strict=True)]
    graph = helper.make_graph(builder.nodes, "features", inputs, outputs, builder.initializers)
    model = helper.make_model(graph, opset_imports=onnx.OPSETS, ir_version=onnx.IR_VERSION)
    checker.check_model(model, full_check=True)
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, tensors)
    return {field.name: result for field, result in zip(fields, results, strict=True)}


def assert_same(found, expected):
    for name, values in found.items():
        assert (values.dtype, values.shape) == (expected[name].dtype, expected[name].shape), name
        tolerance = 1e-6 if values.dtype == np.float32 else 0
        np.testing.assert_allclose(values, expected[name], rtol=tolerance, atol=tolerance, err_msg=name)


def test_the_suite_covers_every_op():
    used = {ops.parse_op(op).name for chain in FEATURES.values() for op in chain}
    assert used == set(ops.OPS) == {*OPS, "column"}


@settings(max_examples=20, phases=[Phase.explicit, Phase.generate])
@given(train=st.lists(row, min_size=5, max_size=25), unseen=st.lists(row, min_size=5, max_size=25))
@example(train=[], unseen=[FILLED])
@example(train=[NULLS] * 3, unseen=[FILLED])
@example(train=[FILLED] * 3, unseen=[FILLED | {"x": 1e299, "text": "b"}])
def test_the_back_ends_agree(fit, train, unseen):
    plan, table = fit({"add": FEATURES}, table_of(train)), table_of([*train, *unseen, NULLS])
    expected, tensors = plan.transform(table), raw_tensors(table, plan.inputs)
    for field in plan.shard_schema.features:
        values = expected[field.name]
        assert values.shape == (len(table), *field.shape)
        assert np.isfinite(values).all()
        assert field.size is None or 0 <= values.min() <= values.max() < field.size
    assert_same(in_tensorflow(plan, tensors), expected)
    assert_same(in_onnx(plan, tensors), expected)


@settings(max_examples=15, phases=[Phase.generate])
@given(rows=st.lists(row, min_size=8, max_size=30), cuts=st.lists(st.integers(0, 30), min_size=1, max_size=4))
def test_the_fit_is_the_same_for_any_partitioning(fit, rows, cuts):
    table = table_of(rows)
    whole, parted = fit({"add": FEATURES}, table), fit({"add": FEATURES}, table, cuts)
    assert parted.shard_schema == whole.shard_schema
    assert_same(parted.transform(table), whole.transform(table))


def test_fingerprints_are_those_of_tensorflow_at_every_length():
    random = np.random.default_rng(0)
    values = [random.bytes(length) for length in [*range(300), 1000, 4096]]
    expected = tf.fingerprint(tf.constant(values)).numpy().view("<u8").ravel()
    assert fingerprint(pa.array([b"before", *values])[1:]).tolist() == expected.tolist()
