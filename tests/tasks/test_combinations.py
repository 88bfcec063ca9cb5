"""A task's own keys, and what is refused with it when the pipeline file is loaded."""

import pytest

import shardline
from shardline.spec.loading import loads

TREES = {"model": "gbdt"}
QUANTILES = {"task": "quantile"}
SETS = {"task": "multilabel"}


def load(label, **sections):
    return shardline.load({"name": "rows", "source": "unread.csv", "label": {"column": "y"} | label} | sections)


@pytest.mark.parametrize(
    ("label", "task"),
    [
        ({"quantiles": 0.9}, "quantile"),
        ({"quantiles": [0.1, 0.5, 0.9]}, "quantile"),
        ({"separator": "|"}, "multilabel"),
    ],
)
def test_a_key_names_its_task_also_after_the_settings_have_travelled(label, task):
    pipeline = load(label)
    assert pipeline.label.task == task
    assert loads(pipeline.portable()).label == pipeline.label


@pytest.mark.parametrize(
    ("label", "sections", "problem"),
    [
        ({"quantiles": [0.9, 0.1]}, {}, r"label.quantiles: must ascend without repeats.*write \[0.1, 0.9\]"),
        ({"quantiles": [10, 90]}, {}, "label.quantiles.*less than 1"),
        ({"quantiles": []}, {}, "label.quantiles: .*at least 1"),
        ({"quantils": 0.5}, {}, "did you mean 'quantiles'"),
        ({"quantiles": 0.5, "task": "regression"}, {}, "label.quantiles: is only for `task: quantile`"),
        ({"quantiles": 0.5, "separator": ","}, {}, "label.separator: is only for `task: multilabel`"),
        ({"separator": ""}, {}, "label.separator: is empty; put it in quotes"),
        (SETS | {"positive": "a"}, {}, "label.positive: only a binary label"),
        (SETS, {"train": {"class_weight": "balanced"}}, "train.class_weight: .*`label.weight`"),
        (SETS, {"train": TREES, "export": "lightgbm"}, "export: a lightgbm file cannot give several"),
        (SETS, {"train": {"model": "sklearn.ensemble.RandomForestClassifier"}}, "train.model: .*; use .*gbdt or"),
        (SETS, {"train": {"model": "auto", "options": {"loss": "binary"}}}, "train.options.loss: cannot be set"),
        (QUANTILES, {"train": TREES, "export": "lightgbm"}, "export: a lightgbm file cannot give several"),
        (QUANTILES, {"train": TREES | {"options": {"alpha": 0.5}}}, "train.options.alpha: cannot be set"),
        ({"quantiles": 0.5}, {"train": {"model": "sklearn.linear_model.Ridge"}}, "cannot minimise the task's own loss"),
        (QUANTILES, {"gates": {"metric": "coverage"}}, "gates.metric: .*compare by pinball_loss"),
        (QUANTILES, {"gates": {"metric": "rmse"}}, "a quantile model has no rmse"),
        ({"quantiles": 0.5}, {"gates": {"thresholds": {"width": 3}}}, "a quantile model has no width"),
    ],
)
def test_what_cannot_work_is_refused(label, sections, problem):
    with pytest.raises(shardline.InputError, match=problem):
        load(label, **sections)
