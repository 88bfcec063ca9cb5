"""Train one contender of the model benchmark on a split, and score it on the test rows."""

import resource
import statistics
import time
from dataclasses import replace
from pathlib import Path

import models_peers
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import measure
from models_data import Split
from models_peers import LABEL, PART, PREDICTIONS, ROWS
from models_results import WITH_BUDGET, Result, scored

import shardline
from shardline.export.base import format_named
from shardline.export.model import Model, raw_tensors

TIMED_ROWS = 200


def run_peer(peer: str, split: Split, budget: float, seed: int, python: Path) -> Result:
    """Fit a peer in the environment of `python`. It gets no label of a test row."""
    is_test = split.is_in("test")
    rows = split.table.select([*split.features, PART]).append_column(LABEL, pa.array(split.labels, mask=is_test))
    pq.write_table(rows, split.work / ROWS)
    settings = ["--task", split.task, "--budget", budget, "--seed", seed]
    measure([python, models_peers.__file__, peer, split.work, *settings])
    with np.load(split.work / PREDICTIONS) as saved:
        return scored(split.labels[is_test], saved["predicted"], float(saved["seconds"]), float(saved["cpu_seconds"]))


def run_model(family: str, split: Split, budget: float, seed: int) -> Result:
    """Train one of Shardline's families with its defaults, and score it through its ONNX export."""
    train = {"model": family, "seed": seed}
    if family in WITH_BUDGET:
        train["budget"] = budget
    pipeline = split.pipeline | {"train": train}
    started_cpu = _cpu_seconds()
    trained = shardline.run(pipeline, until="train").steps["train"]
    cpu_seconds = _cpu_seconds() - started_cpu
    exported = shardline.run(pipeline, until="export").steps["export"]

    model = Model.open(exported.uri)
    is_test = split.is_in("test")
    test_rows = split.table.filter(is_test)
    output = "value" if split.task == "regression" else "probabilities"
    predicted = np.concatenate([outputs[output] for outputs in model.score(test_rows)])
    onnx_file = Path(model.uri, model.description.formats["onnx"])
    return replace(
        scored(split.labels[is_test], predicted, trained.seconds, cpu_seconds),
        export_seconds=exported.seconds,
        onnx_bytes=onnx_file.stat().st_size,
        latency_seconds=_median_latency(onnx_file, model, test_rows.slice(0, TIMED_ROWS)),
        chosen=trained.manifest.details["model"],
    )


def _cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _median_latency(onnx_file: Path, model: Model, rows: pa.Table) -> float:
    """The seconds that ONNX Runtime takes for one raw row, once that is in tensors."""
    scorer = format_named("onnx").load(onnx_file)
    seconds = []
    for index in range(len(rows)):
        tensors = raw_tensors(rows.slice(index, 1), model.description.inputs)
        started = time.perf_counter()
        scorer(tensors)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)
