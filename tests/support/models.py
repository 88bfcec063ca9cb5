"""Training on the parcels of `shardline.testing`, and one child process in which many small models are trained.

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

import shardline
from shardline import load_trained
from shardline.compute import process
from shardline.compute.machine import cores
from shardline.export.model import Model
from shardline.models.base import family_of
from shardline.spec.export import formats_of
from shardline.spec.train import TrainSettings
from shardline.testing.parcels import LABELS as LABELS
from shardline.testing.parcels import parcels, pipeline
from shardline.training.assignment import Worker
from shardline.training.recipe import Recipe

SMALL_NETWORK = {"epochs": 4, "batch_size": 32, "learning_rate": 0.02}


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

    os.environ.setdefault("GOMP_SPINCOUNT", "2000")  # As in every process that a run starts.
    if find_spec("triton"):  # It comes with PyTorch's CUDA build, and crashes if TensorFlow was loaded first.
        import_module("triton")
    _set_up_tensorflow()
    process.call_together = call_together
    atexit.register(os._exit, 0)  # Taking both frameworks down in order takes seconds.


def _set_up_tensorflow():
    """As a lone worker does. Once any test has run a TensorFlow op, its devices and threads cannot be changed."""
    from shardline.models.networks.keras_backend.strategy import make_strategy

    make_strategy(TrainSettings(), Worker(0, 1, (), range(0), 0, cores()))


def run(settings, until="export"):
    return shardline.run(settings, until=until)


def native_classes(model):
    """The names of the classes of the library's own object, like `keras.Model`."""
    ancestors = type(load_trained(model).model).__mro__
    return [f"{ancestor.__module__.partition('.')[0]}.{ancestor.__name__}" for ancestor in ancestors]
