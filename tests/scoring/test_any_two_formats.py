"""A model gives the same rows the same predictions, however they and its training rows were saved.

SHARDLINE_SEEDS=N tries N tables for each training format.
"""

import os
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from support import spellings
from support.data import read_split

import shardline
from shardline.export.model import Model

ROWS = 600
SEEDS = range(int(os.environ.get("SHARDLINE_SEEDS", "1")))
# A batch without these has a column in which all values look like numbers or booleans.
KEEP_A_COLUMN_TEXT = ("Unknown", "A13", "n.a.")
TRAINING_FORMATS = [
    save if save is spellings.delimited else pytest.param(save, marks=pytest.mark.slow) for save in spellings.SAVERS
]


def as_trained(run):
    """The predictions for the raw rows that the model was trained and tested on, in source order."""
    rows = pa.concat_tables(read_split(run.steps["ingest"].uri, split) for split in ("train", "validation", "test"))
    (key,) = (name for name in rows.column_names if name.lower().startswith("row"))
    outputs = Model.open(run.model).score(rows.sort_by(key))
    return np.concatenate([part["value"] for part in outputs])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("save", TRAINING_FORMATS)
def test_predictions_are_those_of_training(tmp_path, train, predict, save, seed):
    random = Random(f"{save.__name__} {seed}")
    table = spellings.draw_table(random, ROWS)
    if save not in spellings.HOLD_LISTS:
        del table["tag_list"]
    settings = save(spellings.restyled(table, random), tmp_path / "training", random, for_training=True)
    if random.random() < 0.5:  # `init` pins the training file's spelling.
        overrides = {f"source.{key}": value for key, value in settings.items()}
        file = shardline.init(tmp_path / "training", "y", tmp_path / "pipeline.yaml", set=overrides)
        settings = shardline.load(file).source.model_dump(exclude_unset=True, exclude={"uri"})
    run = train(tmp_path / "training", settings)
    expected = as_trained(run)
    assert len(Model.open(run.model).description.inputs) >= len(table) - 2
    assert len(np.unique(expected)) > ROWS / 2

    itself, _ = predict(run.model, tmp_path / "training")
    np.testing.assert_array_equal(itself["value"], expected)
    for place, save_batch in enumerate([*spellings.SAVERS, spellings.delimited, spellings.delimited]):
        rows = [0, *random.sample(range(1, ROWS), 80)]
        if random.random() < 0.5:
            rows = [row for row in rows if not any(values[row] in KEEP_A_COLUMN_TEXT for values in table.values())]
            rows = list(dict.fromkeys([0, *rows]))
        batch = {name: [values[row] for row in rows] for name, values in table.items() if name != "y"}
        path = tmp_path / f"batch-{place}"
        given = save_batch(spellings.restyled(batch, random), path, random, for_training=False)
        scored, done = predict(run.model, path, set=given)
        np.testing.assert_array_equal(scored["value"], expected[rows], f"{save_batch.__name__}: {done.notices}")
