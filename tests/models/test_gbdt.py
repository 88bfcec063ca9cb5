"""Trees: the exports against LightGBM itself, and the options."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
from onnx import TensorProto, helper
from support import models

import shardline
from shardline import InputError, load_trained
from shardline.features.schema import Label
from shardline.models.gbdt import boosting, forest_onnx, forest_tensorflow
from shardline.models.gbdt.forest import Forest
from shardline.tasks.base import task_of
from shardline.tensors.backends.onnx import IR_VERSION, OPSETS, Builder


def train(shared, task="binary", table=None, **settings):
    pipeline = models.pipeline(shared, task, table, train={"model": "gbdt", **settings}, export="onnx")
    return shardline.run(pipeline, until="train").steps["train"]


def in_onnx(forest, rows):
    builder = Builder()
    output = onnx.ValueInfoProto(name=forest_onnx.scores(builder, forest, "rows"))
    inputs = [helper.make_tensor_value_info("rows", TensorProto.FLOAT, [None, 2])]
    graph = helper.make_graph(builder.nodes, "trees", inputs, [output], builder.initializers)
    model = helper.make_model(graph, opset_imports=OPSETS, ir_version=IR_VERSION)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"rows": rows})[0]


@pytest.mark.parametrize(
    ("objective", "rounds"), [("binary", 30), ("multiclass", 10), ("regression", 700), ("gamma", 30)]
)
def test_both_forms_match_lightgbm_at_every_threshold_and_every_id(objective, rounds):
    random = np.random.default_rng(0)
    # Neighbouring float32 values, between which a threshold has no float32 of its own.
    x = np.append(random.normal(size=4000), 1 + random.integers(0, 8, 2000) * 2.0**-23).astype(np.float32)
    ids = random.zipf(1.2, len(x)) % 300
    signal = np.sin(x.view(np.int32) % 8 * (abs(x - 1) < 1e-5) + x) + random.normal(size=300)[ids]
    if objective in ("binary", "multiclass"):
        truth = np.digitize(signal, [0] if objective == "binary" else [-0.5, 0.5])
        label = Label(column="y", task=objective, classes=tuple(map(str, np.unique(truth))))
    else:
        truth = 1e5 + signal if objective == "regression" else np.exp(signal / 2)
        label = Label(column="y", task="regression", mean=truth.mean(), std=truth.std())
    params = {"objective": objective, "num_class": 3 if objective == "multiclass" else 1, "num_leaves": 12}
    params |= {"min_data_per_group": 5, "cat_smooth": 1, "num_threads": 1, "verbosity": -1}
    table = lightgbm.Dataset(np.stack([x, ids], axis=1, dtype=np.float32), truth, categorical_feature=[1])
    booster = lightgbm.train(params, table, rounds)
    forest = Forest.parse(booster.model_to_string(), label)
    assert max(len(forest.ids(node)) for node in forest.sets) > 10

    edges = np.unique(forest.threshold[np.isfinite(forest.threshold)])
    tried = np.concatenate([edges, np.nextafter(edges, np.float32(9)), np.nextafter(edges, np.float32(-9)), x[-1500:]])
    tried_ids = np.arange(len(tried)) % 331 - 1
    rows = np.stack([tried, tried_ids], axis=1, dtype=np.float32)
    predicted = booster.predict(rows)
    if objective == "binary":
        predicted = np.stack([1 - predicted, predicted], axis=1)
    expected = task_of(label).to_scores(predicted)
    np.testing.assert_allclose(boosting.scores([booster], rows, label), expected, atol=1e-9)
    for same in (forest, Forest.weighted_sum([forest, forest], [0.25, 0.75])):
        np.testing.assert_allclose(in_onnx(same, rows), expected, rtol=3e-7, atol=1e-6)
    np.testing.assert_allclose(forest_tensorflow.scores(forest, rows), expected, atol=1e-6)
    assert forest_tensorflow.scores(forest, rows[:0]).shape == expected[:0].shape


def test_training_stops_early_keeps_the_best_round_and_repeats_on_any_number_of_threads(shared):
    one, two = (train(shared, options={"n_jobs": threads, "early_stopping_rounds": 7}) for threads in (1, 2))
    history = json.loads(Path(one.uri, "history.json").read_text())
    assert len(history["epochs"]) == history["best_epoch"] + 7
    first, second = (load_trained(each.uri).model for each in (one, two))
    assert first.num_trees() == history["best_epoch"]
    assert first.dump_model()["tree_info"] == second.dump_model()["tree_info"]


def test_a_quantile_objective_reaches_the_export(shared):
    options = {"objective": "quantile", "alpha": 0.9, "n_estimators": 60}
    pipeline = models.pipeline(shared, "regression", train={"model": "gbdt", "options": options}, export="onnx")
    rows = models.parcels(seed=1)
    below = rows["cost"].to_numpy() < models.predictions(shardline.run(pipeline, until="export").model, rows)
    assert 0.8 < below.mean() < 0.97


def test_no_tree_splits_between_zero_and_its_rounding_error(tmp_path):
    """At noon, NumPy's sine is 1e-16 and ONNX Runtime's is 0."""
    hours = np.arange(2400)
    table = pa.table({"at": pa.array(hours * 3600, pa.timestamp("s")), "cost": (hours % 24 == 12) * 1.0})
    sections = {
        "features": {"columns": {"at": [{"cyclical": "day"}]}},
        "label": {"column": "cost", "task": "regression"},
    }
    pipeline = models.pipeline(tmp_path, table=table, train={"model": "gbdt"}, export="onnx", **sections)
    run = shardline.run(pipeline, until="export", set={"train.options": {"num_iterations": 30, "learning_rate": 0.5}})
    np.testing.assert_allclose(models.predictions(run.model, table[:48]), table["cost"][:48], atol=0.05)


def test_trees_with_no_split_and_a_table_with_no_validation_rows_still_export(tmp_path):
    table = pa.table({"x": [1.0] * 40, "late": ["yes", "no", "no", "no"] * 10})
    sections = {"features": {}, "split": {"train": 1, "validation": 0, "test": 0}, "train": {"model": "gbdt"}}
    run = shardline.run(models.pipeline(tmp_path, table=table, export="onnx", **sections), until="export")
    np.testing.assert_allclose(models.predictions(run.model, table[:1]), [[0.75, 0.25]], atol=1e-6)


def test_settings_of_the_networks_get_a_notice(shared):
    (notice,) = train(shared, epochs=3, hidden=[4], options={"num_iterations": 2}).manifest.notices
    assert "gbdt does not use `train.epochs`, `train.hidden`" in notice


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"num_leafs": 3}}, "train.options.num_leafs: unknown LightGBM parameter .* did you mean"),
        ({"options": {"linear_trees": True}}, "the exports cannot express it"),
        ({"options": {"boosting_type": "dart"}}, "must be gbdt"),
        ({"options": {"objective": "poisson"}}, "unknown binary objective 'poisson'"),
        ({"options": {"n_estimators": "many"}}, "must be a whole number"),
        ({"options": {"num_leaves": 1}}, "LightGBM says: .*num_leaves"),
        ({"workers": 2}, "train.workers: is for networks"),
    ],
)
def test_what_cannot_work_is_refused(shared, settings, message):
    with pytest.raises(InputError, match=message):
        train(shared, **settings)
