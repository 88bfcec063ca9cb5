"""A plain install, outside the checkout, runs the main job."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.data import customers, write_csv

REPOSITORY = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_init_and_run(tmp_path, origin):
    package = f"git+{REPOSITORY.as_uri()}"
    if origin == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, REPOSITORY], check=True)
        (package,) = tmp_path.glob("*.whl")
    subprocess.run([*UV, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    pins = ["--constraint", REPOSITORY / "requirements/dev.txt"]
    subprocess.run([*UV, "pip", "install", "--python", tmp_path / "venv", *pins, package], check=True)

    write_csv(customers().drop(["tier", "spend"]), tmp_path / "customers.csv")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for command in (["init", "customers.csv", "--label", "churned"], ["run", "pipeline.yaml", "--json"]):
        output = subprocess.check_output([tmp_path / "venv/bin/shardline", *command], cwd=tmp_path, env=environment)
    assert json.loads(output)["steps"]["evaluate"]["metrics"]["auc"] > 0.95
