"""Columns that go through the same ops are computed together in the exports, and give what NumPy gives for each."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from shardline.tensors import expr
from shardline.tensors.backends.tensorflow import Features
from shardline.tensors.stacking import FEWEST_COLUMNS, stacked
from shardline.testing.plans import assert_same, run_in_onnx, run_in_tensorflow

HOURS = [{"calendar": "hour"}, "vocabulary"]  # Its keys are integers.
CHAINS = {
    "number": [
        ["zscore"],
        ["missing"],
        [{"impute": "median"}, "log1p", "minmax"],
        ["spread"],
        [{"bucketize": 4}, "one_hot"],
        [{"cyclical": 12}],
    ],
    "whole": [["vocabulary"], ["robust"]],
    "text": [["vocabulary"], ["frequency"], [{"impute": "mode"}, "one_hot"], [{"hash": 7}]],
    "time": [[{"calendar": ["year", "month", "weekday"]}], HOURS],
    "list": [["zscore"]],
}
ODD_VALUES = {
    "number": [None, np.inf, -1e299, 1e39, -0.0],
    "whole": [None, 2**62, -1, 11, 0],
    # In a table that columns share, the key of one column must stay unknown to the others.
    "text": [None, "only 0", "only 11", "new", "größer"],
    "time": [None, 0, -1, 951_782_400, 10**10],
    "list": [None, [None, 1.0], [np.inf, 0.0], [1e39, 2.0], [0.0, 0.0]],
}
TYPES = {
    "number": pa.float64(),
    "whole": pa.int64(),
    "text": pa.string(),
    "time": pa.timestamp("s"),
    "list": pa.list_(pa.float64(), 2),
}


def ordinary_rows(width, rows=40):
    """`width` columns of each kind. They differ in scale, and share some categories under other ids."""
    random = np.random.default_rng(0)
    columns = {}
    for place in range(width):
        values = {
            "number": random.lognormal(place, 1, rows),
            "whole": random.integers(-2, 3 + place, rows),
            "text": random.choice(["a", "b", "c", f"only {place}"], rows),
            "time": random.integers(0, 2 * 10**9, rows),
            "list": random.normal(place, 1, (rows, 2)),
        }
        columns |= {f"{kind}_{place}": pa.array(values[kind].tolist(), TYPES[kind]) for kind in TYPES}
    return pa.table(columns)


def odd_rows(train):
    """Rare and extreme values, then rows in which each column has the values of the one before it."""
    width = train.num_columns // len(TYPES)
    columns = {}
    for place in range(width):
        for kind, values in ODD_VALUES.items():
            neighbour = train[f"{kind}_{(place - 1) % width}"]
            columns[f"{kind}_{place}"] = pa.chunked_array([pa.array(values, TYPES[kind]), *neighbour.chunks])
    return pa.table(columns)


@pytest.fixture(scope="module")
def train():
    return ordinary_rows(width=12)


@pytest.fixture(scope="module")
def plan(fit, train):
    """Each chain leaves out other columns, so that a matrix is also needed in part and in another order."""
    features = {}
    for kind, chains in CHAINS.items():
        for number, chain in enumerate(chains):
            for place in np.random.default_rng(number).permutation(12)[: 12 - number]:
                features[f"{kind}_{place}_{number}"] = [{"column": f"{kind}_{place}"}, *chain]
    for place in range(FEWEST_COLUMNS):
        features[f"ratio_{place}"] = [{"ratio": [f"number_{place}", "number_11"]}]
        features[f"cross_{place}"] = [{"cross": [f"text_{place}", f"whole_{place}"]}]
    features["only_one"] = [{"column": "number_3"}, {"clip": [0, 9]}]
    return fit({"add": features}, train)


@pytest.mark.parametrize("run", [run_in_tensorflow, run_in_onnx])
@pytest.mark.parametrize("rows", [0, 1, None])
def test_each_column_gets_its_own_constants_and_tables(run, rows, plan, train):
    table = pa.concat_tables([odd_rows(train), train])[:rows]
    assert_same(run(plan, table), plan.transform(table))


def test_more_columns_add_no_arithmetic_and_no_table(fit):
    def work(width):
        chains = {"number": ["zscore"], "time": HOURS, "text": ["vocabulary"]}
        columns = {f"{kind}_{place}": chain for kind, chain in chains.items() for place in range(width)}
        plan = fit({"columns": columns}, ordinary_rows(width))
        outputs = stacked(plan.serving.outputs.values(), plan.inputs)
        calls = Counter(call.primitive for call in expr.ordered(outputs))
        for per_column in ("feed", "column_of", "output"):
            del calls[per_column]
        return calls, len(Features(outputs).tables)

    calls, tables = work(30)
    assert (calls, tables) == work(FEWEST_COLUMNS)
    assert tables == 2


def test_a_saved_model_keeps_the_shared_tables_and_copies_no_text(fit, tmp_path):
    table = ordinary_rows(FEWEST_COLUMNS)
    plan = fit({"columns": {f"text_{place}": ["vocabulary"] for place in range(FEWEST_COLUMNS)}}, table)
    features = Features(stacked(plan.serving.outputs.values(), plan.inputs))
    feeds = {input.name: tf.constant(table[input.column].to_pylist()) for input in plan.inputs}
    function = tf.function(features.__call__, autograph=False).get_concrete_function(feeds)
    nodes = function.graph.get_operations()
    assert {node.type for node in nodes if any(out.dtype == tf.string for out in node.outputs)} == {"Placeholder"}

    features.compute = function
    tf.saved_model.save(features, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    ids = [tensor.numpy() for tensor in loaded.compute(feeds)]
    assert_same(dict(zip(plan.serving.outputs, ids, strict=True)), plan.transform(table))


def test_a_few_columns_stay_as_they_are(fit):
    columns = {f"number_{place}": ["zscore"] for place in range(FEWEST_COLUMNS - 1)}
    plan = fit({"columns": columns}, ordinary_rows(FEWEST_COLUMNS))
    outputs = plan.serving.outputs.values()
    primitives = [call.primitive for call in expr.ordered(stacked(outputs, plan.inputs))]
    assert primitives == [call.primitive for call in expr.ordered(outputs)]
