"""What the joins of pipelines/flights.yaml gain: the test AUC with none of them, with each alone, and with all.

python benchmarks/flights.py
"""

import tempfile
from pathlib import Path

import shardline

FILE = Path(__file__).parents[1] / "pipelines/flights.yaml"

# They lie two months apart, so that no window is tested on days that another is validated on.
WINDOWS = (
    {"start": "2013-01-01", "end": "2013-07-01"},
    {"start": "2013-03-01", "end": "2013-09-01"},
    {"start": "2013-05-01", "end": "2013-11-01"},
    {"start": "2013-07-01", "end": "2013-12-31"},
)
# These save time, and change no score.
SHORTCUTS = {"export": ["onnx"], "evaluate.importance": False}


def auc_without(removed_joins: list[str], window: dict[str, str], root: str) -> str:
    """The test AUC and half the width of its 95% interval, as a cell of the table."""
    removals = {f"joins.{name}": None for name in removed_joins}
    run = shardline.run(FILE, root=root, params=window, set=SHORTCUTS | removals)
    details = run.steps["evaluate"].manifest.details
    low, high = details["intervals"]["auc"]
    return f"{details['metrics']['auc']:.3f} ± {(high - low) / 2:.3f}"


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    joins = list(shardline.load(FILE).joins)
    removed_by_variant = {"none": joins}
    for kept in joins:
        removed_by_variant[f"`{kept}` alone"] = [name for name in joins if name != kept]
    removed_by_variant["all"] = []

    header = ["joins", *(f"`end` {window['end']}" for window in WINDOWS)]
    print_row(header)
    print_row(["---"] * len(header))
    with tempfile.TemporaryDirectory() as root:
        for variant, removed_joins in removed_by_variant.items():
            print_row([variant, *(auc_without(removed_joins, window, root) for window in WINDOWS)])


if __name__ == "__main__":
    main()
