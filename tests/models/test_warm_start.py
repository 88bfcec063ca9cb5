"""Going on from the published model, over several nights."""

import json
from pathlib import Path

from support import models

import shardline
from shardline import load_trained

TREES = {"model": "gbdt", "options": {"num_iterations": 10}}


def history(run):
    return json.loads(Path(run.steps["train"].uri, "history.json").read_text())


def test_trees_grow_each_night_a_rerun_does_nothing_and_a_change_starts_over(tmp_path):
    first, second = (shardline.run(models.night(tmp_path, seed, TREES)) for seed in (0, 1))
    assert [run.steps["train"].manifest.details["warm_start"] for run in (first, second)] == [None, 1]
    assert history(second)["epochs"][0]["loss"] < history(first)["epochs"][-2]["loss"]
    old, new = (load_trained(tmp_path / "models" / folder).model for folder in ("parcels/1", "parcels"))
    assert new.dump_model()["tree_info"][:10] == old.dump_model()["tree_info"]
    assert new.num_trees() == 20
    assert all(step.cached for step in shardline.run(models.night(tmp_path, 1, TREES)).steps.values())

    new_carriers = models.parcels(seed=2, carriers=["air", "rail", "drone"])
    steps = shardline.run(
        models.night(tmp_path, 2, TREES, new_carriers, gates={"accept": "carrier"}), until="train"
    ).steps
    assert "version 2 cannot be kept: 'carrier' has new categories in 3" in steps["transform"].manifest.notices[-1]
    assert "started from scratch, not from version 2" in steps["train"].manifest.notices[-1]
    assert load_trained(steps["train"].uri).model.num_trees() == 10
