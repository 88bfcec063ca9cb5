"""Measuring how long ONNX Runtime takes for one row on one core."""

import statistics
import time
from collections.abc import Mapping, Sequence

import numpy as np
import onnxruntime
from onnx import helper

from shardline.features.plan import Plan
from shardline.models.ensemble.predictor import EnsemblePredictor
from shardline.models.fit import Fit
from shardline.shards.loading import Shards
from shardline.store.artifact import Artifact
from shardline.tensors import expr
from shardline.tensors.backends.arrow import Array
from shardline.tensors.backends.onnx import OPSETS, Builder, Name, model_of
from shardline.tensors.stacking import stacked
from shardline.training.assignment import Assignment
from shardline.training.model_spec import ModelSpec

_ROWS = 101
_LOG_ERRORS_ONLY = 3

Row = Mapping[str, Array]
"""A batch of one, by the graph's inputs."""


class Stopwatch:
    """With no raw rows at hand, it times the features on a row of missing values, and the rest on the shards'."""

    def __init__(self, assignment: Assignment) -> None:
        shards = Shards(assignment.shards)
        self._spec = ModelSpec.of(shards)
        sample = shards.sample()
        features = {f"raw_{place}": sample[field.name] for place, field in enumerate(shards.schema.inputs)}
        places = np.arange(_ROWS) % len(sample[shards.schema.label.column])
        self._rows = [{name: values[[place]] for name, values in features.items()} for place in places]
        self.feature_seconds = _time_features(Plan.of(Artifact.open(assignment.shards)))
        """How long the features take for a row."""

    def time(self, fit: Fit) -> float:
        """The seconds from the features to the scores."""
        predictor = EnsemblePredictor(fit.recipe, self._spec)
        predictor.load(fit)
        builder = Builder()
        scores = builder.splice(predictor.to_onnx(OPSETS[0].version), "network", list(self._rows[0]))
        return _median_seconds(builder, scores, self._rows)


def _time_features(plan: Plan) -> float:
    """0 for features that ONNX cannot compute."""
    outputs = list(plan.serving.outputs.values())
    if expr.hashes_text(outputs) or (plan.module and plan.module.onnx_problem):
        return 0
    row = {}
    for raw in plan.inputs:
        is_text = raw.dtype == "string"
        row[raw.name] = np.full((1, *raw.shape), "" if is_text else np.nan, object if is_text else float)
    builder = Builder()
    features = builder.build(stacked(outputs, plan.inputs))
    return _median_seconds(builder, features, [row] * _ROWS)


def _median_seconds(builder: Builder, outputs: Sequence[Name], rows: Sequence[Row]) -> float:
    inputs = []
    for name, values in rows[0].items():
        inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape))
    results = [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(outputs)]
    graph = helper.make_graph(builder.nodes, "timed", inputs, results, builder.initializers)
    model = model_of(graph)

    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ERRORS_ONLY
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    seconds = []
    for row in rows:
        started = time.perf_counter()
        session.run(None, dict(row))
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)
