"""Which slow libraries each command and step imports. On a small table, those are most of a run's time."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from support.cli import shardline
from support.data import FAST, churn_pipeline

from shardline.steps.table import STEPS

HOOK = Path(__file__).parent / "support" / "import_hook"
# pandas is not among them, because Arrow imports it wherever it is installed.
SLOW_LIBRARIES = {
    "IPython",
    "apache_beam",
    "duckdb",
    "keras",
    "lightgbm",
    "matplotlib",
    "onnx",
    "onnxruntime",
    "optuna",
    "pyarrow",
    "scipy",
    "sklearn",
    "sqlglot",
    "tensorflow",
    "tf2onnx",
    "torch",
}
OF_STEPS = {
    "ingest": {"pyarrow"},
    "validate": {"pyarrow"},
    "transform": {"pyarrow"},
    "train": {"pyarrow", "lightgbm", "scipy", "sklearn"},
    "export": {"pyarrow", "lightgbm", "scipy", "onnx", "onnxruntime"},
    "evaluate": {"pyarrow", "onnxruntime", "scipy", "sklearn"},
    "publish": {"pyarrow"},
}


class Imports:
    """Runs a command, and tells which slow libraries its processes have imported."""

    def __init__(self, folder, *args):
        log = folder / "imports.log"
        log.write_text("")
        environment = {**os.environ, "PYTHONPATH": str(HOOK), "IMPORTS_LOG": str(log)}
        self.printed = shardline(*args, cwd=folder, env=environment).stdout
        lines = [line.split() for line in log.read_text().splitlines()]
        command_id = lines[0][0]
        slow = [(process_id, name) for process_id, name in lines if name in SLOW_LIBRARIES]
        self.times = Counter(name for _, name in slow)
        self.anywhere = set(self.times)
        self.in_command = {name for process_id, name in slow if process_id == command_id}


@pytest.mark.parametrize("args", [["--help"], ["schema"], ["runs", "pipeline.yaml"]], ids=" ".join)
def test_a_command_that_reads_no_rows_imports_none(tmp_path, args):
    churn_pipeline(tmp_path, rows=10)
    assert Imports(tmp_path, *args).anywhere == set()


def test_init_imports_lightgbm_to_see_that_it_loads(tmp_path):
    churn_pipeline(tmp_path, rows=300)
    imports = Imports(tmp_path, "init", "customers.csv", "--label", "churned", "--force")
    assert imports.anywhere == {"pyarrow", "lightgbm", "scipy"}


def test_predict_imports_only_the_runtime(tmp_path):
    file = churn_pipeline(tmp_path, rows=300, **FAST)
    model = json.loads(shardline("run", file, "--until", "export", "--json").stdout)["steps"]["export"]["uri"]
    assert Imports(tmp_path, "predict", model, "customers.csv", "out.parquet").anywhere == {"pyarrow", "onnxruntime"}


def test_a_plugin_gets_all_of_lightgbm(tmp_path):
    package = tmp_path / "theirs-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[shardline.export_formats]\ntheirs = theirs:Theirs\n")
    code = """
from shardline.compute import startup
from shardline.models.gbdt import import_lightgbm
startup.claim_process()
import_lightgbm()
import lightgbm
model = lightgbm.LGBMRegressor(n_estimators=1, verbosity=-1).fit([[0], [1]], [0, 1])
print(type(model.booster_.trees_to_dataframe()).__name__)
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "DataFrame\n"


@pytest.mark.slow
def test_each_step_imports_only_what_it_uses(tmp_path):
    file = churn_pipeline(tmp_path, rows=600, publish={"uri": "models"}, **FAST)
    uris = {}
    imported = {}
    for name in OF_STEPS:
        inputs = [f"--input={port}={uris[port]}" for port in STEPS[name].inputs]
        imports = Imports(tmp_path, "step", name, file, *inputs, "--json")
        uris[name] = json.loads(imports.printed)["steps"][name]["uri"]
        imported[name] = imports.anywhere
    assert imported == OF_STEPS


@pytest.mark.slow
@pytest.mark.skipif(os.uname().sysname != "Linux", reason="only there are children forked")
@pytest.mark.parametrize(
    ("train", "keras_imports"), [(FAST["train"], 0), ({"model": "mlp", "epochs": 1}, 1)], ids=["gbdt", "mlp"]
)
def test_a_run_imports_tensorflow_once_and_not_into_its_own_process(tmp_path, train, keras_imports):
    file = churn_pipeline(tmp_path, rows=300, train=train, export=["savedmodel", "onnx"])
    imports = Imports(tmp_path, "run", file)
    assert imports.times["tensorflow"] == 1
    assert imports.times["keras"] == keras_imports
    assert imports.times["sklearn"] == 1
    assert not imports.in_command & {"tensorflow", "keras"}
    assert not imports.anywhere & {"IPython", "apache_beam", "duckdb", "matplotlib", "optuna", "torch"}
