"""Writes a small sample of all that Shardline stores: `make_sample.py FOLDER`.

Make a new one when a format's version is raised. The old ones never change.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import cli
from support.data import churn_pipeline, customers, write_csv
from support.programs import wait_until

import shardline

# The artifacts record where they were made.
PLACE = Path("/tmp/shardline-sample")
FEATURES = {
    "exclude": ["customer_id", "tier", "spend"],
    "add": {
        "size": [{"column": "visits per week"}, "log1p", {"bucketize": 3}],
        "pair": [{"cross": ["plan", "region"]}],
    },
}
TREES = {"train": {"model": "gbdt", "options": {"num_iterations": 3}}, "export": ["onnx"], "shards.format": "parquet"}


def ingest_two_nights(file):
    """As on a disk without hard links, so that the second night's manifest refers to the first night's files."""
    rows = customers(150)
    (PLACE / "days").mkdir()
    with mock.patch("os.link", side_effect=PermissionError):
        write_csv(rows.slice(0, 75), PLACE / "days/1.csv")
        shardline.step("ingest", file)
        write_csv(rows.slice(75), PLACE / "days/2.csv")
        assert shardline.step("ingest", file).manifest.references


def main(target):
    shutil.rmtree(PLACE, ignore_errors=True)
    PLACE.mkdir()
    train = {"hidden": [2], "epochs": 2}
    settings = {"root": "root", "features": FEATURES, "train": train, "gates": {"enforce": False}, "publish": "models"}
    file = churn_pipeline(PLACE, source="days/", reused_files="refer", **settings)
    (PLACE / "customers.csv").unlink()
    ingest_two_nights(file)
    write_csv(customers(5, seed=1), PLACE / "rows.csv")
    for changes in ({}, TREES):
        version = shardline.run(file, set=changes).published
        shardline.predict(version, PLACE / "rows.csv", PLACE / f"predictions-{Path(version).name}.jsonl")
    shardline.rollback(file)

    endless = f"--set=train={json.dumps(train | {'epochs': 10**6, 'patience': 10**6})}"
    with subprocess.Popen([*cli.COMMAND, "run", file, endless]) as process:
        wait_until(lambda: any(PLACE.glob("root/_checkpoints/*/checkpoint.npz")), "a checkpoint")
        process.terminate()
    shutil.copytree(PLACE, target, ignore=shutil.ignore_patterns("report.html", ".*"))


if __name__ == "__main__":
    main(sys.argv[1])
