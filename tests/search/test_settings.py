"""What the pipeline file takes under `train.search`, `budget` and `trials`."""

import re

import pytest

import shardline
from shardline import InputError

RATES = {"learning_rate": {"low": 0.001, "high": 0.1, "log": True}}


def load(**train):
    return shardline.load({"name": "shop", "source": "unread.csv", "label": "sold", "train": train})


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ({"search": RATES}, "train.search: needs `budget`"),
        ({"budget": "1m"}, "train.budget: limits a search, and mlp has none"),
        ({"model": "gbdt", "trials": 5}, "train.trials: limits a search, and gbdt has none"),
        ({"model": "auto", "search": RATES, "trials": 5}, "train.search: is not for auto"),
        ({"model": "auto", "budget": 60}, "train.budget: is not for auto"),
        ({"search": RATES, "trials": 5, "warm_start": True}, "train.search: cannot go with `warm_start`"),
        ({"search": RATES, "budget": "soon"}, "train.budget: 'soon' is not a duration"),
        ({"search": RATES, "budget": 0}, "train.budget: must be greater than 0"),
        ({"search": RATES, "trials": 0}, "train.trials: must be greater than or equal to 1"),
        (
            {"model": "gbdt", "search": {"options": RATES}, "trials": 5, "gpus_per_worker": 1},
            "train.gpus_per_worker: is for networks",
        ),
    ],
)
def test_a_search_that_cannot_work_is_refused(train, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(**train)


@pytest.mark.parametrize(
    ("model", "search", "message"),
    [
        ("mlp", {"droput": [0.1]}, "search.droput: unknown mlp setting 'droput'; did you mean 'dropout'?"),
        ("linear", {"hidden": [[8]]}, "search.hidden: unknown linear setting"),
        ("mlp", {"seed": [1, 2]}, "search.seed: cannot be searched"),
        ("mlp", {"options": {"depth": [1]}}, "search.options.depth: mlp reads no options"),
        ("gbdt", {"num_leaves": [4, 8]}, "put it under `search.options`"),
        ("gbdt", {"options": [4, 8]}, "search.options: must be a mapping"),
        ("mlp", {"dropout": []}, "search.dropout: has no choices"),
        ("mlp", {"dropout": 0.1}, "search.dropout: must be a list of choices, or a range"),
        ("mlp", {"dropout": None}, "search.dropout: needs both `low` and `high`"),
        ("mlp", {"dropout": {"low": 0.1}}, "search.dropout: needs both `low` and `high`"),
        ("mlp", {"dropout": {"low": 0.1, "hihg": 0.2}}, "did you mean 'high'?"),
        ("mlp", {"dropout": {"low": 0.5, "high": 0.1}}, "search.dropout.high: must be above `low`"),
        ("mlp", {"dropout": {"low": 0.5, "high": 0.5}}, "search.dropout.high: must be above `low`"),
        ("mlp", {"dropout": {"low": 0, "high": 0.5, "log": True}}, "search.dropout.low: must be above 0"),
        ("mlp", {"dropout": {"low": 0, "high": 0.5, "choices": [0]}}, "has both choices and a range"),
        ("gbdt", {"options": {"lambda_l1": {"low": 0, "high": 1}}}, "lambda_l1: holds two whole numbers only"),
        ("mlp", {"dropout": {"low": 0, "high": 1.5}}, "holds 1.5, which mlp refuses: it must be less than 1"),
        ("mlp", {"epochs": {"low": 1.0, "high": 9.0}}, "which mlp refuses: it must be a valid integer"),
        ("mlp", {"hidden": [64, 128]}, "search.hidden: holds 64, which mlp refuses: it must be a valid list"),
        ("mlp", {"precision": ["float32", "half"]}, "search.precision: holds 'half'"),
    ],
)
def test_a_wrong_space_is_refused(model, search, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(model=model, search=search, trials=5)


def test_a_space_means_the_same_after_a_dump_as_a_pod_gets_it():
    options = {"num_leaves": {"low": 4, "high": 64}, "lambda_l2": {"low": 0.0, "high": "1e1"}, "max_depth": [3, None]}
    train = load(model="gbdt", search={"options": options}, budget="2m", workers=4).train
    again = type(train).model_validate_json(train.model_dump_json())
    assert again == train
    assert [dimension.is_whole for dimension in again.search.values()] == [True, False, False]
    assert again.budget == 120


def test_a_trial_trains_alone_and_keeps_what_is_not_searched():
    train = load(search=RATES, trials=5, hidden=[8], workers=3, logical_devices=2, launcher="kubernetes").train
    assert train.for_trial({"learning_rate": 0.01}) == load(hidden=[8], logical_devices=2, learning_rate=0.01).train


def test_a_model_without_a_search_is_stored_without_its_keys():
    assert not {"search", "budget", "trials"} & load().train.in_full().keys()
