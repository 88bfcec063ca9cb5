"""One epoch's read of 128 MB of 64-wide float32 rows, by format and file size, beside the bare bytes and xarray.

Files are read from the page cache. Readers take turns in one process, and the quickest of each one's turns counts.
"""

import argparse
import functools
import itertools
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import formats_plot
import numpy as np
import tensorflow as tf
import xarray
from training import quickest

from shardline.features.schema import Field, Label, Schema
from shardline.shards import Shards
from shardline.shards.formats import FORMATS
from shardline.sources.opening import open_source
from shardline.spec.source import SourceSettings
from shardline.store import files
from shardline.store.artifact import File, Manifest, part_name
from shardline.store.cache import Attempt
from shardline.tables.source import ReadLog

Readers = dict[str, Callable[[], Iterable[object]]]

WORK = Path(__file__).with_name("work")
WIDTH, BATCH_SIZE = 64, 1024
SIZES = {"256 KB": 2**18, "512 KB": 2**19, "1 MB": 2**20, "2 MB": 2**21, "4 MB": 2**22, "8 MB": 2**23, "32 MB": 2**25}
NAMES = {"netcdf": "NetCDF", "hdf5": "HDF5", "npz": "npz", "parquet": "Parquet", "tfrecord": "TFRecord"}
SCHEMA = Schema(
    features=(Field(name="x", dtype="float32", shape=(WIDTH,)),), label=Label(column="y", task="regression")
)


def write_shards(values: np.ndarray, format: str, size: int) -> Shards:
    """`size` counts the features' bytes, so a file holds the same rows in every format."""
    attempt, pieces = Attempt(str(WORK / "formats"), "transform", format), np.split(values, values.nbytes // size)
    written = [attempt.write("schema.json", SCHEMA.model_dump_json().encode())]
    for index, piece in enumerate(pieces):
        path = f"train/{part_name(index, len(pieces), FORMATS[format].EXTENSION)}"
        with files.open_to_write(files.join(attempt.uri, path)) as sink:
            FORMATS[format].write(sink, SCHEMA.fields, [{"x": piece, "y": piece[:, 0]}])
        written.append(File.of(path, sink.written, len(piece)))
    blank = {name: {} for name in ("inputs", "settings", "libraries", "dropped", "details")}
    named = {"step": "transform", "pipeline": "formats", "key": format, "summary": "", "created": "", "seconds": 0}
    return Shards(attempt.commit(Manifest(**blank, **named, notices=[], rows={"train": len(values)}, files=written)))


def over_xarray(paths: list[Path]) -> tf.data.Dataset:
    """The usual generator at its best: it yields whole batches, not rows, and does not shuffle."""

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for path in paths:
            with xarray.open_dataset(path, engine="netcdf4") as dataset:
                x, y = dataset["x"].values, dataset["y"].values
            yield from ((x[n : n + BATCH_SIZE], y[n : n + BATCH_SIZE]) for n in range(0, len(x), BATCH_SIZE))

    signature = tf.TensorSpec((None, WIDTH), tf.float32), tf.TensorSpec((None,), tf.float32)
    return tf.data.Dataset.from_generator(batches, output_signature=signature).prefetch(tf.data.AUTOTUNE)


def as_a_source(folder: Path) -> Iterator[object]:
    """What one task of ingest does with files that it knows nothing about, short of writing them."""
    source = open_source(SourceSettings(uri=str(folder)), {})
    return (batch for partition in source.partitions() for batch in source.read(partition, ReadLog(0)))


def for_numpy(values: np.ndarray, size: int) -> Readers:
    shards = {name: write_shards(values, format, size) for format, name in NAMES.items()}
    for one in shards.values():
        assert np.array_equal(np.concatenate([batch["x"] for batch in one.batches("train", BATCH_SIZE)]), values)
    folder = Path(shards["NetCDF"].uri, "train")
    return {
        formats_plot.BARE: functools.partial(map, Path.read_bytes, sorted(folder.iterdir())),
        **{name: functools.partial(one.batches, "train", BATCH_SIZE, seed=0) for name, one in shards.items()},
        formats_plot.SOURCE: functools.partial(as_a_source, folder),
    }


def for_tensorflow(values: np.ndarray, size: int) -> Readers:
    shards = write_shards(values, "netcdf", size)
    return {
        formats_plot.OURS: shards.tf_dataset("train", BATCH_SIZE, seed=0).__iter__,
        formats_plot.PEER: over_xarray(sorted(Path(shards.uri, "train").iterdir())).__iter__,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--plot", type=Path, default=WORK / "formats.svg")
    options = parser.parse_args()
    values = np.random.default_rng(0).standard_normal((2**27 // (4 * WIDTH), WIDTH), np.float32)
    costs: dict[str, dict[str, tuple[float, float]]] = {size: {} for size in options.sizes}
    # TensorFlow comes last, because its generators slow the allocator of the whole process.
    for readers, size in itertools.product((for_numpy, for_tensorflow), options.sizes):
        shutil.rmtree(WORK / "formats", ignore_errors=True)
        ready = readers(values, SIZES[size])
        os.sync()
        costs[size] |= quickest(options.turns, ready)
    shutil.rmtree(WORK / "formats")

    megabytes, names = values.nbytes / 2**20, list(costs[options.sizes[0]])
    print("| MB a second (CPU seconds) |", " | ".join(costs), "|\n|" + " --- |" * (len(costs) + 1))
    for name in names:
        print(
            f"| {name} |", " | ".join(f"{megabytes / c[name][0]:,.0f} ({c[name][1]:.2f})" for c in costs.values()), "|"
        )
    for size, cost in costs.items():
        peer_wall, peer_cpu = cost[formats_plot.PEER]
        for name in (formats_plot.OURS, formats_plot.SOURCE):
            wall, cpu = cost[name]
            ratios = f"{peer_wall / wall:.1f} times as fast as the generator, and {peer_cpu / cpu:.1f} by CPU time"
            print(f"At {size}, {name} is {ratios}")
    speeds = {name: {size: megabytes / cost[name][0] for size, cost in costs.items()} for name in names}
    (WORK / "formats.json").write_text(json.dumps(speeds, indent=2))
    formats_plot.draw(speeds, options.plot)


if __name__ == "__main__":
    main()
