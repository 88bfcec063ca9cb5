"""The further models in real processes, where tests/models takes the short way."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import cli, data, models
from support.training import Trained

import shardline
from shardline import load_trained
from shardline.export.base import EXPORT_FORMATS

FRAMEWORKS = ["tensorflow", "torch"]
TABM = {"model": "tabm", "hidden": [8], "members": 3, "dropout": 0, **models.SMALL_NETWORK}

LAYER = """
import keras, tensorflow as tf

class Bessel(keras.layers.Layer):
    def call(self, x):
        return tf.math.bessel_i0e(x)

def build(spec):
    inputs = {field.name: keras.Input(field.shape, dtype=field.dtype) for field in spec.features}
    return keras.Model(inputs, keras.layers.Dense(spec.outputs)(Bessel()(inputs["size"])))
"""
WITHOUT_SHARDLINE = """
import json, sys, keras, numpy
from safetensors.numpy import load_file

folder = sys.argv[1]
features = json.load(open(f"{folder}/model.json"))["features"]
rows = {each["name"]: numpy.ones((2, *each["shape"]), each["dtype"]) for each in features}
model = keras.saving.load_model(f"{folder}/model.keras")
scores = model(rows).numpy()
model.set_weights([weights * 0 for weights in model.get_weights()])
model.set_weights([weights for _, weights in sorted(load_file(f"{folder}/model.safetensors").items())])
assert scores.shape == (2, 3, 2) and (model(rows).numpy() == scores).all()
assert not any(name.startswith("shardline") for name in sys.modules)
"""


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_two_workers_match_one_on_a_weighted_ensemble(tmp_path, framework):
    train = TABM | {"framework": framework, "class_weight": "balanced", "epochs": 1}
    pipeline = models.pipeline(tmp_path, label={"column": "late", "weight": "cost"}, train=train)
    runs = (shardline.run(pipeline, until="train", set={"train.workers": workers}) for workers in (1, 2))
    one, two = (Trained(run.steps["train"].uri) for run in runs)
    two.assert_equal_on(2)
    two.assert_like(one, 1e-3)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_ensemble_trained_in_16_bits_gives_every_format(tmp_path, framework):
    train = TABM | {"framework": framework, "precision": "mixed_bfloat16"}
    formats = [name for name in models.formats(framework=framework) if EXPORT_FORMATS[name].suits_scoring]
    run = shardline.run(models.pipeline(tmp_path, train=train, export=formats))
    assert run.metrics["auc"] > 0.95
    if framework == "tensorflow":
        subprocess.run([sys.executable, "-P", "-c", WITHOUT_SHARDLINE, run.model], check=True)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_auto_starts_the_published_candidate_warm_on_two_workers(tmp_path, framework):
    """It learns nothing more, so it must predict as before, although these rows would give other bins and ids."""
    first = shardline.run(models.night(tmp_path, 0, TABM | {"framework": framework}))
    still = {"model": "auto", "candidates": ["linear", "tabm"], "learning_rate": 1e-12, "epochs": 1, "workers": 2}
    second = shardline.run(models.night(tmp_path, 5, TABM | {"framework": framework} | still), until="train")
    details, rows = second.steps["train"].manifest.details, models.parcels(100, seed=9)
    assert (details["model"], details["warm_start"]) == ("tabm", 1)
    found = load_trained(second.steps["train"].uri).predict(rows)
    np.testing.assert_allclose(found, models.predictions(first.model, rows), atol=1e-5)


def test_a_whole_run_of_trees_imports_neither_framework_in_any_process(tmp_path):
    for name in ("tensorflow", "keras", "torch"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    file = data.churn_pipeline(tmp_path, train={"model": "gbdt"}, export=["onnx"])
    steps = cli.run_steps(file, env=os.environ | {"PYTHONPATH": path})
    assert steps["evaluate"]["metrics"]["auc"] > 0.95


def test_a_layer_that_a_format_cannot_hold_is_refused_before_training(tmp_path):
    (tmp_path / "mine.py").write_text(LAYER)
    train = {"model": f"{tmp_path}/mine.py:build", "gpus_per_worker": 99}  # Training would fail in another way.
    with pytest.raises(shardline.InputError, match="export: LiteRT cannot hold the network: .*BesselI0e"):
        shardline.run(models.pipeline(tmp_path, train=train, export=["savedmodel", "keras", "tflite"]))
