"""A ranking's metrics and losses, beside scikit-learn, LightGBM, SciPy and every order of tied rows."""

import itertools
import os
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
import pytest
from scipy.special import log_softmax
from sklearn.metrics import average_precision_score
from support.searches import sklearn_ndcgs
from support.tasks import group_losses_in

from shardline.compute import process
from shardline.tasks import groups
from shardline.tasks.rank_metrics import at_cutoff
from shardline.tasks.truth import Truth
from shardline.tasks.uncertainty import estimate


def random_truth(seed, rows=300, group_count=60):
    """With groups of one row, and groups with no relevant row."""
    random = np.random.default_rng(seed)
    labels = random.choice(4, rows, p=[0.7, 0.1, 0.1, 0.1]).astype(float)
    return Truth(labels, groups=random.integers(-group_count // 2, group_count // 2, rows)), random


@pytest.mark.parametrize("cutoff", [1, 3, 10])
@pytest.mark.parametrize("distinct_scores", [1, 3, 10**9])
def test_ndcg_is_scikit_learns_with_or_without_ties(cutoff, distinct_scores):
    truth, random = random_truth(cutoff)
    scores = random.integers(distinct_scores, size=len(truth)).astype(float)
    expected = sklearn_ndcgs(truth.labels, scores, truth.groups, cutoff)
    assert at_cutoff(cutoff)["ndcg"](truth, scores) == pytest.approx(expected.mean())


def test_ndcg_is_lightgbms_with_weights_on_groups_that_have_a_relevant_row():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=(40, 8))
    labels[:, 0] = 3
    weights = np.repeat(random.random(40), 8)
    values = random.normal(size=(320, 2))
    scores = random.normal(size=320)
    dataset = lightgbm.Dataset(values, labels.ravel(), weight=weights, group=[8] * 40, init_score=scores)
    booster = lightgbm.Booster({"objective": "lambdarank", "eval_at": 5, "verbosity": -1}, dataset)
    ((_, _, expected, *_),) = booster.eval_train()
    truth = Truth(labels.ravel(), weights, np.repeat(np.arange(40), 8))
    assert at_cutoff(5)["ndcg"](truth, scores) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_mrr_and_map_are_means_over_all_orders_of_the_ties(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=(3, 5)) * (random.random((3, 5)) < 0.6)
    labels[:, 0] = 1
    scores = random.integers(2, size=(3, 5)).astype(float)
    reciprocal_ranks = []
    precisions = []
    for relevant, tied in zip(labels > 0, scores, strict=True):
        for order in itertools.permutations(range(5)):
            ranks = 1 + np.flatnonzero(relevant[np.argsort(-(tied + np.array(order) / 10))])
            reciprocal_ranks.append(1 / ranks[0])
            precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    truth = Truth(labels.ravel(), groups=np.repeat([7, -2, 5], 5))
    assert at_cutoff(1)["mrr"](truth, scores.ravel()) == pytest.approx(np.mean(reciprocal_ranks))
    assert at_cutoff(1)["map"](truth, scores.ravel()) == pytest.approx(np.mean(precisions))


def test_map_is_scikit_learns_without_ties():
    truth, random = random_truth(0, group_count=2)
    scores = random.normal(size=len(truth))
    masks = [truth.groups == group for group in np.unique(truth.groups)]
    expected = np.mean([average_precision_score(truth.labels[rows] > 0, scores[rows]) for rows in masks])
    assert at_cutoff(10)["map"](truth, scores) == pytest.approx(expected)


def test_groups_that_no_order_can_improve_define_no_metric():
    truth = Truth(np.array([3.0, 0, 0]), groups=np.array([1, 2, 2]))
    assert [metric(truth, np.arange(3.0)) for metric in at_cutoff(10).values()] == [None] * 3


@pytest.mark.parametrize(("rows", "group_count"), [(4000, 400), (60_000, 600)], ids=["all", "sampled"])
def test_the_standard_error_is_that_of_a_mean_over_groups(rows, group_count):
    """Half of the groups are ranked well and half backwards, so their rows are far from independent."""
    truth, random = random_truth(0, rows, group_count)
    scores = truth.labels * np.where(truth.groups % 2, 1, -1) + random.random(rows)
    ndcgs = sklearn_ndcgs(truth.labels, scores, truth.groups)
    expected = ndcgs.std() / np.sqrt(len(ndcgs))
    assert estimate(at_cutoff(10)["ndcg"], truth, scores).error == pytest.approx(expected, rel=0.35)


def test_ids_that_spell_nearly_the_same_number_are_different_groups():
    ids = ["7", "07", "7.0", "1" * 30, "1" * 29 + "2", "1e999", "2e999"]
    plain = groups.of_rows(pa.table({"id": ids}), ["id"])
    assert len(set(plain)) == len(ids)
    encoded = pa.chunked_array([pa.array(ids[:3]).dictionary_encode(), pa.array(ids[3:]).dictionary_encode()])
    np.testing.assert_array_equal(groups.of_rows(pa.table({"id": encoded}), ["id"]), plain)


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["tensorflow", "torch"])
def test_a_networks_loss_is_the_softmax_cross_entropy_within_each_group(framework, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    labels = np.array([2, 0, 1, 0, 0, 3, 0, 1], np.float32)
    row_groups = np.array([9, 9, 9, -4, -4, 5, 2, 2])
    logits = np.random.default_rng(0).normal(size=(8, 2, 1)).astype(np.float32)
    logits[6:] -= 300  # Beside the others, the exponential of these is 0.
    expected = []
    for rows in np.split(np.arange(8), [3, 5, 6]):
        gains = 2 ** labels[rows, None] - 1
        expected += list(-gains / max(1, gains.sum()) * log_softmax(logits[rows, :, 0], axis=0))
    found = process.call(group_losses_in, framework, logits, labels, row_groups)
    np.testing.assert_allclose(found, expected, atol=1e-5)
