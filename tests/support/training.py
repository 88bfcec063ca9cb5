"""Transform artifacts with shards of chosen sizes, and ways to train on them."""

import io
import json
import subprocess
from pathlib import Path

import fsspec
import numpy as np
import psutil

import shardline
from shardline.features.schema import Field, Label, Schema
from shardline.shards.formats import FORMATS
from shardline.store import files
from shardline.store.artifact import File, Manifest, digest, part_name
from shardline.store.cache import Attempt
from support import cli
from support.programs import wait_until

SCHEMA = Schema(
    features=(
        Field(name="row", dtype="int64"),
        Field(name="unit price", dtype="float32"),
        Field(name="position", dtype="float32", shape=(2, 3)),
        Field(name="colour", dtype="int64", size=300),
        Field(name="tags", dtype="int64", shape=(3,), size=6, padding=0),
    ),
    label=Label(column="sold", task="binary", classes=("no", "yes")),
)
SMALL = {"epochs": 2, "hidden": [8], "dropout": 0, "batch_size": 24, "learning_rate": 0.01, "restarts": 0}
HELD = Path(__file__).with_name("held_models.py")


def rows_at(row):
    """Each value follows from the row's number, so a test can tell that a row arrived whole."""
    price, colour = np.sin(row).astype(np.float32), row * 7 % 300
    return {
        "row": row,
        "unit price": price,
        "position": np.cos(row[:, None] * np.arange(1, 7)).astype(np.float32).reshape(-1, 2, 3),
        "colour": colour,
        "tags": row[:, None] // np.array([1, 6, 36]) % 6,
        "sold": (price + 0.5 * (colour % 2) > 0.25).astype(np.int64),
    }


def write_shards(root, train, validation=(40,), format="tfrecord"):
    """The URI of a transform artifact whose shards have these numbers of rows."""
    splits = {"train": train, "validation": validation, "test": (0,)}
    attempt = Attempt(str(root), "transform", digest([splits, format]))
    written = [attempt.write("schema.json", SCHEMA.model_dump_json().encode())]
    for split, sizes in splits.items():
        for index, end in enumerate(np.cumsum(sizes)):
            path = f"{split}/{part_name(index, len(sizes), FORMATS[format].EXTENSION)}"
            with files.open_to_write(files.join(attempt.uri, path)) as sink:
                FORMATS[format].write(sink, SCHEMA.fields, [rows_at(np.arange(end - sizes[index], end))])
            written.append(File.of(path, sink.written, sizes[index]))
    empty = {"inputs": {}, "settings": {}, "libraries": {}, "dropped": {}, "details": {}, "notices": []}
    names = {"step": "transform", "pipeline": "shop", "key": attempt.key, "summary": "", "created": "", "seconds": 0}
    rows = {split: sum(sizes) for split, sizes in splits.items()}
    return attempt.commit(Manifest(**names, **empty, rows=rows, files=written)).uri


def pipeline(root, **train):
    return {"name": "shop", "root": str(root), "source": "unread.csv", "label": "sold", "train": SMALL | train}


def train(shards, root, **settings):
    return Trained(shardline.step("train", pipeline(root, **settings), inputs={"transform": shards}).uri)


class Trained:
    def __init__(self, uri):
        self.uri = uri
        with fsspec.open(f"{uri}/history.json") as history, fsspec.open(f"{uri}/network/weights.npz") as weights:
            self.history, self.weights = json.load(history), dict(np.load(io.BytesIO(weights.read())))
        self.losses = [(epoch["loss"], epoch["validation_loss"]) for epoch in self.history["epochs"]]

    def assert_like(self, other, tolerance):
        np.testing.assert_allclose(self.losses, other.losses, rtol=0, atol=tolerance)
        assert self.weights.keys() == other.weights.keys()
        for name, values in self.weights.items():
            np.testing.assert_allclose(values, other.weights[name], rtol=0, atol=tolerance)

    def assert_equal_on(self, processes):
        assert self.history["fingerprints"] == self.history["fingerprints"][:1] * processes


class Gate:
    """While it is shut, the models of held_models.py stop for good at their 100th step, and say so here."""

    def __init__(self, uri):
        self.uri, (self._fs, self._path) = str(uri), fsspec.url_to_fs(str(uri))
        self._fs.makedirs(self._path, exist_ok=True)
        self._fs.pipe_file(f"{self._path}/shut", b"")

    def open(self):
        self._fs.rm_file(f"{self._path}/shut")

    def held(self, workers, alive=lambda: True):
        """Wait until all workers stand at the gate. Returns their process ids."""
        marks = [f"{self._path}/{worker}" for worker in range(workers)]

        def all_there():
            assert alive()
            self._fs.invalidate_cache()
            return all(self._fs.exists(mark) and self._fs.size(mark) for mark in marks)

        wait_until(all_there, "the workers to reach the gate", 600)
        pids = [int(self._fs.cat_file(mark)) for mark in marks]
        self._fs.rm(marks)
        return pids


def held_settings(framework, **more):
    """With 1,200 rows, an epoch has 150 steps, and checkpoints come after steps 64, 128 and 150."""
    model = {"framework": framework, "model": f"{HELD}:{framework}_model"}
    return {**model, "batch_size": 8, "epochs": 3, "checkpoint_every": 1e-6, "restarts": 3, **more}


def launcher(shards, root, settings, *arguments, **options):
    """The train step as a process of its own."""
    Path(root).mkdir(exist_ok=True)
    (file := Path(root, "pipeline.yaml")).write_text(json.dumps(pipeline(root, **settings)))
    command = [*cli.COMMAND, "step", "train", file, "--input", f"transform={shards}", "--json", *arguments]
    return psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def assert_gone(pids):
    def gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(gone, pids)), f"the processes {pids} to end", 60)
