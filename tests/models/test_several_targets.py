"""Networks and trees for the tasks that predict several things of a row, through the exports and the gates."""

import numpy as np
import pytest
from support import models, tickets

from shardline import InputError, load_trained

TORCH = {"framework": "torch"}
OWN_MODEL = """
import torch

class Lengths(torch.nn.Linear):
    def forward(self, features):
        return super().forward(torch.stack([features["length"], features["age"]], 1))

def build(spec, outputs=None):
    return Lengths(2, outputs or spec.outputs)
"""


def check_learnt(run, task):
    """The gates have seen that it beats the baseline, and the export step that each format gives what it does."""
    if task == "multilabel":
        assert run.metrics["macro_auc"] > 0.85
        return
    assert run.metrics["pinball_loss"] < 1.6
    assert run.metrics["coverage"] == pytest.approx(0.8, abs=0.12)
    assert (np.diff(models.predictions(run.model, tickets.tickets(seed=1))) >= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "train", "export"),
    [
        ("quantile", {"model": "tabm"}, ["onnx", "savedmodel"]),
        ("multilabel", {"model": "tabm"}, ["onnx", "savedmodel"]),
        ("quantile", {"model": "mlp"} | TORCH, ["onnx"]),
        ("multilabel", {"model": "tabm"} | TORCH, ["onnx"]),
    ],
)
def test_a_network_learns_from_weighted_rows(child, tmp_path, task, train, export):
    sections = {"train": train | models.SMALL_NETWORK | {"learning_rate": 0.005}, "export": export, "gates": {}}
    settings = tickets.pipeline(tmp_path, task, label={"weight": "importance"}, **sections)
    check_learnt(child(models.run, settings, None), task)


@pytest.mark.slow
@pytest.mark.parametrize("task", tickets.LABELS)
def test_auto_compares_trees_with_a_network_and_gives_a_savedmodel(child, tmp_path, task):
    train = {"model": "auto", "candidates": ["gbdt", "linear"], "epochs": 1, "learning_rate": 0.001}
    train["options"] = {"num_iterations": 50, "learning_rate": 0.1, "num_leaves": 8}
    run = child(models.run, tickets.pipeline(tmp_path, task, train=train, export=["onnx", "savedmodel"]), None)
    assert run.steps["train"].manifest.details["model"] == "gbdt"
    check_learnt(run, task)


@pytest.mark.slow
def test_a_model_of_ones_own_gives_a_logit_for_each_class(child, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_MODEL)
    train = {"model": f"{tmp_path}/mine.py:build"} | TORCH | models.SMALL_NETWORK
    check_learnt(child(models.run, tickets.pipeline(tmp_path, "multilabel", train=train), None), "multilabel")

    # One logit stands for two classes only where a row has exactly one of them.
    two_topics = tickets.tickets(topics=tickets.TOPICS[:2])
    settings = tickets.pipeline(tmp_path, "multilabel", two_topics, train=train | {"options": {"outputs": 1}})
    with pytest.raises(InputError, match=r"returns the shape \(\d+, 1\), not \(\d+, 2\)"):
        child(models.run, settings)


@pytest.mark.slow
@pytest.mark.parametrize("task", tickets.LABELS)
def test_each_booster_goes_on_from_its_published_trees(tmp_path, task):
    train = {"model": "gbdt", "warm_start": True, "options": {"num_iterations": 10, "early_stopping_round": 0}}
    sections = {"train": train, "publish": str(tmp_path / "models")}
    nights = [
        models.run(tickets.pipeline(tmp_path, task, tickets.tickets(seed=seed), **sections), None) for seed in (0, 1)
    ]
    first, second = (load_trained(run.model).model for run in nights)
    assert [booster.num_trees() for booster in second] == [20] * 3
    for earlier, later in zip(first, second, strict=True):
        assert later.get_leaf_output(9, 0) == earlier.get_leaf_output(9, 0)
