"""Models on a `text` feature: their accuracy, their exports, and that no row's scores have seen its own label."""

from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from support import models
from support.texts import tickets

import shardline
from shardline.errors import InputError
from shardline.models.matrix.layout import Matrix
from shardline.models.matrix.text_fitting import with_text_scores
from shardline.shards.loading import Shards
from shardline.store.artifact import Artifact
from shardline.training.weighting import Weighting

TICKETS = tickets()


def pipeline(folder, table, label, train, texts=("remarks",), **sections):
    pq.write_table(table, folder / "rows.parquet")
    return {
        "name": "tickets",
        "root": str(folder / "root"),
        "source": str(folder / "rows.parquet"),
        "label": label,
        "split": {"column": "part"},
        "features": {"columns": dict.fromkeys(texts, "text")},
        "train": train,
        "export": ["onnx"],
    } | sections


def part(table, name):
    return table.filter(pc.field("part") == name)


def accuracy(model, table):
    test = part(table, "test")
    classes = np.unique(table["topic"])
    return np.mean(classes[models.predictions(model, test).argmax(axis=1)] == test["topic"].to_numpy())


def peer_accuracy(table):
    train, test = (
        (rows["remarks"].fill_null("").to_pylist(), rows["topic"].to_pylist())
        for rows in (part(table, "train"), part(table, "test"))
    )
    return make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(*train).score(*test)


@pytest.mark.parametrize("topics", [2, 30])
def test_trees_are_as_accurate_as_tf_idf_with_logistic_regression(tmp_path, topics):
    table = tickets(rows=3000, topics=topics).drop(["cost", "size"])
    run = models.run(pipeline(tmp_path, table, "topic", {"model": "gbdt"}))
    assert accuracy(run.model, table) > peer_accuracy(table) - 0.015


@pytest.mark.parametrize(
    "train", [{"model": "gbdt"}, {"model": "ensemble", "trials": 1, "folds": 3}], ids=lambda train: train["model"]
)
def test_trees_learn_from_text_when_a_multiclass_label_has_two_classes(tmp_path, train):
    table = tickets(topics=2).drop(["cost"])
    run = models.run(pipeline(tmp_path, table, {"column": "topic", "task": "multiclass"}, train))
    assert accuracy(run.model, table) > peer_accuracy(table) - 0.03


@pytest.mark.slow
@pytest.mark.parametrize(
    "train",
    [
        {"model": "gbdt"},
        {"model": "sklearn.linear_model.LogisticRegression"},
        {"model": "ensemble", "trials": 2, "folds": 3},
        {"model": "mlp", "hidden": [16], **models.SMALL_NETWORK},
        {"model": "linear", "framework": "torch", **models.SMALL_NETWORK},
    ],
    ids=lambda train: train["model"],
)
def test_each_kind_of_model_learns_from_two_texts_and_exports_them(tmp_path, child, train):
    table = TICKETS.drop(["cost"]).append_column("other", tickets(seed=1)["remarks"])
    formats = [name for name in ("onnx", "savedmodel") if name in models.formats(**train)]
    run = child(models.run, pipeline(tmp_path, table, "topic", train, ("remarks", "other"), export=formats))
    assert accuracy(run.model, table) > peer_accuracy(table) - 0.25 > 0.4


@pytest.mark.parametrize("label", ["cost", {"column": "cost", "quantiles": [0.1, 0.5, 0.9]}], ids=["mean", "quantiles"])
def test_a_regression_learns_from_the_text_and_the_other_columns(tmp_path, label):
    table = TICKETS.drop(["topic"])
    run = models.run(pipeline(tmp_path, table, label, {"model": "gbdt"}))
    test = part(table, "test")
    predicted = np.median(models.predictions(run.model, test).reshape(len(test), -1), axis=1)
    assert np.std(predicted - test["cost"].to_numpy()) < 4.5  # The size alone leaves 5.


def test_a_train_row_s_scores_have_not_seen_its_label(tmp_path):
    noise = np.random.default_rng(7).integers(2, size=len(TICKETS))
    table = TICKETS.select(["remarks", "part"]).append_column("noise", pa.array(noise))
    run = models.run(pipeline(tmp_path, table, {"column": "noise", "task": "regression"}, {}), until="transform")
    shards = Shards(run.steps["transform"].uri)
    matrix = Matrix.of(shards, one_hot=False)
    matrix, held_out = with_text_scores(matrix, matrix.read(shards, "train", Weighting()), shards, seed=0)
    seen = matrix.read(shards, "train", Weighting())
    assert roc_auc_score(held_out.labels, held_out.values[:, 0]) < 0.56
    assert roc_auc_score(seen.labels, seen.values[:, 0]) > 0.75


@pytest.mark.parametrize("remarks", [[None] * 10, [f"word{row}" for row in range(10)]], ids=["empty", "no repeats"])
def test_a_tiny_table_with_no_known_word_still_gives_a_model(tmp_path, remarks):
    columns = {"remarks": pa.array(remarks, pa.string()), "topic": list("abcabbabab"), "part": TICKETS["part"][:10]}
    table = pa.table(columns)
    run = models.run(pipeline(tmp_path, table, "topic", {"model": "gbdt"}))
    np.testing.assert_allclose(models.predictions(run.model, table).sum(axis=1), 1, atol=1e-6)


def test_only_a_model_with_text_needs_the_newer_opset_and_none_needs_a_locale(tmp_path):
    for features, opset in (({"columns": {"remarks": "text"}}, 20), ({}, 18)):
        run = models.run(pipeline(tmp_path, TICKETS.drop(["cost"]), "topic", {"model": "gbdt"}, features=features))
        model = onnx.load(Path(run.model, "model.onnx"))
        assert {each.domain: each.version for each in model.opset_import} == {"": opset, "ai.onnx.ml": 2}
        assert "StringNormalizer" not in {node.op_type for node in model.graph.node}


@pytest.mark.slow
def test_trees_on_text_start_anew_each_night(tmp_path):
    train = {"model": "gbdt", "warm_start": True}
    for seed in (0, 1):
        table = tickets(seed=seed).drop(["cost"])
        run = shardline.run(pipeline(tmp_path, table, "topic", train, publish={"uri": str(tmp_path / "models")}))
    assert "are fitted anew each time" in " ".join(Artifact.open(run.steps["train"].uri).manifest.notices)
    assert "identifier" not in Artifact.open(run.steps["validate"].uri).manifest.model_dump_json()


def test_a_file_of_trees_alone_is_refused_on_loading(tmp_path):
    with pytest.raises(InputError, match="lightgbm file cannot go with the op `text`"):
        shardline.load(pipeline(tmp_path, TICKETS, "topic", {"model": "gbdt"}, export=["lightgbm"]))
