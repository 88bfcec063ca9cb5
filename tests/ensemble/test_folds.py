"""Folds keep apart what the pipeline's split keeps apart."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.errors import SettingError
from shardline.models.ensemble.folds import assign_folds
from shardline.models.matrix.table import Table
from shardline.tasks.label import Label

NUMBER = Label(column="y", task="regression")
CLASSES = Label(column="y", task="binary", classes=("no", "yes"))


def table_of(rows, labels=None, label=NUMBER, **carried):
    values = np.arange(rows, dtype=np.float32)[:, None]
    return Table(values, np.zeros(rows) if labels is None else labels, None, label, **carried)


def folds_of_each(units, folds):
    return [len(set(folds[units == unit])) for unit in np.unique(units)]


def test_the_rows_of_a_key_share_a_fold():
    keys = np.random.default_rng(0).integers(-(2**62), 2**62, 40).repeat(5)
    folds = assign_folds(table_of(200, groups=keys), 4, seed=0)
    assert set(folds_of_each(keys, folds)) == {1}
    assert np.bincount(folds).tolist() == [50] * 4


@given(st.lists(st.integers(1, 200), min_size=5, max_size=30))
def test_folds_by_time_follow_each_other_and_none_is_empty(rows_by_moment):
    times = np.random.default_rng(0).permutation(np.repeat(np.arange(len(rows_by_moment)), rows_by_moment))
    folds = assign_folds(table_of(len(times), times=times), 5, seed=0)
    assert (np.diff(folds[np.argsort(times)]) >= 0).all()
    assert set(folds_of_each(times, folds)) == {1}
    assert set(folds) == set(range(5))


def test_folds_by_time_have_as_many_rows():
    folds = assign_folds(table_of(600, times=np.arange(600) ** 2), 6, seed=0)
    assert np.bincount(folds).tolist() == [100] * 6


def test_rows_that_are_alike_are_in_every_fold():
    """Otherwise a fold would hold out a cell's positive rows while its negative ones are learnt."""
    cell, labels = np.random.default_rng(0).integers(2, size=(2, 900))
    folds = assign_folds(Table(cell[:, None].astype(np.float32), labels, None, CLASSES), 6, seed=0)
    assert folds_of_each(2 * cell + labels, folds) == [6] * 4


@pytest.mark.parametrize("carried", [{}, {"times": np.arange(600)}])
def test_each_fold_has_as_many_rows_that_have_weight(carried):
    weights = (np.arange(600) >= 480).astype(np.float32)
    folds = assign_folds(replace(table_of(600, **carried), weights=weights), 6, seed=0)
    assert np.bincount(folds, weights).tolist() == [20] * 6


def test_a_rare_class_is_dealt_out_evenly():
    labels = (np.arange(1200) < 6).astype(np.int64)
    folds = assign_folds(table_of(1200, labels, CLASSES), 6, seed=3)
    assert sorted(folds[labels == 1]) == list(range(6))


def test_the_seed_decides_the_folds():
    first, again, other = (assign_folds(table_of(100), 5, seed).tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_too_few_keys_are_refused():
    with pytest.raises(SettingError, match="have 2 distinct keys, too few for 3 folds"):
        assign_folds(table_of(10, groups=np.arange(10) % 2), 3, seed=0)
