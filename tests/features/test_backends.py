"""Every op keeps the contract. On drawn values too, the back ends agree and the fit does not depend on the chunks."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from shardline.compute.farmhash import fingerprint
from shardline.spec.ops import INSTALLED_OPS, parse_op
from shardline.testing.ops import SCHEMA, OpContract
from shardline.testing.plans import assert_as_declared, assert_same, run_in_onnx, run_in_tensorflow

BUILT_IN = {name: op for name, op in INSTALLED_OPS.items() if op.__module__.startswith("shardline.")}


def of(column, *chain):
    return [{"column": column}, *chain]


FEATURES = {
    "plain": of("number"),
    "constant": of("number", {"impute": -1}),
    "mean": of("number", {"impute": "mean"}),
    "median": of("number", {"impute": "median"}, "log1p", "zscore"),
    "mode": of("number", {"impute": "mode"}),
    "text_mode": of("text", {"impute": "mode"}),
    "text_filled": of("text", {"impute": "größer"}, "one_hot"),
    "x_missing": of("number", "missing"),
    "text_missing": of("text", "missing"),
    "log": of("number", "log1p"),
    "clipped": of("number", {"clip": [-1, 2.5]}),
    "zscore": of("number", "zscore"),
    "minmax": of("number", "minmax"),
    "robust": of("number", "robust"),
    "quantile": of("number", {"quantile": 5}),
    "spread": of("number", "spread"),
    "filled_spread": of("integer", {"impute": 0}, "spread"),
    "tensor_spread": of("tensor", "spread"),
    "buckets": of("number", {"bucketize": 4}),
    "log_buckets": of("integer", "log1p", {"bucketize": 10}, "one_hot"),
    "edges": of("number", {"bucketize": [-1, 0.1, 1e30]}),
    "vocabulary": of("text", "vocabulary"),
    "top": of("text", {"vocabulary": {"top_k": 2, "min_count": 2}}),
    "integer_category": of("integer", "vocabulary"),
    "flag": of("flag", "vocabulary"),
    "hashed": of("text", {"hash": 7}),
    "frequency": of("text", "frequency"),
    "target": of("text", "target", "zscore"),
    "words": of("text", "text"),
    "few_words": of("text", {"text": {"min_count": 2, "top_k": 3, "max_words": 4}}),
    "cross": [{"cross": ["text", "integer", "number"]}],
    "ratio": [{"ratio": ["number", "integer"]}, "log1p"],
    "difference": [{"difference": ["number", "time"]}],
    "calendar": of("time", {"calendar": ["year", "month", "day", "day_of_year", "weekday", "hour", "minute"]}),
    "hour": of("time", {"calendar": "hour"}, "vocabulary"),
    "cyclical": of("time", "cyclical"),
    "turns": of("number", {"cyclical": 12}),
    "list": of("texts", "vocabulary"),
    "multi_hot": of("texts", "one_hot"),
    "tensor": of("tensor", "zscore"),
    "tensor_buckets": of("tensor", {"bucketize": 3}),
}

small = st.integers(-3, 9)
number = st.none() | small.map(float) | st.floats(-1e3, 1e3, width=32) | st.floats(allow_subnormal=False)
word = st.none() | st.sampled_from(["", "a", "b", "größer", "漢字", "two\nlines", " "]) | st.text(max_size=70)
row = st.fixed_dictionaries(
    {
        "number": number,
        "integer": st.none() | small | st.integers(-(2**63), 2**63 - 1),
        "text": word,
        "flag": st.none() | st.booleans(),
        "time": st.none() | st.integers(-(10**10), 10**10) | st.integers(0, 30_000).map(lambda day: day * 86_400),
        "texts": st.none() | st.lists(word, max_size=4),
        "tensor": st.none() | st.lists(st.lists(number, min_size=2, max_size=2), min_size=2, max_size=2),
    }
)
NULLS = dict.fromkeys(SCHEMA.names)
FILLED = {
    "number": 2.0,
    "integer": 3,
    "text": "a",
    "flag": True,
    "time": 86_400,
    "texts": ["a"],
    "tensor": [[1, 1], [1, 1]],
}


def table_of(rows):
    return pa.Table.from_pylist(rows, SCHEMA)


def test_the_suite_covers_every_op():
    assert {parse_op(op).name for chain in FEATURES.values() for op in chain} == set(BUILT_IN)


class TestBuiltInOps(OpContract):
    @pytest.fixture(autouse=True, params=BUILT_IN)
    def each_op(self, request):
        self.op = BUILT_IN[request.param]
        using = [chain for chain in FEATURES.values() if request.param in [parse_op(op).name for op in chain]]
        self.chains = using[:3]

    @pytest.mark.slow
    def test_its_module_imports_no_data_library(self):
        """It starts a process for each op. test_op_plugins.py imports them all in one."""
        super().test_its_module_imports_no_data_library()


@pytest.mark.slow
@settings(max_examples=20, phases=[Phase.explicit, Phase.generate])
@given(train=st.lists(row, min_size=5, max_size=25), unseen=st.lists(row, min_size=5, max_size=25))
@example(train=[], unseen=[FILLED])
@example(train=[NULLS] * 3, unseen=[FILLED])
@example(train=[FILLED] * 3, unseen=[FILLED | {"number": 1e299, "text": "b"}])
def test_the_back_ends_agree(fit, train, unseen):
    plan = fit({"add": FEATURES}, table_of(train))
    table = table_of([*train, *unseen, NULLS])
    expected = plan.transform(table)
    assert_as_declared(plan, expected, len(table))
    assert_same(run_in_tensorflow(plan, table), expected)
    in_onnx = run_in_onnx(plan, table)
    assert expected.keys() - in_onnx.keys() == {"hashed"}
    assert_same(in_onnx, expected)


@pytest.mark.slow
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
