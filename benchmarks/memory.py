"""The peak memory of a train step that grows trees, beside the estimate with which it checks that they fit.

Each shape is trained in a new process, which reads its own peak from /proc. It fails if an estimate is below the peak.
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import shardline
from shardline.models.base import family_of
from shardline.shards.loading import Shards
from shardline.steps.memory_check import PROCESS_BYTES
from shardline.training.recipe import Recipe

FEW_ROUNDS = {"num_iterations": 3}
VALUES_PER_CODE = 100


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    classes: int = 2
    zeros: float = 0
    """The share of the cells that are 0."""
    options: dict[str, Any] = field(default_factory=dict)
    codes: int = 0
    """How many columns of categories there are beside the numbers."""
    ensemble: dict[str, Any] | None = None
    """The settings of an ensemble to train in place of `gbdt`."""

    @property
    def train(self) -> dict[str, Any]:
        if self.ensemble:
            return {"model": "ensemble"} | self.ensemble
        return {"model": "gbdt", "options": FEW_ROUNDS | self.options}


SHAPES = {
    "tiny": Shape(1_000, 10),
    "tall": Shape(5_000_000, 4),
    "large": Shape(1_500_000, 50),
    "sparse": Shape(1_500_000, 50, zeros=0.75),
    "wide": Shape(10_000, 2_000),
    "leaves": Shape(5_000, 1_000, options={"num_leaves": 255, "min_data_in_leaf": 5}),
    "classes": Shape(300_000, 4, classes=100, options={"num_iterations": 1}),
    "trees": Shape(
        10_000, 4, options={"num_leaves": 1000, "min_data_in_leaf": 2, "num_iterations": 500, "early_stopping_round": 0}
    ),
    "ensemble": Shape(60_000, 20, codes=12, ensemble={"budget": "1m"}),
    "hurried-ensemble": Shape(1_000_000, 20, codes=12, ensemble={"budget": "1m"}),
    "unhurried-ensemble": Shape(400_000, 20, codes=12, ensemble={"trials": 3, "folds": 3}),
}


def write_shards(shape: Shape, folder: Path) -> tuple[dict[str, Any], str]:
    """The pipeline, and its transform artifact. The numbers are one tensor, which is quick to transform."""
    random = np.random.default_rng(0)
    cells = random.standard_normal(shape.rows * shape.columns, np.float32)
    cells[random.random(len(cells), np.float32) < shape.zeros] = 0
    labels = random.integers(0, shape.classes, shape.rows)
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(cells, shape.columns), "y": labels.astype(str)})
    for number in range(shape.codes):
        codes = random.integers(0, VALUES_PER_CODE, shape.rows) + labels  # So that the trees have something to learn.
        table = table.append_column(f"code_{number}", [np.char.add("c", codes.astype(str))])
    pq.write_table(table, folder / "rows.parquet", compression="none", use_dictionary=False, row_group_size=50_000)
    pipeline = {
        "name": "memory",
        "root": str(folder / "root"),
        "source": str(folder / "rows.parquet"),
        "label": "y",
        "features": {"columns": {"x": [{"impute": 0}]}},
        "train": shape.train,
    }
    ingest = shardline.step("ingest", pipeline)
    return pipeline, shardline.step("transform", pipeline, inputs={"ingest": ingest.uri}).uri


def train(pipeline: dict[str, Any], transform: str) -> tuple[int, int]:
    """The peak of resident memory, and the estimate."""
    shardline.step("train", pipeline, inputs={"transform": transform})
    status = Path("/proc/self/status").read_text().splitlines()
    (peak,) = (int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))

    shards = Shards(transform)
    family = family_of(shardline.load(pipeline).train)
    recipe = family.prepare(Recipe(settings=family.settings), shards)
    return peak, PROCESS_BYTES + family.memory_needed(shards.schema, shards.rows, recipe)


def measure(shape: Shape) -> tuple[int, int]:
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        pipeline, transform = pool.submit(write_shards, shape, Path(folder)).result()
        return pool.submit(train, pipeline, transform).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    too_low = []
    print("| shape | rows | columns | peak GB | estimate GB |\n| --- | --- | --- | --- | --- |")
    for name in parser.parse_args().shapes:
        shape = SHAPES[name]
        peak, estimate = measure(shape)
        columns = shape.columns + shape.codes
        print(f"| {name} | {shape.rows:,} | {columns:,} | {peak / 1e9:.2f} | {estimate / 1e9:.2f} |", flush=True)
        if estimate < peak:
            too_low.append(name)
    if too_low:
        raise SystemExit(f"the estimate is below the peak for {', '.join(too_low)}")


if __name__ == "__main__":
    main()
