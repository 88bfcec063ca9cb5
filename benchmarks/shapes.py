"""Runs on tables at the edges, each beside a peer, under a cap on memory.

Many small files have one file of the same rows as their peer. The other shapes have a table a quarter of their size,
and may cost four times as much as it. More than that shows work that grows faster than it needs to.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from measuring import Cost, measure

MEMORY_CAP = 3.0
ROWS_PER_FILE = 20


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


def write_json_lines(rows: pa.Table, path: Path) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows.to_pylist()))


WRITERS = {"csv": pyarrow.csv.write_csv, "jsonl": write_json_lines, "parquet": pyarrow.parquet.write_table}


def in_files(folder: Path, extension: str, rows: int, files: int) -> None:
    whole = table(rows, 10)
    length = rows // files
    for number in range(files):
        WRITERS[extension](whole.slice(number * length, length), folder / f"{number:05d}.{extension}")


@dataclass(frozen=True)
class Case:
    """`write` and `write_peer` each fill a folder with a source."""

    name: str
    write: Callable[[Path], None]
    peer: str
    write_peer: Callable[[Path], None]
    until: str | None = None
    """The last step, if it is not a whole run."""


def small_files(files: int, extension: str, until: str | None) -> Case:
    write = partial(in_files, extension=extension, rows=files * ROWS_PER_FILE)
    name = f"{files:,} {extension} files of {ROWS_PER_FILE} rows"
    return Case(name, partial(write, files=files), "one file", partial(write, files=1), until)


def beside_a_quarter(name: str, size: int, write: Callable[[Path, int], None]) -> Case:
    return Case(name, lambda folder: write(folder, size), "a quarter of it", lambda folder: write(folder, size // 4))


def cases_by_shape(files: int) -> dict[str, list[Case]]:
    through_ingest = [small_files(files, extension, "ingest") for extension in WRITERS]
    return {
        "files": [small_files(files, "csv", until=None), *through_ingest],
        "rows": [beside_a_quarter("50 rows", 50, lambda folder, size: one_file(folder, size, 10))],
        "classes": [beside_a_quarter("1,000 classes", 1000, lambda folder, size: one_file(folder, 50_000, 10, size))],
    }


def run(write: Callable[[Path], None], until: str | None, settings: list[str]) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        source.mkdir()
        write(source)
        file = Path(scratch, "pipeline.yaml")
        file.write_text(json.dumps({"name": "shape", "source": "source", "label": "y", "train": {"epochs": 3}}))
        options = [f"--set={setting}" for setting in settings]
        if until:
            options.append(f"--until={until}")
        return measure([sys.executable, "-m", "shardline", "run", file, *options], MEMORY_CAP)


def print_row(case: Case, settings: list[str]) -> None:
    peer = run(case.write_peer, case.until, settings)
    ours = run(case.write, case.until, settings)
    cells = [
        case.name,
        case.until or "all steps",
        f"{ours.cpu:.1f}",
        f"{ours.memory:.2f}",
        case.peer,
        f"{ours.cpu / peer.cpu:.1f}",
        f"{ours.memory / peer.memory:.1f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    shapes = list(cases_by_shape(files=1))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=shapes, default=shapes)
    parser.add_argument("--files", type=int, default=10_000, help="How many the shape `files` has.")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="As for `shardline run`.")
    arguments = parser.parse_args()
    print("| shape | through | CPU s | peak GB | peer | CPU against the peer | memory against the peer |")
    print("| --- " * 7 + "|")
    for shape in arguments.only:
        for case in cases_by_shape(arguments.files)[shape]:
            print_row(case, arguments.set)


if __name__ == "__main__":
    main()
