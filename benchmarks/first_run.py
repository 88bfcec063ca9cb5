"""What a new user waits for: `shardline init`, then `shardline run` with both exports, beside `import tensorflow`.

The table is shaped like a telephone company's customers: an identifier, 16 categories, three numbers and a label.

A plain `import tensorflow` also loads Keras, and Matplotlib, IPython, pandas and scikit-learn where they are installed.
So a second peer imports TensorFlow and Keras as a run does, with less than half that work.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from measuring import Cost, measure

ROWS = 7000
SHARDLINE = [sys.executable, "-m", "shardline"]
LEAN_IMPORT = """
import os
from shardline.compute import fork_server, startup
startup.claim_child()
fork_server.import_library("keras")
os._exit(0)
"""
PEERS = {"`import tensorflow`": "import tensorflow", "TensorFlow and Keras, as a run imports them": LEAN_IMPORT}
JOBS = {
    "`init` and `run`, which trains trees": [],
    "the same with `train.model: mlp`": ["--set=train.model=mlp"],
}
PERSONAL = ("partner", "dependents", "phone", "paperless")
SERVICES = ("lines", "security", "backup", "protection", "support", "television", "films")


def customers() -> pa.Table:
    """About a quarter leave, and a good model's AUC is near 0.84."""
    random = np.random.default_rng(0)
    months = random.integers(0, 73, ROWS)
    monthly = random.uniform(18, 119, ROWS).round(2)
    total = (months * monthly * random.normal(1, 0.03, ROWS)).round(2)
    columns = {
        "customer": [f"{number:04d}-{random.bytes(3).hex().upper()}" for number in random.permutation(ROWS)],
        "gender": random.choice(["Female", "Male"], ROWS),
        "senior": random.binomial(1, 0.16, ROWS),
        "internet": random.choice(["DSL", "Fiber optic", "No"], ROWS),
        "contract": random.choice(["Month-to-month", "One year", "Two year"], ROWS, p=[0.55, 0.21, 0.24]),
        "payment": random.choice(["Electronic check", "Mailed check", "Bank transfer", "Credit card"], ROWS),
        "months": months,
        "monthly_charges": monthly,
        "total_charges": pa.array(total, mask=months == 0),
    }
    for name in PERSONAL:
        columns[name] = random.choice(["Yes", "No"], ROWS)
    for name in SERVICES:
        columns[name] = random.choice(["Yes", "No", "No service"], ROWS)

    log_odds = -2.2 - 0.045 * months + 0.012 * monthly
    log_odds += 2.0 * (columns["contract"] == "Month-to-month")
    log_odds += 1.0 * (columns["internet"] == "Fiber optic")
    log_odds -= 0.6 * (columns["support"] == "Yes")
    columns["churn"] = np.where(random.logistic(size=ROWS) < log_odds, "Yes", "No")
    return pa.table(columns)


def first_run(table: pa.Table, options: list[str]) -> Cost:
    """Both commands, in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "customers.csv")
        file = Path(folder, "pipeline.yaml")
        pyarrow.csv.write_csv(table, source)
        init = measure([*SHARDLINE, "init", source, "--label=churn", "--output", file])
        run = measure([*SHARDLINE, "run", file, *options])
    if "savedmodel and onnx within" not in run.output:
        raise SystemExit(f"the run did not write both exports:\n{run.output}")
    return Cost(init.cpu + run.cpu, init.wall + run.wall, max(init.memory, run.memory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="The figures are the medians of this many rounds.")
    arguments = parser.parse_args()

    table = customers()
    costs: dict[str, list[Cost]] = {name: [] for name in [*PEERS, *JOBS]}
    for _ in range(arguments.repeats):
        for name, code in PEERS.items():
            costs[name].append(measure([sys.executable, "-c", code]))
        for name, options in JOBS.items():
            costs[name].append(first_run(table, options))

    cpu = {name: statistics.median(cost.cpu for cost in rounds) for name, rounds in costs.items()}
    print(f"| {ROWS:,} rows | CPU s | wall s | CPU against the plain import | against the lean one |")
    print("| --- " * 5 + "|")
    for name, rounds in costs.items():
        wall = statistics.median(cost.wall for cost in rounds)
        ratios = " | ".join(f"{cpu[name] / cpu[peer]:.1f}" for peer in PEERS)
        print(f"| {name} | {cpu[name]:.1f} | {wall:.1f} | {ratios} |")


if __name__ == "__main__":
    main()
