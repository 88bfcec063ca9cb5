"""Whole runs on tables at the edges, each beside one a quarter of its size, under a cap on memory.

A job four times as large may cost four times as much. More than that shows work that grows faster than it needs to.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from measuring import Cost, measure

MEMORY_CAP = 3.0


def table(rows: int, columns: int, classes: int = 2, seed: int = 0) -> pa.Table:
    """One column in five is text. The label follows from the first two."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(columns, rows)).round(3)
    ranks = 1 / (1 + np.exp(-1.2 * (numbers[0] + numbers[1] + random.normal(0, 0.2, rows))))
    values = {
        f"x{n}": np.char.add("v", (column * 2).astype(int).astype(str)) if n % 5 == 4 else column
        for n, column in enumerate(numbers)
    }
    return pa.table({**values, "y": np.char.add("class ", (ranks * classes).astype(int).astype(str))})


def one_file(folder: Path, *shape: int) -> None:
    pyarrow.csv.write_csv(table(*shape), folder / "rows.csv")


def small_files(folder: Path, files: int) -> None:
    for number in range(files):
        pyarrow.csv.write_csv(table(20, 10, seed=number), folder / f"{number:05d}.csv")


SHAPES: dict[str, tuple[int, Callable[[Path, int], None]]] = {
    "columns": (2000, lambda folder, size: one_file(folder, 5000, size)),
    "files": (10_000, small_files),
    "rows": (50, lambda folder, size: one_file(folder, size, 10)),
    "classes": (1000, lambda folder, size: one_file(folder, 50_000, 10, size)),
}


def run(shape: str, size: int, settings: list[str]) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        (source := Path(scratch, "source")).mkdir()
        SHAPES[shape][1](source, size)
        pipeline = {"name": "shape", "source": "source", "label": "y", "train": {"epochs": 3}}
        (file := Path(scratch, "pipeline.yaml")).write_text(json.dumps(pipeline))
        return measure(
            [sys.executable, "-m", "shardline", "run", file, *(f"--set={one}" for one in settings)], MEMORY_CAP
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="As for `shardline run`.")
    arguments = parser.parse_args()
    print("| shape | CPU s | peak GB | CPU against a quarter of it | memory against a quarter |\n" + "| --- " * 5 + "|")
    for shape in arguments.only:
        size = SHAPES[shape][0]
        small, full = (run(shape, one, arguments.set) for one in (size // 4, size))
        ratios = f"{full.cpu / small.cpu:.1f} | {full.memory / small.memory:.1f}"
        print(f"| {size:,} {shape} | {full.cpu:.0f} | {full.memory:.2f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
