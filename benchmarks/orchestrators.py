"""What parsing a DAG file or compiling a pipeline adds to the orchestrator's own import, in CPU seconds."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
FILE = str(REPOSITORY / "pipelines/warehouse.yaml")
AIRFLOW = "from airflow.sdk import DAG, BaseOperator; DAG('empty')"
DAG = f"from shardline.orchestration.airflow import pipeline_dag; pipeline_dag({FILE!r}, schedule='@daily', pods={{}})"
CASES = {
    "Airflow, processes": (AIRFLOW, DAG.format(False)),
    "Airflow, pods": (f"{AIRFLOW}; import airflow.providers.cncf.kubernetes.operators.pod", DAG.format(True)),
    "Kubeflow": (
        "import kfp",
        "from shardline.orchestration import kubeflow\n"
        f"kfp.compiler.Compiler().compile(kubeflow.pipeline({FILE!r}), 'compiled.yaml')",
    ),
}


def seconds(own: str, ours: str) -> list[float]:
    # Airflow imports its providers itself. So Shardline goes first, and is charged for the libraries that both use.
    lines = [
        "from time import process_time as now",
        "import shardline",
        "start = now()",
        own,
        "own = now() - start",
        ours,
    ]
    script = "\n".join([*lines, "print(own, now() - own)"])
    with tempfile.TemporaryDirectory() as home:
        options = {"cwd": home, "env": os.environ | {"AIRFLOW_HOME": home}, "stderr": subprocess.DEVNULL}
        return [float(word) for word in subprocess.check_output([sys.executable, "-c", script], **options).split()[-2:]]


if __name__ == "__main__":
    for name, case in CASES.items():
        runs = [seconds(*case) for _ in range(int(sys.argv[1]) if sys.argv[1:] else 5)]
        own, added = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:<20} its own import {own:.2f} s, Shardline adds {added:.2f} s")
