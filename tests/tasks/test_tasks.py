"""What every built-in task must do, in NumPy and in each framework."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from onnx import TensorProto, helper
from support.tasks import RANDOM, VALUES, fitted, losses_in, truth_of

import shardline
from shardline.compute import process
from shardline.export.formats.onnx_model import add_outputs
from shardline.scoring import predictions
from shardline.tasks.base import TASKS
from shardline.tasks.label import Label
from shardline.tasks.regression import Regression
from shardline.tensors.backends.onnx import IR_VERSION, OPSETS, Builder


@pytest.mark.parametrize("name", TASKS)
def test_a_task_is_guessed_for_its_values_and_measures_its_baseline(name):
    task = fitted(name)
    assert task.name == name
    labels = task.encode(VALUES[name])
    truth = truth_of(task, labels)
    assert not task.is_unknown(labels).any()
    assert np.isnan(task.encode(pa.nulls(1, VALUES[name].type))).all()
    assert labels.shape == (len(VALUES[name]), *task.label.field.shape)
    assert Label.model_validate_json(task.label.model_dump_json()) == task.label
    losses, _ = task.weighted_losses(truth, task.exact_scores(labels))
    assert losses == pytest.approx(0)
    baseline = task.baseline(len(truth))
    assert task.to_predictions(task.to_scores(baseline)) == pytest.approx(baseline)
    assert None not in [metric(truth, baseline) for metric in task.metrics.values()]
    assert not task.ranks_above_chance(truth.as_taken_by(task.ranks_above_chance), baseline, 0.95)
    assert task.is_comparable(task.label)
    assert task.align(baseline, task.label) == pytest.approx(baseline)


@pytest.mark.parametrize("name", TASKS)
def test_perfect_predictions_win_and_no_metric_that_compares_models_prefers_the_baseline(name):
    task = fitted(name)
    truth = truth_of(task, task.encode(VALUES[name]))
    perfect = task.to_predictions(task.exact_scores(truth.labels))
    gains = {
        name: metric.sign * (metric(truth, perfect) - metric(truth, task.baseline(len(truth))))
        for name, metric in task.metrics.items()
        if metric.compares
    }
    assert gains[task.main_metric(class_weighted=False)] > 0
    assert min(gains.values()) >= 0
    assert task.ranks_above_chance(truth.as_taken_by(task.ranks_above_chance), perfect, 0.95)
    assert task.curves(truth.as_taken_by(task.curves), perfect).model_dump(exclude_none=True)


@pytest.mark.parametrize("name", ["binary", "multiclass", "regression"])
def test_a_label_stores_only_the_fields_that_its_task_uses(name):
    assert set(fitted(name).label.model_dump()) == {"column", "task", "classes", "counts", "mean", "std", "double"}


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("rows", [0, 3])
def test_the_onnx_outputs_are_those_that_the_task_declares(name, rows):
    task = fitted(name)
    scores = np.sort(RANDOM.random((rows, task.logit_count), np.float32))
    builder = Builder()
    declared = add_outputs(builder, task, "scores")
    given = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", task.logit_count])
    graph = helper.make_graph(builder.nodes, "outputs", [given], declared, builder.initializers)
    model = helper.make_model(graph, opset_imports=OPSETS, ir_version=IR_VERSION)
    names = [output.name for output in task.outputs]
    tensors = onnxruntime.InferenceSession(model.SerializeToString()).run(names, {"scores": scores})
    outputs = dict(zip(names, tensors, strict=True))
    assert [tensor.shape for tensor in tensors] == [(rows, *output.shape) for output in task.outputs]
    assert outputs[task.predictions_name] == pytest.approx(task.to_predictions(scores))
    assert task.contradiction(outputs) is None
    assert len(predictions.table({}, [outputs], task)) == rows


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["tensorflow", "torch"])
def test_an_ensembles_loss_is_the_same_in_a_framework_as_in_numpy(framework, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    for in_framework, in_numpy in process.call(losses_in, framework):
        assert in_framework == pytest.approx(in_numpy, abs=1e-4)


def test_a_subclass_is_not_guessed_in_place_of_its_base():
    class Derived(Regression):
        name = "derived"

    assert (Regression.precedence, Derived.precedence) == (0, None)


@pytest.mark.parametrize(
    ("section", "problem"),
    [
        ({"label": {"column": "y", "task": "binery"}}, "label.task: unknown value 'binery'; did you mean 'binary'"),
        ({"gates": {"metric": "rsme"}}, "gates.metric: unknown value 'rsme'; did you mean 'rmse'"),
        ({"gates": {"thresholds": {"acuracy": 1}}}, "unknown value 'acuracy'; did you mean 'accuracy'"),
        ({"label": {"column": "y", "task": "binary"}, "gates": {"metric": "r2"}}, "a binary model has no r2"),
        ({"publish": {"uri": "models", "end_param": "until"}}, "publish.end_param: unknown parameter 'until'"),
    ],
)
def test_a_wrong_name_is_refused_with_the_nearest(section, problem):
    with pytest.raises(shardline.InputError, match=problem):
        shardline.load({"name": "rows", "source": "rows.csv", "label": "y"} | section)
