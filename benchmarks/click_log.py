"""The click-log job through `shardline run --until transform`, beside tensorflow-transform, Polars and Ray Data.

Inputs are generated once, in benchmarks/work. All parts together take about 12 minutes, 8 GB of disk and, for
Polars, 16 GB of memory.
"""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import click_log_data as data
import click_log_plot
import numpy as np
from measuring import Cost, measure

import shardline
from shardline.export.base import format_named
from shardline.spec.export import DEFAULT_FORMATS

HERE = Path(__file__).parent
WORK = HERE / "work"
OUT = WORK / "out"
RAY_PYTHON = HERE.parent / ".tools/ray/bin/python"
MILLION = 10**6
FEATURES = {name: [{"impute": 0}, "log1p", "zscore"] for name in data.INTEGERS} | {
    name: [{"vocabulary": {"min_count": data.MIN_COUNT}}] for name in data.CATEGORIES
}


def generated(name: str, rows: int, write: Callable[[Path, int], None] = data.write) -> Path:
    path = WORK / f"{name}-{rows}.csv"
    if not path.exists():
        write(path, rows)
    return path


def pipeline(source: Path, features: dict, **more: object) -> dict:
    return {"name": "clicks", "source": str(source), "label": "label", "features": {"columns": features}, **more}


def clear() -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)


def warm(source: Path) -> None:
    """Read the file, or whichever route came first would pay for bringing it into the page cache."""
    with open(source, "rb") as stream:
        while stream.read(2**24):
            pass


def ours(source: Path, format: str, features: dict = FEATURES, **more: object) -> Cost:
    clear()
    warm(source)
    (OUT / "pipeline.yaml").write_text(json.dumps(pipeline(source, features, shards={"format": format}, **more)))
    return measure([sys.executable, "-m", "shardline", "run", OUT / "pipeline.yaml", "--until", "transform"])


def peer(name: str, source: Path, python: object = sys.executable) -> Cost:
    clear()
    warm(source)
    return measure([python, HERE / f"click_log_{name}.py", source, OUT])


def against_tft() -> dict[str, Cost]:
    source = generated("click-log", MILLION)
    return {
        "shardline tfrecord 1M": ours(source, "tfrecord"),
        "shardline tfrecord 1M, 1 thread": ours(source, "tfrecord", beam={"workers": 1}),
        "tensorflow-transform tfrecord 1M": peer("tft", source),
    }


def against_polars_and_ray() -> dict[str, Cost]:
    costs = {}
    for millions in (1, 10):
        source = generated("click-log", millions * MILLION)
        costs[f"shardline parquet {millions}M"] = ours(source, "parquet")
        costs[f"polars parquet {millions}M"] = peer("polars", source)
        costs[f"ray parquet {millions}M"] = peer("ray", source, RAY_PYTHON)
    return costs


def distinct() -> dict[str, Cost]:
    source = generated("distinct", 10 * MILLION, data.write_distinct)
    return {"shardline distinct 10M": ours(source, "parquet", {"user": [{"vocabulary": {"top_k": 100_000}}]})}


def latency() -> dict[str, float]:
    """Median microseconds for one raw row, from NumPy arrays to NumPy arrays, on a model of 100,000 rows."""
    clear()
    settings = pipeline(generated("click-log", MILLION // 10), FEATURES, train={"epochs": 1})
    model = Path(shardline.run(settings, root=OUT, until="export").model)
    columns = json.loads((model / "sample_request.json").read_text())["inputs"]
    row = {name: np.array(values[:1], object if name in data.CATEGORIES else float) for name, values in columns.items()}
    medians = {}
    for name in DEFAULT_FORMATS:
        format = format_named(name)
        score = format.load(model / format.path)
        times = []
        for _ in range(1000):
            started = time.perf_counter()
            score(row)
            times.append(time.perf_counter() - started)
        medians[name] = float(np.median(times)) * 1e6
    return medians


RATIOS = (
    ("tensorflow-transform's CPU time to ours", "cpu", "tensorflow-transform tfrecord 1M", "shardline tfrecord 1M"),
    ("the same, to ours on one thread", "cpu", "tensorflow-transform tfrecord 1M", "shardline tfrecord 1M, 1 thread"),
    ("our wall time to Polars's, 10M rows", "wall", "shardline parquet 10M", "polars parquet 10M"),
    ("Ray Data's wall time to ours, 10M rows", "wall", "ray parquet 10M", "shardline parquet 10M"),
    ("our memory at 10M rows to that at 1M", "memory", "shardline parquet 10M", "shardline parquet 1M"),
)
PARTS = {"polars": against_polars_and_ray, "distinct": distinct, "tft": against_tft}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*PARTS, "latency"], default=[*PARTS, "latency"])
    parser.add_argument("--plot", type=Path, default=WORK / "click-log.svg")
    arguments = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    costs: dict[str, Cost] = {}
    print(f"{'':34}{'CPU s':>8}{'wall s':>8}{'peak GB':>9}")
    for part in (part for name, part in PARTS.items() if name in arguments.only):
        for name, cost in part().items():
            costs[name] = cost
            print(f"{name:34}{cost.cpu:8.1f}{cost.wall:8.1f}{cost.memory:9.2f}", flush=True)
    for title, measured, top, bottom in RATIOS:
        if top in costs:
            print(f"{title}: {getattr(costs[top], measured) / getattr(costs[bottom], measured):.2f}")
    if costs:
        (WORK / "click-log.json").write_text(json.dumps({name: asdict(cost) for name, cost in costs.items()}, indent=2))
        click_log_plot.draw(costs, arguments.plot)
    if "latency" in arguments.only:
        print("one raw row:", ", ".join(f"{name} {median:,.0f} µs" for name, median in latency().items()))
    shutil.rmtree(OUT, ignore_errors=True)


if __name__ == "__main__":
    main()
