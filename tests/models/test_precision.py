"""Float32 loses nothing that a model needs, in features or in labels."""

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score
from support import models
from support.awkward import awkward_columns

import shardline
from shardline.shards import Shards
from shardline.tensors.inputs import as_numbers

ROWS = 3000
COLUMNS = awkward_columns(ROWS)
PARTS = np.resize(["test", "train", "train", "train", "validation"], ROWS)
TEST = PARTS == "test"
NOISE = np.random.default_rng(1).normal(size=ROWS)
TREES = {"model": "gbdt", "options": {"early_stopping_round": 20, "learning_rate": 0.1, "num_leaves": 8}}
SIGNAL = COLUMNS["one placeholder"][1]
QUICK_COLUMNS = ("one placeholder", "two clusters", "large integers")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def pipeline(folder, table, train, **sections):
    pq.write_table(table.append_column("part", pa.array(PARTS)), folder / "rows.parquet")
    settings = {"name": "precision", "root": str(folder / "root"), "source": str(folder / "rows.parquet"), "label": "y"}
    return settings | {"split": {"column": "part"}, "train": train, "export": ["onnx"]} | sections


def classified(name):
    values, signal = COLUMNS[name]
    return pa.table({"x": values, "y": signal + 0.4 * NOISE > 0.3})


def auc(model, table):
    test = table.filter(TEST)
    return roc_auc_score(test["y"], models.predictions(model, test)[:, 1])


def lightgbm_auc(table):
    """On the raw column, with the same settings."""
    raw = as_numbers(table["x"].combine_chunks())[:, None]
    truth = table["y"].to_numpy()
    train, validation = (lightgbm.Dataset(raw[rows], truth[rows]) for rows in (PARTS == "train", PARTS == "validation"))
    params = {"objective": "binary", "verbosity": -1, "num_threads": 1, **TREES["options"]}
    return roc_auc_score(truth[TEST], lightgbm.train(params, train, 500, [validation]).predict(raw[TEST]))


@pytest.mark.parametrize("name", [name if name in QUICK_COLUMNS else slow(name) for name in COLUMNS])
def test_trees_are_as_good_as_lightgbm_on_the_raw_column(tmp_path, name):
    table = classified(name)
    run = shardline.run(pipeline(tmp_path, table, TREES), until="export")
    assert auc(run.model, table) > max(0.85, lightgbm_auc(table) - 0.005)


@pytest.mark.parametrize("name", ["one placeholder", slow("half an hour")])
def test_the_file_that_init_writes_keeps_the_column_too(tmp_path, name):
    table = classified(name)
    source = pipeline(tmp_path, table, TREES)["source"]
    file = shardline.init(source, "y", tmp_path / "pipeline.yaml", set={"split.column": "part"})
    run = shardline.run(file, until="export", set={"train": TREES, "export": ["onnx"]})
    assert auc(run.model, table) > 0.9


@pytest.mark.parametrize(
    ("train", "features"),
    [
        slow({"model": "mlp", "framework": "torch", "hidden": [16], **models.SMALL_NETWORK}, {}),
        slow({"model": "tabm", "hidden": [16], "members": 2, **models.SMALL_NETWORK}, {}),
        slow({"model": "linear", **models.SMALL_NETWORK}, {"columns": {"x": ["robust"]}}),
        ({"model": "sklearn.linear_model.LogisticRegression"}, {}),
    ],
)
def test_one_wild_value_flattens_no_column_for_other_models(tmp_path, child, train, features):
    table = classified("one placeholder")
    assert auc(child(models.run, pipeline(tmp_path, table, train, features=features)).model, table) > 0.95


@pytest.mark.parametrize("format", ["tfrecord", "parquet", "npz", "hdf5", "netcdf"])
def test_shards_hold_a_label_far_from_zero_exactly(tmp_path, format):
    table = pa.table({"x": SIGNAL, "y": 1.7e12 + NOISE})
    run = shardline.run(pipeline(tmp_path, table, TREES, shards={"format": format}), until="transform")
    (rows,) = Shards(run.steps["transform"].uri).batches("test", ROWS)
    assert sorted(rows["y"]) == sorted(table["y"].to_numpy()[TEST])


def error(predicted, table):
    return np.abs(predicted - table["y"].to_numpy())[TEST].mean()


@pytest.mark.parametrize(
    ("train", "export"),
    [
        (TREES, ["onnx", "savedmodel", "lightgbm"]),
        ({"model": "linear", **models.SMALL_NETWORK}, ["savedmodel"]),
        slow({"model": "linear", "framework": "torch", **models.SMALL_NETWORK}, ["onnx"]),
        ({"model": "sklearn.linear_model.Ridge"}, ["onnx"]),
    ],
)
def test_a_label_far_from_zero_is_learnt(tmp_path, child, train, export):
    table = pa.table({"x": SIGNAL, "y": 1e9 + SIGNAL + 0.1 * NOISE})
    run = child(models.run, pipeline(tmp_path, table, train, export=export))
    assert error(child(models.predictions, run.model, table), table) < 0.12


def test_trees_are_exported_although_float64_rounds_their_sum(tmp_path):
    table = pa.table({"x": SIGNAL, "y": 1.7e12 + SIGNAL + 0.1 * NOISE})
    run = shardline.run(pipeline(tmp_path, table, TREES))
    assert error(models.predictions(run.model, table), table) < 0.12


@pytest.mark.slow
def test_trees_go_on_from_a_label_far_from_zero(tmp_path):
    train = {"model": "gbdt", "warm_start": True, "options": {"num_iterations": 8, "learning_rate": 0.1}}
    errors = []
    for noise in (NOISE, -NOISE):
        table = pa.table({"x": SIGNAL, "y": 1e9 + SIGNAL + 0.1 * noise})
        run = shardline.run(pipeline(tmp_path, table, train, publish=str(tmp_path / "models")))
        errors.append(error(models.predictions(run.model, table), table))
    assert run.steps["train"].manifest.details["warm_start"] == 1
    assert errors[1] < 0.6 * errors[0] < 0.3


@pytest.mark.parametrize(("offset", "wild"), [(0, 9999999999), (0, -1e30), (1e9, 0)])
def test_one_wild_label_gets_a_warning_whose_remedy_keeps_the_precision(tmp_path, offset, wild):
    labels = offset + SIGNAL + 0.1 * NOISE
    labels[1] = wild
    table = pa.table({"x": SIGNAL, "y": labels})
    train = {"model": "gbdt", "options": {"objective": "l1", "num_iterations": 100}}
    run = shardline.run(pipeline(tmp_path, table, train), until="export")
    assert any("wild values" in warning and "objective: l1" in warning for warning in run.warnings)
    assert error(models.predictions(run.model, table), table) < 0.12
