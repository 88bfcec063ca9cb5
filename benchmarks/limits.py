"""What a refusal costs past each limit, and what a very wide table costs below them.

Each refusal is a whole `shardline run`, held by the kernel to 5 CPU seconds and 1 GB of data (RLIMIT_DATA). It must end
with status 2 and name its limit. The resident memory of all its processes together is held to 1 GB as well. A cap of
1 GB on address space would not do: Arrow, DuckDB and their threads reserve more than that, and never touch it.
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from limits_inputs import CASES, PIPELINE, Case
from measuring import Cost, measure

CPU_CAP = 5
MEMORY_CAP = 1.0
RUN = [sys.executable, "-m", "shardline", "run"]
PEERS = {
    "csv": "import pandas, sys; pandas.read_csv(sys.argv[1]).to_parquet(sys.argv[2])",
    "parquet": "import pandas, sys; pandas.read_parquet(sys.argv[1]).to_parquet(sys.argv[2])",
    "jsonl": "import pandas, sys; pandas.read_json(sys.argv[1], lines=True).to_parquet(sys.argv[2])",
}


def write_apart(write: Callable[[Path], object], path: Path) -> None:
    """In a process of its own, since a command inherits the peak memory of the process that starts it."""
    process = multiprocessing.get_context("fork").Process(target=write, args=[path])
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(f"could not write {path}")


def write_pipeline(source: Path, settings: str = "") -> Path:
    pipeline = source.with_name(PIPELINE)
    pipeline.write_text(f"name: limits\nlabel: y\nsource:\n  uri: {source.name}\n{settings}\n")
    return pipeline


def refusal(case: Case) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        pipeline = write_pipeline(source, case.settings)
        write_apart(case.write, source)
        caps = [
            "timeout",
            "--signal=KILL",
            "60",
            "prlimit",
            f"--cpu={CPU_CAP}",
            f"--data={MEMORY_CAP * 1e9:.0f}",
            "--core=0",
        ]
        cost = measure([*caps, *RUN, pipeline], MEMORY_CAP, expected_status=2)
    if case.refusal not in cost.output or "Traceback" in cost.output:
        raise SystemExit(f"expected {case.refusal!r}, but it printed:\n{cost.output[-1000:]}")
    if cost.cpu > CPU_CAP:
        raise SystemExit(f"its processes took {cost.cpu:.1f} CPU seconds together")
    return cost


def refusals(words: str) -> list[str]:
    """Prints the table, and returns what went wrong."""
    failures = []
    print("| refused | CPU s | peak GB |\n| --- | --- | --- |")
    for case in CASES:
        if words not in case.name:
            continue
        try:
            cost = refusal(case)
        except SystemExit as failure:
            failures.append(f"{case.name}: {failure}")
            print(f"| {case.name} | failed | |", flush=True)
        else:
            print(f"| {case.name} | {cost.cpu:.1f} | {cost.memory:.2f} |", flush=True)
    return failures


def write_wide(path: Path, columns: int, rows: int = 20) -> None:
    """Of five columns, two are decimals, and one each whole numbers, text and dates."""
    random = np.random.default_rng(0)
    makers = [
        lambda: random.normal(size=rows).round(3),
        lambda: random.normal(size=rows).round(3),
        lambda: random.integers(0, 1000, rows),
        lambda: np.char.add("v", random.integers(0, 5, rows).astype(str)),
        lambda: np.datetime64("2025-01-01") + random.integers(0, 400, rows),
    ]
    values = {f"x{n}": makers[n % len(makers)]() for n in range(columns - 1)}
    table = pa.table({**values, "y": np.arange(rows) % 2})
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    elif path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist()))


def wide_tables(widths: list[int]) -> None:
    print(
        "| 20 rows of | CPU s | peak GB | CPU s for each 10,000 columns | CPU against pandas |\n" + "| --- " * 5 + "|"
    )
    for format, peer in PEERS.items():
        for columns in widths:
            with tempfile.TemporaryDirectory() as scratch:
                source = Path(scratch, f"source.{format}")
                write_apart(partial(write_wide, columns=columns), source)
                ours = measure([*RUN, write_pipeline(source), "--until", "ingest"])
                theirs = measure([sys.executable, "-c", peer, source, Path(scratch, "peer.parquet")])
            figures = f"{ours.cpu:.1f} | {ours.memory:.2f} | {ours.cpu * 10_000 / columns:.1f}"
            print(f"| {columns:,} columns, {format} | {figures} | {ours.cpu / theirs.cpu:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["refusals", "wide"])
    parser.add_argument("--case", default="", metavar="WORDS", help="Only the refusals with these words in their name.")
    parser.add_argument("--columns", type=int, nargs="+", default=[10_000, 50_000])
    arguments = parser.parse_args()
    failures = [] if arguments.only == "wide" else refusals(arguments.case)
    if arguments.only != "refusals":
        print()
        wide_tables(arguments.columns)
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
