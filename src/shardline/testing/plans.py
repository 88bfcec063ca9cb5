"""Fitting a plan in memory and running it on each back end, for the contract suite of ops."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.features import design
from shardline.features.part_statistics import ready_nodes
from shardline.features.plan import Plan
from shardline.spec.features import FeatureSettings
from shardline.tasks.label import Label
from shardline.tensors import expr, inputs
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.stacking import stacked
from shardline.tensors.statistics import Statistic

BINARY_LABEL = Label(column="y", task="binary", classes=("0", "1"), counts=(1, 1))

_LIST_LENGTH = 3
_SHARES = 3
_FLOAT32_TOLERANCE = 1e-6


def fit_in_memory(
    features: Mapping[str, Any], table: pa.Table, cuts: Sequence[int] = (), label: Label = BINARY_LABEL
) -> Plan:
    """Fit a `features` section, with no default features, as if the table's chunks ended at the rows in `cuts`.

    A table without the label's column gets alternating labels.
    """
    if label.column not in table.column_names:
        table = table.append_column(label.column, [np.arange(len(table)) % 2])
    plan = design.design(FeatureSettings(**features), table.schema, label, unused=table.column_names).plan
    padded = {"shape": (_LIST_LENGTH,)}
    plan = plan.changed(inputs=[input.model_copy(update=padded) if input.padded else input for input in plan.inputs])

    bounds = [0, *sorted(min(cut, len(table)) for cut in cuts), len(table)]
    while plan.training.statistics:
        states = {}
        for node in ready_nodes(plan):
            summary = _gather(plan.training.statistics[node.index], plan, table, bounds)
            states[node.index] = plan.nodes[node.index].op.fit(summary)
        plan = plan.with_states(states)
    return plan


def _gather(statistic: Statistic, plan: Plan, table: pa.Table, bounds: Sequence[int]) -> pa.Table:
    """The finished summary, by the route that it takes through several workers."""
    share_count = _SHARES if len(bounds) > 2 else 1
    shares = defaultdict(list)
    for start, stop in itertools.pairwise(bounds):
        summary = statistic.summarise(*arrow.run(statistic.of, plan.feeds(table[start:stop], start)))
        for share, part in statistic.cut(summary, share_count):
            shares[share].append(part)
    finished = [statistic.finish(statistic.merge(pa.concat_tables(parts))) for parts in shares.values()]
    return statistic.finish(pa.concat_tables(finished))


def stored_and_read(plan: Plan) -> Plan:
    """The plan as a later step would find it."""
    contents = {path: bytes(content) for path, content in plan.files()}
    return Plan.read(lambda path: contents[path])


def run_in_tensorflow(plan: Plan, table: pa.Table) -> dict[str, Array]:
    """The features, from a graph, so that TensorFlow's optimizer rewrites the arithmetic as in a SavedModel."""
    import tensorflow as tf

    from shardline.tensors.backends.tensorflow import Features

    outputs = plan.serving.outputs
    features = Features(stacked(outputs.values(), plan.inputs))
    specs = {input.name: tf.TensorSpec((None, *input.shape), input.dtype) for input in plan.inputs}
    function = tf.function(features.__call__, input_signature=[specs], autograph=False)
    results = function(_raw_tensors(plan, table))
    return {name: result.numpy() for name, result in zip(outputs, results, strict=True)}


def run_in_onnx(plan: Plan, table: pa.Table) -> dict[str, Array]:
    """The features, from ONNX Runtime. Those that hash text are left out, since ONNX cannot."""
    import onnx
    import onnxruntime

    from shardline.tensors.backends.onnx import Builder, model_of

    def declare(name: str, dtype: Any, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
        element_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return onnx.helper.make_tensor_value_info(name, element_type, ["rows", *shape])

    outputs = plan.serving.outputs
    fields = [field for field in plan.shard_schema.features if not expr.hashes_text([outputs[field.name]])]
    if not fields:
        return {}
    tensors = _raw_tensors(plan, table)
    builder = Builder()
    names = builder.build(stacked([outputs[field.name] for field in fields], plan.inputs))
    graph_inputs = [declare(input.name, tensors[input.name].dtype, input.shape) for input in plan.inputs]
    graph_outputs = [declare(name, field.dtype, field.shape) for name, field in zip(names, fields, strict=True)]
    graph = onnx.helper.make_graph(builder.nodes, "features", graph_inputs, graph_outputs, builder.initializers)
    model = model_of(graph)
    onnx.checker.check_model(model, full_check=True)
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, tensors)
    return {field.name: result for field, result in zip(fields, results, strict=True)}


def _raw_tensors(plan: Plan, table: pa.Table) -> dict[str, Array]:
    tensors = {}
    for input in plan.inputs:
        values = inputs.tensor(table, input)
        tensors[input.name] = values.to_numpy() if isinstance(values, Text) else values
    return tensors


def assert_same(actual: Mapping[str, Array], expected: Mapping[str, Array]) -> None:
    """Ids must be equal, and numbers as near as float32 allows."""
    for name, values in actual.items():
        tolerance = _FLOAT32_TOLERANCE if values.dtype == np.float32 else 0
        np.testing.assert_allclose(values, expected[name], rtol=tolerance, atol=tolerance, err_msg=name, strict=True)


def assert_as_declared(plan: Plan, features: Mapping[str, Array], rows: int) -> None:
    """Each feature must be finite, and have the type, the shape and the range of ids that the plan states."""
    for field in plan.shard_schema.features:
        values = features[field.name]
        assert values.dtype == field.dtype, f"{field.name} is {values.dtype}, not {field.dtype}"
        assert values.shape == (rows, *field.shape), f"{field.name} has the shape {values.shape}, not {field.shape}"
        assert np.isfinite(values).all(), f"{field.name} is not finite"
        if field.size is not None:
            assert 0 <= values.min() <= values.max() < field.size, f"{field.name} has ids outside of its size"
