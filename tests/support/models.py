"""A table with every kind of feature, and one child process in which many small models are trained.

A run starts several processes that each import TensorFlow or PyTorch. The child takes all their calls itself, which
is ten times quicker. The tests of the main job and of the workers cover the processes.
"""

import atexit
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import shardline
from shardline import load_trained
from shardline.compute import process
from shardline.export.model import Model
from shardline.models.base import family_of
from shardline.spec.formats import formats_of
from shardline.spec.train import TrainSettings
from shardline.training.recipe import Recipe

LABELS = {"binary": "late", "multiclass": "grade", "regression": "cost"}
SMALL_NETWORK = {"epochs": 4, "batch_size": 32, "learning_rate": 0.02}


def parcels(rows=1000, seed=0, carriers=("air", "rail", "road", "sea")):
    """A number, a category, a list and a tensor each explain a quarter of every label."""
    random = np.random.default_rng(seed)
    mass, carrier, fragile = random.normal(size=rows), random.choice(carriers, rows), random.random(rows) < 0.5
    size = random.normal(size=(rows, 2))
    score = mass + np.where(np.isin(carrier, ["rail", "sea"]), 1, -1) + np.where(fragile, 1, -1) + size[:, 1]
    score += random.normal(0, 0.1, rows)
    return pa.table(
        {
            "mass in kg": pa.array(40 + 9 * mass, mask=random.random(rows) < 0.01),
            "carrier": carrier,
            "marks": [["up"] * (row % 3) + ["fragile"] * int(flag) for row, flag in enumerate(fragile)],
            "size": pa.array(size.tolist(), pa.list_(pa.float32(), 2)),
            "late": np.where(score > 0.5, "yes", "no"),
            "grade": np.array(["low", "mid", "high"])[np.searchsorted([-1, 1], score)],
            "cost": 50_000 + 30 * score,
        }
    )


def pipeline(folder, task="binary", table=None, **sections):
    """Writes the table, unless the folder has one and none is given."""
    if table is not None or not (folder / "parcels.parquet").exists():
        pq.write_table(parcels() if table is None else table, folder / "parcels.parquet")
    return {
        "name": "parcels",
        "root": str(folder / "root"),
        "source": str(folder / "parcels.parquet"),
        "label": LABELS[task],
        "features": {"exclude": [label for label in LABELS.values() if label != LABELS[task]]},
        **sections,
    }


def night(folder, seed, train, table=None, **sections):
    table = parcels(seed=seed) if table is None else table
    sections |= {"train": train | {"warm_start": True}, "publish": {"uri": str(folder / "models")}, "export": "onnx"}
    return pipeline(folder, table=table, **sections)


def prepared(shards, **train):
    """The recipe with which the train step would begin."""
    settings = TrainSettings(**train)
    return family_of(settings).prepare(Recipe(settings=settings), shards)


def formats(**train):
    """All that a model gives."""
    return formats_of(TrainSettings(**train).family)


def predictions(model, table):
    parts = list(Model.open(model).score(table))
    return np.concatenate([part["value" if "value" in part else "probabilities"] for part in parts])


def one_process():
    """Its `submit` takes the functions below."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _take_all_calls)


def _take_all_calls():
    def call_together(function, calls, **_):
        module, name = function.split(":")
        (args,) = calls.values()
        return [getattr(import_module(module), name)(*args)]

    if find_spec("triton"):  # It comes with PyTorch's CUDA build, and crashes if TensorFlow was loaded first.
        import_module("triton")
    process.call_together = call_together
    atexit.register(os._exit, 0)  # Taking both frameworks down in order takes seconds.


def run(settings, until="export"):
    return shardline.run(settings, until=until)


def loaded_back(model, table):
    """The names of the model's classes, and its predictions."""
    trained = load_trained(model)
    kinds = [f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(trained.model).__mro__]
    return kinds, trained.predict(table)
