"""Each loader beside a bare read of the same bytes, and a training epoch beside the same model fed from memory.

The model trains on the machine's first GPU, if it has one. The data is the click log.
Peers take turns in one process, and the quickest of each one's turns counts.
"""

import argparse
import functools
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import click_log_data

import shardline
from shardline.compute import process
from shardline.models.base import family_of
from shardline.models.networks.family import make_trainer
from shardline.shards import Shards
from shardline.shards.order import Share
from shardline.spec.train import TrainSettings
from shardline.training import cuda
from shardline.training.assignment import Assignment, Worker
from shardline.training.recipe import Recipe

BATCH_SIZE = 1024
FRAMEWORKS = ("tensorflow", "torch")


def make_shards(folder: Path, rows: int, format: str) -> str:
    if not (source := folder / f"click-log-{rows}.csv").exists():
        click_log_data.write(source, rows)
    vocabulary = [{"vocabulary": {"min_count": click_log_data.MIN_COUNT}}]
    columns = dict.fromkeys(click_log_data.INTEGERS, ({"impute": 0}, "log1p", "zscore"))
    pipeline = {
        "name": "click-log",
        "source": {"uri": str(source), "types": dict.fromkeys(click_log_data.CATEGORIES, "string")},
        "label": "label",
        "features": {"columns": columns | dict.fromkeys(click_log_data.CATEGORIES, vocabulary)},
        "shards": {"format": format},
    }
    return shardline.run(pipeline, root=folder / "training", until="transform").steps["transform"].uri


def quickest(turns: int, jobs: dict[str, Callable[[], Iterable[object]]]) -> dict[str, tuple[float, float]]:
    """The wall and CPU seconds that each job takes to run out."""
    costs: dict[str, list[tuple[float, float]]] = {name: [] for name in jobs}
    for _ in range(turns):
        for name, job in jobs.items():
            wall = time.perf_counter()
            cpu = time.process_time()
            items = job()
            for _ in items:
                pass
            costs[name].append((time.perf_counter() - wall, time.process_time() - cpu))
            # Not timed: dropping any tf.data iterator may wait for its tuning thread, as long as the epoch took.
            del items
    return {name: (min(wall for wall, _ in each), min(cpu for _, cpu in each)) for name, each in costs.items()}


def measure(settings_json: str, uris: dict[str, str], turns: int) -> list[str]:
    """Runs in a process of its own. Returns lines of the report."""
    settings = TrainSettings.model_validate_json(settings_json)
    lines = epochs(settings, uris, turns)  # First, because a trainer must choose its devices before anything runs.
    for format, uri in uris.items():
        lines += loaders_alone(settings.framework, format, uri, turns)
    return lines


def epochs(settings: TrainSettings, uris: dict[str, str], turns: int) -> list[str]:
    """An epoch from each format's shards, beside one from the same blocks in the host's memory."""
    shards = Shards(uris["parquet"])
    assignment = Assignment(pipeline="", recipe=Recipe(settings=settings), shards="", folder="")
    assignment = family_of(settings).for_workers(assignment, shards)
    gpus = settings.gpus_per_worker
    trainer = make_trainer(assignment, Worker(0, 1, (), range(gpus), gpus, os.cpu_count() or 1), shards)

    def learn(blocks: Callable[[], Iterable[object]]) -> Iterable[float]:
        """Each loss is fetched from the device, so the clock stops only when that has finished."""
        return (trainer.learn(block, 1, assignment.learning_rate) for block in blocks())

    streams = {
        format: functools.partial(Shards(uri).blocks, "train", BATCH_SIZE, Share(seed=0))
        for format, uri in uris.items()
    }
    in_memory = list(streams["parquet"]())
    trainer.learn(in_memory[0], 1, assignment.learning_rate)  # TensorFlow traces at its first call.
    feeds = {"memory": in_memory.__iter__, **streams}
    costs = quickest(turns, {name: functools.partial(learn, blocks) for name, blocks in feeds.items()})

    title = f"{settings.framework} epoch on the {'GPU' if gpus else 'CPU'} from"
    memory_wall, memory_cpu = costs["memory"]
    return [
        f"{title} {name:<9}{wall:>7.2f} s ({wall / memory_wall:.2f} x){cpu:>7.2f} CPU s ({cpu / memory_cpu:.2f} x)"
        for name, (wall, cpu) in costs.items()
    ]


def loaders_alone(framework: str, format: str, uri: str, turns: int) -> list[str]:
    shards = Shards(uri)
    paths = sorted(Path(uri, "train").iterdir())
    loaders = {"bare read": functools.partial(map, Path.read_bytes, paths)}
    if framework == "torch":
        loaders["NumPy"] = functools.partial(shards.batches, "train", BATCH_SIZE, seed=0)
        loaders["PyTorch"] = shards.torch_dataset("train", BATCH_SIZE, seed=0).__iter__
    else:
        loaders["tf.data"] = shards.tf_dataset("train", BATCH_SIZE, seed=0).__iter__
        if format == "tfrecord":
            loaders["TFRecordDataset"] = parsed_by_tensorflow(shards, paths).__iter__
    costs = quickest(turns, loaders)

    rows = shards.rows["train"]
    size = f"{sum(path.stat().st_size for path in paths) / 1e6:.0f} MB"
    bare_wall, _ = costs["bare read"]
    return [
        f"{format:<9}{size:>7}  {name:<16}{rows / wall:>14,.0f} rows/s{cpu:>7.2f} CPU s{wall / bare_wall:>8.1f} x"
        for name, (wall, cpu) in costs.items()
    ]


def parsed_by_tensorflow(shards: Shards, paths: list[Path]) -> Iterable[object]:
    """TensorFlow's own reader at its best: batch first, parse in parallel, and no shuffling."""
    import tensorflow as tf

    features = {field.name: tf.io.FixedLenFeature(field.shape, field.dtype) for field in shards.schema.fields}
    records = tf.data.TFRecordDataset(list(map(str, paths))).batch(BATCH_SIZE)
    return records.map(lambda batch: tf.io.parse_example(batch, features), tf.data.AUTOTUNE).prefetch(4)


def first_gpu() -> str | None:
    """Its name, as NVIDIA's driver gives it."""
    if not shutil.which("nvidia-smi"):
        return None
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, check=False)
    return listing.stdout.partition("\n")[0] if listing.returncode == 0 else None


def main() -> None:
    gpu = first_gpu()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--framework", choices=FRAMEWORKS, help="By default, each in turn.")
    parser.add_argument("--gpus", type=int, choices=(0, 1), default=1 if gpu else 0, help="By default 1, if any.")
    options = parser.parse_args()
    if options.gpus and gpu:
        print(gpu)
    folder = Path(__file__).with_name("work")
    folder.mkdir(exist_ok=True)
    uris = {format: make_shards(folder, options.rows, format) for format in ("tfrecord", "parquet")}
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    for framework in [options.framework] if options.framework else FRAMEWORKS:
        settings = TrainSettings(framework=framework, batch_size=BATCH_SIZE, gpus_per_worker=options.gpus)
        calls = {framework: (settings.model_dump_json(exclude_unset=True), uris, options.turns)}
        environment = {"PYTHONPATH": path, **cuda.loader_environment(settings)}
        (lines,) = process.call_together("training:measure", calls, environment=environment)
        print(*lines, "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
