"""examples/plugin adds a file format, an op, a model family and an export format, and changes nothing in src/."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import onnxruntime
import pyarrow.parquet as pq
import pytest
from ruamel.yaml import YAML
from support import cli
from support.orchestrators import REPOSITORY, Airflow, manifest

EXAMPLE = REPOSITORY / "examples/plugin"

DAG = """
from shardline.orchestration.airflow import pipeline_dag

accounts = pipeline_dag({file!r})
"""

# KFP's local runner, with a process in place of each container.
ON_KUBEFLOW = """
import json, os, subprocess, sys
from kfp import local
from kfp.local import docker_task_handler, status
from shardline.orchestration import kubeflow

def run(handler):
    failed = subprocess.run(handler.full_command, env=os.environ | handler.env_vars).returncode
    return status.Status.FAILURE if failed else status.Status.SUCCESS

file, root, out = sys.argv[1:]
docker_task_handler.DockerTaskHandler.run = run
local.init(local.DockerRunner(), pipeline_root=f"{root}/kfp")
outputs = kubeflow.pipeline(file)(root=root).outputs
with open(out, "w") as stream:
    json.dump({"export": outputs["export_uri"], "evaluate": outputs["evaluate_uri"]}, stream)
"""


@pytest.fixture(scope="module")
def steps(file, environment):
    return cli.run_steps(file, env=environment)


def assert_same_model(export_uri, evaluate_uri, steps):
    local = Path(steps["export"]["uri"])
    assert export_uri != str(local)
    assert Path(export_uri, "coefficients.json").read_text() == (local / "coefficients.json").read_text()
    assert manifest(evaluate_uri)["details"]["metrics"] == steps["evaluate"]["metrics"]


def test_it_uses_only_the_public_names():
    source = "".join(path.read_text() for path in (EXAMPLE / "src").rglob("*.py"))
    imported = set(re.findall(r"(?:from|import) (shardline(?:\.\w+)?)\b", source))
    assert imported == {"shardline.plugins"}


@pytest.mark.slow
def test_it_passes_the_contract_suites(environment):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLE / "tests"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]


def test_one_pipeline_file_uses_all_four(steps):
    assert sum(steps["ingest"]["rows"].values()) == 3000
    assert steps["train"]["model"] == "ridge"
    assert steps["evaluate"]["metrics"]["auc"] > 0.9
    export = manifest(steps["export"]["uri"])
    assert set(export["details"]["parity"]["largest_difference"]) == {"onnx", "coefficients"}
    assert export["libraries"]["shardline-example"] == "1.0.0"


def test_the_op_clips_inside_the_exported_model(steps):
    session = onnxruntime.InferenceSession(f"{steps['export']['uri']}/model.onnx")
    rows = {"city": np.array(["Malmö"] * 4, object), "months": np.full(4, 30.0)}
    (scores,) = session.run(["probabilities"], rows | {"balance": np.array([1000.0, 1100, 5000, 9000])})
    assert scores[0, 1] > scores[1, 1] > scores[2, 1] == scores[3, 1]


@pytest.mark.slow
def test_the_family_s_key_changes_the_model(file, environment, steps):
    shrunk = cli.run_steps(file, "--set", "train.alpha=1e6", env=environment)
    assert shrunk["transform"]["cached"]
    assert shrunk["evaluate"]["metrics"]["log_loss"] > steps["evaluate"]["metrics"]["log_loss"] + 0.1


def test_a_batch_is_read_with_the_format_s_keys_of_training(file, environment, steps, tmp_path):
    cli.shardline(
        "predict", steps["export"]["uri"], file.with_name("accounts.fwf"), tmp_path / "out.parquet", env=environment
    )
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 3000


@pytest.mark.slow
def test_a_batch_is_read_in_the_format_that_training_named(file, environment, tmp_path):
    rows = shutil.copy(file.with_name("accounts.fwf"), tmp_path / "accounts.txt")
    settings = ["--set", f"source.uri={rows}", "--set", "source.format=fixed_width", "--until", "export"]
    model = cli.run_steps(file, *settings, env=environment)["export"]["uri"]
    done = cli.shardline("predict", model, rows, tmp_path / "out.parquet", env=environment)
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 3000
    assert 'format: "fixed_width"' in " ".join(done.stderr.split())


def test_a_new_version_of_the_package_redoes_the_work(file, environment, site, steps, tmp_path):
    upgraded = shutil.copytree(site, tmp_path / "site")
    (metadata,) = upgraded.glob("*.dist-info/METADATA")
    metadata.write_text(metadata.read_text().replace("Version: 1.0.0", "Version: 1.0.1"))
    assert cli.run_steps(file, "--until", "ingest", env=environment)["ingest"]["cached"]
    again = cli.run_steps(file, "--until", "ingest", env=environment | {"PYTHONPATH": str(upgraded)})["ingest"]
    assert not again["cached"]
    assert manifest(again["uri"])["details"]["reused_partitions"] == 0


def test_without_the_package_each_of_its_names_is_refused(file):
    printed = cli.shardline("run", file, status=2).stderr
    for name in ("'widths'", "'winsorize'", "'alpha'"):
        assert name in printed


def test_the_json_schema_knows_them_only_where_they_are_installed(file, environment):
    pipeline = YAML(typ="safe").load(file) | {"label": {"column": "closed"}}
    schema = json.loads(cli.shardline("schema", env=environment).stdout)
    jsonschema.validate(pipeline, schema)
    assert '"ridge"' in json.dumps(schema)
    assert '"fixed_width"' in json.dumps(schema)
    wrong = {
        "source": {"uri": "a", "widths": {"id": 0}},
        "features": {"columns": {"balance": [{"winsorize": {"shares": 1}}]}},
        "train": {"alpha": "much"},
        "export": ["coefficient"],
    }
    for section, value in wrong.items():
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(pipeline | {section: value}, schema)

    plain = jsonschema.Draft202012Validator(json.loads(cli.shardline("schema").stdout))
    assert {error.path[0] for error in plain.iter_errors(pipeline)} == set(wrong)


@pytest.mark.slow
def test_airflow_gives_the_model_of_a_local_run(file, site, steps, tmp_path):
    for folder in ("home", "dags"):
        (tmp_path / folder).mkdir()
    dag_file = tmp_path / "dags/accounts.py"
    dag_file.write_text(DAG.format(file=str(file)))
    airflow = Airflow(tmp_path / "home", dag_file.parent)
    airflow.run(dag_file, ["accounts", None, {"root": str(tmp_path / "root")}], PYTHONPATH=str(site))
    results = airflow.results("accounts")
    assert_same_model(results["export"]["uri"], results["evaluate"]["uri"], steps)


@pytest.mark.slow
def test_kubeflow_gives_the_model_of_a_local_run(file, environment, steps, tmp_path):
    out = tmp_path / "outputs.json"
    subprocess.run([sys.executable, "-c", ON_KUBEFLOW, file, tmp_path / "root", out], env=environment, check=True)
    uris = json.loads(out.read_text())
    assert_same_model(uris["export"], uris["evaluate"], steps)
