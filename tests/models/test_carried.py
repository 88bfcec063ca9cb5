"""The group and the time that shards carry for a model that cuts folds."""

import numpy as np
import pyarrow as pa
import pytest
from support import models

import shardline
from shardline.models.base import FAMILIES
from shardline.models.ensemble.folds import assign_folds
from shardline.models.matrix.layout import Matrix
from shardline.shards import Shards
from shardline.shards.formats import FORMATS
from shardline.training.weighting import Weighting

ROW = np.arange(400)
# Microseconds apart, on both sides of 1970 and far from it, which no float would keep in order.
TIMES = np.where(ROW < 200, -(10**15), 10**15) + ROW
TABLE = pa.table({"row": ROW, "group": ROW // 8, "time": pa.array(TIMES, pa.timestamp("us")), "late": ROW % 3 == 0})
SECTIONS = {"label": "late", "features": {"columns": {"row": []}}, "train": {"model": "gbdt"}}


def transformed(folder, **sections):
    settings = models.pipeline(folder, **{"table": TABLE} | SECTIONS | sections)
    return shardline.run(settings, until="transform").steps["transform"]


def train_table(step):
    """The train split, and each of its rows' place in the source."""
    shards = Shards(step.uri)
    matrix = Matrix.of(shards, one_hot=False)
    table = matrix.read(shards, "train", Weighting())
    return table, table.values[:, matrix.names.index("row")].astype(int)


def test_the_key_is_carried_only_for_a_model_that_cuts_folds(tmp_path, monkeypatch):
    plain = transformed(tmp_path, split={"key": "group"})
    assert train_table(plain)[0].groups is None

    monkeypatch.setattr(FAMILIES["gbdt"], "cross_validates", True)
    carrying = transformed(tmp_path, split={"key": "group"})
    assert carrying.manifest.key != plain.manifest.key
    assert Shards(carrying.uri).schema.inputs == Shards(plain.uri).schema.inputs
    table, rows = train_table(carrying)
    assert table.times is None
    np.testing.assert_array_equal(table.groups[:, None] == table.groups, rows[:, None] // 8 == rows // 8)


@pytest.mark.parametrize("format", FORMATS)
def test_times_are_exact_in_every_format(tmp_path, monkeypatch, format):
    monkeypatch.setattr(FAMILIES["gbdt"], "cross_validates", True)
    split = {"time": "time", "test": "2001-09-09T01:46:40.000350"}
    table, rows = train_table(transformed(tmp_path, split=split, shards={"format": format}))
    assert len(table) == 350
    assert table.groups is None
    np.testing.assert_array_equal(table.times, TIMES[rows])


def test_the_folds_of_a_ranking_follow_a_key_that_holds_several_groups(tmp_path):
    table = pa.table({"row": ROW, "user": ROW // 16, "query": ROW // 4 % 4, "clicked": ROW % 3 == 0})
    label = {"column": "clicked", "group": ["user", "query"]}
    step = transformed(tmp_path, table=table, label=label, split={"key": "user"}, train={"model": "ensemble"})
    assert [field.name for field in Shards(step.uri).schema.inputs] == ["row"]

    train, rows = train_table(step)
    folds = assign_folds(train, folds=4, seed=0)
    users = set(rows // 16)
    assert len(set(zip(rows // 16, folds, strict=True))) == len(users)
    assert len(set(train.groups)) == 4 * len(users)
