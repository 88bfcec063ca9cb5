"""Every model, on every kind of label, in every format that it gives."""

import json
from pathlib import Path
from typing import get_args

import numpy as np
import onnx
import pytest
from support import models

from shardline.export import parity
from shardline.export.formats import FORMATS
from shardline.spec.formats import GIVES, ExportFormat
from shardline.spec.train import NETWORKS, BuiltIn, TrainSettings

LAYERS = {"linear": {}, "mlp": {"hidden": [16]}, "tabm": {"hidden": [16], "members": 3, "bins": 4}}
MODELS = {
    **{
        f"{model}-{framework}": {"model": model, "framework": framework, **models.SMALL_NETWORK, **LAYERS[model]}
        for framework in ("tensorflow", "torch")
        for model in NETWORKS
    },
    "gbdt": {"model": "gbdt", "options": {"num_iterations": 80, "learning_rate": 0.2}},
    "sklearn": {"model": "sklearn.ensemble.RandomForest{kind}", "options": {"n_estimators": 20}},
}
NATIVE = {
    "tensorflow": "keras.Model",
    "torch": "torch.Module",
    "lightgbm": "lightgbm.Booster",
    "sklearn": "sklearn.BaseEstimator",
}


def test_no_model_or_format_is_left_out():
    assert {name.partition("-")[0] for name in MODELS} > set(get_args(BuiltIn))
    assert set(FORMATS) == set(get_args(ExportFormat)) == {name for names in GIVES.values() for name in names}
    assert NATIVE.keys() == GIVES.keys()


@pytest.mark.parametrize("task", models.LABELS)
@pytest.mark.parametrize("name", MODELS)
def test_a_model_learns_and_gives_each_of_its_formats(child, shared, name, task):
    kind = "Regressor" if task == "regression" else "Classifier"
    train = MODELS[name] | {"model": MODELS[name]["model"].format(kind=kind)}
    library = TrainSettings(**train).library
    run = child(models.run, models.pipeline(shared, task, train=train, export=GIVES[library]))

    description = json.loads(Path(run.model, "model.json").read_text())
    differences = description["parity"]["largest_difference"]
    assert list(differences) == list(description["formats"]) == list(GIVES[library])
    assert max(differences.values()) <= parity.TOLERANCE
    assert all(Path(run.model, path).exists() for path in description["formats"].values())
    assert {node.domain for node in onnx.load(f"{run.model}/model.onnx").graph.node} <= {"", "ai.onnx.ml"}

    # Without any one of the four columns, neither figure could be reached.
    unseen = models.parcels(500, seed=1)
    found, truth = models.predictions(run.model, unseen), unseen[models.LABELS[task]].to_numpy()
    if task == "regression":
        assert 1 - np.mean((found - truth) ** 2) / truth.var() > 0.9
    else:
        accuracy = np.mean(np.array(description["classes"])[found.argmax(axis=1)] == truth)
        assert accuracy > (0.88 if task == "binary" else 0.8)

    kinds, native = child(models.loaded_back, run.model, unseen)
    assert NATIVE[library] in kinds
    np.testing.assert_allclose(native, found, rtol=0, atol=1e-5 * description["label"]["std"])

    history = json.loads(Path(run.steps["train"].uri, "history.json").read_text())
    assert history["epochs"][history["best_epoch"] - 1]["validation_loss"] == history["best_loss"]
    assert list(run.steps["train"].manifest.details["candidates"].values()) == [
        pytest.approx(history["best_loss"], 1e-4)
    ]
