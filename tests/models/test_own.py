"""Users' estimators, and users' networks in the formats that record their structure."""

import json
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pyarrow as pa
import pytest
from support import models

import shardline
from shardline import InputError, load_trained

PIPELINE = """
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

def build(spec, alpha):
    assert spec.label.task == "regression"
    return make_pipeline(StandardScaler(), Ridge(alpha))
"""


def own(folder, code, **train):
    (folder / "mine.py").write_text(code)
    return {"model": f"{folder}/mine.py:build", **train}


def test_a_pipeline_of_ones_own_gives_a_joblib_that_answers_in_the_labels_units(child, shared, tmp_path):
    train = own(tmp_path, PIPELINE, framework="sklearn", options={"alpha": 0.1})
    run = child(models.run, models.pipeline(shared, "regression", train=train, export=["onnx", "joblib"]))
    rows = models.parcels(200, seed=1)
    matrix = load_trained(run.model).inputs(rows.to_pandas())
    names = [feature["name"] for feature in json.loads(Path(run.model, "model.json").read_text())["features"]]
    assert len(names) == matrix.shape[1]
    assert names[-2:] == ["size.0", "size.1"]
    found = joblib.load(f"{run.model}/model.joblib").predict(matrix)
    np.testing.assert_allclose(found, models.predictions(run.model, rows), atol=0.01)
    assert np.median(np.abs(found - rows["cost"].to_numpy())) < 5


def test_a_wild_input_cannot_make_an_estimator_overflow(child, tmp_path):
    mass = np.linspace(0, 3, 300)
    table, train = (
        pa.table({"mass": mass, "cost": 5 + np.exp(mass / 3)}),
        {"model": "sklearn.linear_model.PoissonRegressor"},
    )
    run = child(models.run, models.pipeline(tmp_path, "regression", table, features={}, train=train))
    near, far, wild = models.predictions(run.model, pa.table({"mass": [4, 7, 1e30]}))
    assert near < far == wild < 20


def test_no_pickle_is_written_unasked_and_a_class_that_training_never_saw_gets_0(child, tmp_path):
    table = models.parcels(300)
    parts = np.where(table["grade"].to_numpy() == "low", "test", "train")
    sections = {"split": {"column": "part"}, "train": {"model": "sklearn.linear_model:LogisticRegression"}}
    run = child(models.run, models.pipeline(tmp_path, "multiclass", table.append_column("part", [parts]), **sections))
    assert (models.predictions(run.model, table).max(axis=0) > 0).tolist() == [True, False, True]
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".joblib", ".pkl")]
    with zipfile.ZipFile(f"{run.steps['train'].uri}/network/estimator.skops") as stored:
        assert {Path(name).suffix for name in stored.namelist()} == {".json", ".npy"}


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ({"model": "sklearn.linear_model.Ridge"}, "a binary label needs a classifier, not Ridge"),
        ({"model": "sklearn.svm.LinearSVC"}, "LinearSVC gives no probabilities"),
        ({"model": "sklearn.dummy.DummyClassifier"}, "skl2onnx has no converter for DummyClassifier"),
        ({"model": "sklearn.tree.Oak"}, "scikit-learn has no sklearn.tree.Oak"),
        ({"model": "sklearn.naive_bayes.GaussianNB", "options": {"depth": 1}}, "train.options: .*'depth'"),
        ({"model": "sklearn.tree.DecisionTreeClassifier", "options": {"max_depth": -1}}, "says: The 'max_depth'"),
        ({"model": "sklearn.neighbors.KNeighborsClassifier", "class_weight": "balanced"}, "takes no weights"),
    ],
)
def test_an_estimator_that_cannot_work_is_refused_before_it_is_fitted(child, shared, train, message):
    with pytest.raises(InputError, match=message):
        child(models.run, models.pipeline(shared, train=train))


def test_loading_back_says_what_is_wrong(shared):
    trees = models.pipeline(shared, train={"model": "gbdt", "options": {"num_iterations": 2}})
    steps = shardline.run(trees, until="train").steps
    with pytest.raises(InputError, match="is the artifact of ingest; a model is in that of train or export"):
        load_trained(steps["ingest"].uri)
    with pytest.raises(InputError, match="the rows lack columns that the model needs: 'carrier'"):
        load_trained(steps["train"].uri).predict(models.parcels(3).drop("carrier"))
