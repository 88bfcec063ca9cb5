"""Which model gives which format, and what `auto` makes of that."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import models

import shardline
from shardline import InputError
from shardline.models import choosing
from shardline.models.base import family_of
from shardline.models.gbdt import boosting
from shardline.models.matrix.layout import Matrix
from shardline.shards import Shards
from shardline.spec.export import candidates
from shardline.training.assignment import Assignment
from shardline.training.weighting import Weighting

MINIMAL = {"name": "m", "source": "unread.csv", "label": "y"}
FOREST = "sklearn.ensemble.RandomForestClassifier"


@pytest.mark.parametrize(
    ("sections", "formats"),
    [
        ({}, ("savedmodel", "onnx")),
        ({"train": {"model": "gbdt"}}, ("savedmodel", "onnx")),
        ({"train": {"framework": "pytorch"}}, ("onnx",)),
        ({"train": {"model": FOREST}}, ("onnx",)),
        ({"export": ["tflite", "tflite"]}, ("tflite", "onnx")),
        ({"export": ["keras", "savedmodel"]}, ("keras", "savedmodel")),
    ],
)
def test_the_formats_follow_the_model_and_one_takes_raw_rows(sections, formats):
    pipeline = shardline.load(MINIMAL | sections)
    assert pipeline.export == shardline.load(json.loads(pipeline.portable())).export == formats


@pytest.mark.parametrize(
    ("train", "export", "message"),
    [
        ({"framework": "torch"}, ["savedmodel", "onnx"], "export: .* savedmodel comes from .* or ensemble or gbdt"),
        ({}, "pt", "pt comes from a network with `framework: torch`"),
        ({"model": "gbdt"}, "tflite", "gbdt gives savedmodel, .*lightgbm.*; tflite comes from"),
        ({"model": "auto"}, "joblib", "joblib comes from a scikit-learn estimator"),
        ({"model": "auto"}, ["keras", "lightgbm"], "none of the candidates of `auto` gives all of keras, lightgbm"),
        ({"model": "gbtd"}, "onnx", "unknown model 'gbtd'; did you mean 'gbdt'?"),
        ({"model": "linear", "framework": "sklearn"}, "onnx", "linear is no scikit-learn estimator"),
        ({"model": FOREST, "warm_start": True}, "onnx", "train.warm_start: does not apply; .* is always fitted anew"),
        ({"model": "tabm", "options": {"k": 3}}, "onnx", "train.options: is not read by tabm"),
    ],
)
def test_a_pair_that_cannot_work_is_refused_when_the_file_is_loaded(train, export, message):
    with pytest.raises(InputError, match=message):
        shardline.load(MINIMAL | {"train": train, "export": export})


@pytest.mark.parametrize(
    ("export", "tried"),
    [("onnx", ["gbdt", "linear", "mlp", "tabm"]), ("tflite", ["linear", "mlp", "tabm"]), ("lightgbm", ["gbdt"])],
)
def test_auto_tries_the_models_that_give_the_formats(export, tried):
    pipeline = shardline.load(MINIMAL | {"train": {"model": "auto", "workers": 2}, "export": export})
    found = candidates(pipeline.train, pipeline.export)
    assert [(each.model, each.workers) for each in found] == [(name, 1 if name == "gbdt" else 2) for name in tried]


@pytest.mark.parametrize(("shape", "winner"), [(np.sum, "linear"), (np.prod, "gbdt")])
def test_auto_keeps_and_exports_the_lowest_validation_loss(child, tmp_path, shape, winner):
    x = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    table = pa.table({"a": x[:, 0], "b": x[:, 1], "cost": shape(x, axis=1)})
    train = {"model": "auto", "candidates": ["gbdt", "linear"], "epochs": 8, "options": {"num_iterations": 200}}
    run = child(models.run, models.pipeline(tmp_path, "regression", table, features={}, train=train, export="onnx"))
    details = run.steps["train"].manifest.details
    assert details["model"] == min(details["candidates"], key=details["candidates"].get) == winner
    assert json.loads(Path(run.model, "model.json").read_text())["model"] == winner
    assert np.abs(models.predictions(run.model, table) - shape(x, axis=1)).mean() < 0.05
    assert not list((tmp_path / "root").glob("_checkpoints/*/*"))


def test_the_first_candidate_stays_unless_another_wins_by_more_than_a_standard_error(child, shared):
    """Trees of 20 and 21 rounds differ on every row, and a gain that is claimed for the second is held against that."""
    transform = shardline.run(models.pipeline(shared), until="transform").steps["transform"].uri
    shards, fits = Shards(transform), []
    for rounds in (20, 21):
        recipe = models.prepared(shards, model="gbdt", options={"num_iterations": rounds})
        fits.append(
            family_of(recipe.settings).train(Assignment(pipeline="", recipe=recipe, shards=transform, folder=""))
        )
    table = Matrix.in_recipe(recipe).read(shards, "validation", Weighting())
    first, second = (np.log(np.abs(1 - table.labels - boosting.load(fit).predict(table.values))) for fit in fits)
    error = (first - second).std() / len(first) ** 0.5
    for gain, rounds in ((0.9, 20), (1.1, 21)):
        claimed = [fits[0], replace(fits[1], loss=fits[0].loss - gain * error)]
        kept, found = child(choosing.choose, claimed, transform, Weighting())
        assert (kept.position.schedule.best_epoch, found) == (rounds, pytest.approx(error))


def test_auto_needs_a_validation_split(shared):
    split = {"train": 0.9, "validation": 0, "test": 0.1}
    with pytest.raises(InputError, match="auto chooses on the validation split, which is empty"):
        shardline.run(models.pipeline(shared, split=split, train={"model": "auto"}))


def test_the_export_step_refuses_a_format_that_its_input_cannot_give(shared):
    trees = models.pipeline(shared, train={"model": "gbdt", "options": {"num_iterations": 2}})
    steps = shardline.run(trees, until="train").steps
    inputs = {name: steps[name].uri for name in ("ingest", "transform", "train")}
    with pytest.raises(InputError, match="cannot give it: gbdt gives savedmodel, .*; keras comes from"):
        shardline.step("export", models.pipeline(shared, export="keras"), inputs=inputs)


def test_the_table_in_the_docs_is_the_one_in_the_code():
    lines = Path(__file__).parents[2].joinpath("docs/reference/exports.md").read_text().splitlines()
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines if line.count("|") == 9][2:]
    documented = [{row[0] for row in rows if row[column] == "yes"} for column in range(3, 8)]
    columns = [{"framework": "tensorflow"}, {"framework": "torch"}]
    columns += [{"model": model} for model in ("gbdt", FOREST, "ensemble")]
    assert documented == [set(models.formats(**train)) for train in columns]


def test_auto_in_pytorch_needs_no_tensorflow_whatever_its_candidates():
    train = {"model": "auto", "framework": "torch", "candidates": ["gbdt"]}
    assert shardline.load({"name": "n", "source": "a.csv", "label": "y", "train": train}).export == ("onnx",)
