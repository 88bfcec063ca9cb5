"""Tasks from another package, which go from ingest to predict with no change to Shardline."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import mean_poisson_deviance
from support import cli
from support.data import FAST, read_split

from shardline.tasks.base import TASKS

ROWS = 3000
ENTRY_POINTS = """\
[shardline.tasks]
count = outside_tasks:Count
positive = outside_tasks:Positive
upper_decile = outside_tasks:UpperDecile
"""
PRINT_SCHEMA = """
import json
from shardline.spec.pipeline import Pipeline
print(json.dumps(Pipeline.model_json_schema()))
"""
NETWORK = {"model": "mlp", "epochs": 8, "hidden": [16], "learning_rate": 0.02}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment of a process that has the package."""
    site = tmp_path_factory.mktemp("site")
    shutil.copy(Path(__file__).with_name("outside_tasks.py"), site)
    metadata = site / "outside_tasks-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: outside-tasks\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    return os.environ | {"PYTHONPATH": str(site)}


def visits(folder, label, **sections):
    """Write a table of counts and a pipeline file. Returns the file, and each row's true rate."""
    random = np.random.default_rng(0)
    size = random.normal(size=ROWS)
    town = random.choice(["north", "south"], ROWS)
    rate = np.exp(0.6 * size + (town == "north"))
    pq.write_table(pa.table({"size": size, "town": town, "visits": random.poisson(rate)}), folder / "rows.parquet")
    pipeline = {"name": "visits", "source": "rows.parquet", "label": {"column": "visits", **label}, **sections}
    (folder / "pipeline.yaml").write_text(json.dumps(pipeline))
    return folder / "pipeline.yaml", rate


def predicted(folder, env):
    """The published model's predictions for all rows."""
    cli.shardline("predict", folder / "models/visits", folder / "rows.parquet", folder / "out.parquet", env=env)
    return pq.read_table(folder / "out.parquet")


def evaluation(folder):
    return json.loads((folder / "models/visits/1/metrics.json").read_text())


@pytest.mark.parametrize(
    "sections",
    [
        pytest.param(FAST, id="gbdt"),
        pytest.param({"train": NETWORK, "export": ["savedmodel", "onnx"]}, id="keras", marks=pytest.mark.slow),
        pytest.param(
            {"train": NETWORK | {"framework": "torch"}, "export": ["onnx"]}, id="torch", marks=pytest.mark.slow
        ),
        pytest.param(
            {"train": {"model": "sklearn.linear_model:PoissonRegressor", "options": {"alpha": 0}}, "export": ["onnx"]},
            id="estimator",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_count_task_is_trained_judged_published_and_scored(installed, tmp_path, sections):
    features = {"columns": {"town": ["target"]}}
    gates = {"thresholds": {"bias": 0.5}}
    file, rate = visits(tmp_path, {"task": "count"}, features=features, gates=gates, publish="models", **sections)
    steps = cli.run_steps(file, env=installed)

    predictions = predicted(tmp_path, installed)
    values = predictions["value"].to_numpy()
    assert values.min() > 0
    assert np.median(np.abs(values / rate - 1)) < 0.2
    assert predictions["at_least_one"].to_numpy() == pytest.approx(1 - np.exp(-values))

    measured = evaluation(tmp_path)
    assert (measured["task"], measured["metric"]) == ("count", "poisson_deviance")
    assert list(measured["metrics"]) == ["poisson_deviance", "mae", "bias"]
    train, test = (read_split(steps["ingest"]["uri"], split)["visits"].to_numpy() for split in ("train", "test"))
    of_constant = mean_poisson_deviance(test, np.full(len(test), train.mean()))
    assert measured["baseline"]["poisson_deviance"] == pytest.approx(of_constant, rel=1e-4)
    assert 'output { name: "at_least_one" data_type: TYPE_FP64' in (tmp_path / "models/visits/config.pbtxt").read_text()

    without_package = cli.shardline(
        "predict", tmp_path / "models/visits", tmp_path / "rows.parquet", tmp_path / "other.parquet", status=2
    )
    assert "has the task 'count'; install the package that adds it" in without_package.stderr


@pytest.mark.slow
def test_the_parameter_of_a_tasks_loss_reaches_the_trees_and_the_gates(installed, tmp_path):
    file, _ = visits(tmp_path, {"task": "upper_decile"}, publish="models", **FAST)
    cli.run_steps(file, env=installed)
    measured = evaluation(tmp_path)
    assert (measured["metric"], measured["parameter"]) == ("quantile_loss", 0.9)
    truth = pq.read_table(tmp_path / "rows.parquet")["visits"].to_numpy()
    values = predicted(tmp_path, installed)["value"].to_numpy()
    assert np.mean(truth < values - 0.5) < 0.9 < np.mean(truth < values + 0.5)


@pytest.mark.slow
def test_a_task_whose_scores_need_the_framework_still_goes_into_onnx(installed, tmp_path):
    file, rate = visits(tmp_path, {"task": "positive"}, publish="models", train=NETWORK, export=["onnx"])
    cli.run_steps(file, env=installed)
    values = predicted(tmp_path, installed)["value"].to_numpy()
    assert values.min() > 0
    assert np.median(np.abs(values / rate - 1)) < 0.2


def test_the_json_schema_and_the_checks_know_of_installed_tasks(installed, tmp_path):
    sections = json.loads(subprocess.check_output([sys.executable, "-c", PRINT_SCHEMA], env=installed))["$defs"]
    tasks = sections["LabelSettings"]["properties"]["task"]["anyOf"][0]["enum"]
    assert tasks == sorted({*TASKS, "count", "positive", "upper_decile"})
    assert {"auc", "rmse", "bias"} <= set(sections["GateSettings"]["properties"]["metric"]["anyOf"][0]["enum"])

    file, _ = visits(tmp_path, {"task": "count"}, gates={"metric": "rmse"})
    refusal = cli.shardline("run", file, env=installed, status=2).stderr
    assert "a count model has no rmse; choose from mae, bias" in refusal
