"""A run through export on a wide table, beside one on a tenth of the columns and the same number of cells.

Both train the default model for three epochs, and write both exports. The ratio shows what is paid for each column.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measuring import Cost, measure
from shapes import MEMORY_CAP, one_file

CELLS = 10_000_000


def run(columns: int, settings: list[str]) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        source.mkdir()
        one_file(source, CELLS // columns, columns)
        file = Path(scratch, "pipeline.yaml")
        file.write_text(json.dumps({"name": "wide", "source": "source", "label": "y", "train": {"epochs": 3}}))
        options = ["--until=export", *(f"--set={setting}" for setting in settings)]
        return measure([sys.executable, "-m", "shardline", "run", file, *options], MEMORY_CAP)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=2000)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="As for `shardline run`.")
    arguments = parser.parse_args()
    print("| columns | rows | CPU s | peak GB |\n| --- | --- | --- | --- |")
    costs = []
    for columns in (arguments.columns // 10, arguments.columns):
        cost = run(columns, arguments.set)
        costs.append(cost)
        print(f"| {columns:,} | {CELLS // columns:,} | {cost.cpu:.1f} | {cost.memory:.2f} |", flush=True)
    narrow, wide = costs
    print(f"\nThe wide table takes {wide.cpu / narrow.cpu:.2f} times the CPU.")


if __name__ == "__main__":
    main()
