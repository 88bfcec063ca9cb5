"""Class and row weights, on a table where the best prediction is a weighted mean that can be worked out by hand."""

import numpy as np
import pyarrow as pa
import pytest
from support import models

import shardline
from shardline import InputError
from shardline.export.model import Model
from shardline.shards import Shards
from shardline.spec.train import TrainSettings
from shardline.training.weighting import Weighting

ROW = np.arange(1600)
# In each split, a quarter of each group is late. Late rows weigh three times as much in group a.
LATE, GROUP = ROW % 4 == 0, np.where(ROW // 4 % 2, "a", "b")
TABLE = pa.table(
    {
        "group": GROUP,
        "late": np.where(LATE, "yes", "no"),
        "share": np.where(LATE & (GROUP == "a"), 3000, 1000),
        "part": np.where(ROW < 1200, "train", np.where(ROW < 1520, "validation", "test")),
    }
)
NETWORK = {"batch_size": 1200, "learning_rate": 0.02, "epochs": 60, "patience": 20}
TRAINERS = {
    "tensorflow": {"model": "linear", **NETWORK, "batch_size": 300, "learning_rate": 0.01},
    "torch": {"model": "tabm", "framework": "torch", "hidden": [], "members": 2, **NETWORK},
    "gbdt": {"model": "gbdt", "options": {"bagging_freq": 0, "learning_rate": 0.3}},
    "sklearn": {"model": "sklearn.linear_model.LogisticRegression"},
}


@pytest.fixture(scope="module")
def weighted(tmp_path_factory):
    label = {"column": "late", "weight": "share"}
    folder = tmp_path_factory.mktemp("weights")
    return models.pipeline(folder, table=TABLE, label=label, features={}, split={"column": "part"}, export="onnx")


@pytest.mark.parametrize("trainer", TRAINERS)
def test_each_trainer_minimises_the_loss_weighted_by_row_and_class(child, weighted, trainer):
    run = child(models.run, weighted | {"train": TRAINERS[trainer] | {"class_weight": {"yes": 2}}})
    assert [input.column for input in Model.open(run.model).description.inputs] == ["group"]
    found = models.predictions(run.model, pa.table({"group": ["a", "b"]}))[:, 1]
    np.testing.assert_allclose(found, [6 / 9, 2 / 5], atol=0.02)
    loss = -(6 * np.log(6 / 9) + 3 * np.log(3 / 9) + 2 * np.log(2 / 5) + 3 * np.log(3 / 5)) / 14
    assert run.steps["train"].manifest.details["best_loss"] == pytest.approx(loss, abs=1e-3)


def test_balanced_gives_each_class_the_same_total_and_the_loaders_give_the_weights(weighted):
    shards = Shards(shardline.run(weighted, until="transform").steps["transform"].uri)
    (rows,) = shards.batches("train", 1200)
    assert set(rows[shards.schema.weight]) == {1000, 3000}
    weights = Weighting.fit(TrainSettings(class_weight="balanced"), shards).of(rows, shards.schema, "train")
    assert np.bincount(rows["late"], weights) == pytest.approx([600, 600])


def test_the_weight_column_can_be_a_feature_too(weighted):
    features = {"columns": {"share": ["vocabulary"]}}
    shards = Shards(shardline.run(weighted | {"features": features}, until="transform").steps["transform"].uri)
    assert [field.name for field in shards.schema.inputs] == ["group", "share"]
    assert set(shards.sample()[shards.schema.weight]) == {1000, 3000}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label.weight": "shar"}, "label.weight: unknown column 'shar'; did you mean 'share'?"),
        ({"label.weight": "group"}, "column 'group' is .*, and weights are numbers"),
        ({"label.weight": "w", "source.derive": {"w": "share - 2000"}}, "'w' is negative in 1,400 labelled rows"),
        ({"label.weight": "w", "source.derive": {"w": "nullif(share, 3000)"}}, "'w' is missing in 200 labelled rows"),
        ({"label.weight": "w", "source.derive": {"w": "part = 'train'"}}, "0 in every row of the validation split"),
        ({"train.class_weight": {"yess": 2}}, "train.class_weight.yess: unknown class 'yess'"),
        ({"train.class_weight": "balanced", "label": {"column": "share", "task": "regression"}}, "has no classes"),
    ],
)
def test_wrong_weights_are_refused(weighted, changes, message):
    with pytest.raises(InputError, match=message):
        shardline.run(weighted | {"source": {"uri": weighted["source"]}}, set=changes)
