"""Monitor as a KFP component and as an Airflow task. tests/long/test_retraining.py runs the example DAG."""

import json
from pathlib import Path

import pytest
from kfp import dsl
from support.data import FAST, churn_pipeline, customers, replaced, write_csv
from support.orchestrators import Airflow, kfp_runner, manifest

import shardline
from shardline.cluster.specs import TERMINATION_LOG_BYTES
from shardline.orchestration import kubeflow, transport
from shardline.orchestration.step_pods import resources_of
from shardline.spec.secrets import SecretReference
from shardline.steps.table import STEPS

pytestmark = pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")

DAGS = """
from pathlib import Path
from airflow.sdk import DAG
from shardline.orchestration.airflow import StepOperator

here = Path(__file__).parent
with DAG("watch", default_args={"retries": 1}) as watch:
    for rows in "usual", "older":
        arguments = {"pipeline": here / "pipeline.yaml", "settings": {"monitor.uri": f"{here}/{rows}.csv"}}
        StepOperator(task_id=rows, step="monitor", fail_on_drift=True, **arguments)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A published model, rows like those of its training, and rows of older customers."""
    folder = tmp_path_factory.mktemp("churn")
    shardline.run(churn_pipeline(folder, root="root", publish="models", **FAST))
    usual = customers(600, seed=1).drop_columns("churned")
    write_csv(usual, folder / "usual.csv")
    write_csv(replaced(usual, "age", [70 + row % 10 for row in range(600)]), folder / "older.csv")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "drifted"), [("usual", False), ("older", True)])
def test_a_kfp_pipeline_with_no_file_branches_on_drift(folder, tmp_path, rows, drifted):
    # A condition under kfp.local finds a task's output only if that has no name.
    @dsl.component(base_image="any", install_kfp_package=False)
    def relay(value: bool) -> bool:
        return value

    @dsl.container_component
    def retrain(accept: str):
        return dsl.ContainerSpec("any", ["sh", "-c", f'printf %s "$0" > {tmp_path}/accepted'], [accept])

    @dsl.pipeline
    def watch(source: str) -> str:
        arguments = {"model_uri": f"{folder}/models/churn", "root": f"{folder}/root"}
        monitor = kubeflow.component("monitor")(source=source, **arguments)
        with dsl.If(relay(value=monitor.outputs["drifted"]).output == True):  # noqa: E712
            retrain(accept=monitor.outputs["drifted_columns"])
        return monitor.outputs["uri"]

    with kfp_runner(tmp_path / "kfp"):
        uri = watch(source=f"{folder}/{rows}.csv").output

    assert manifest(uri)["details"]["drifted"] == drifted
    assert [file.read_text() for file in tmp_path.glob("accepted")] == (["age"] if drifted else [])
    [outputs] = tmp_path.glob("kfp/watch-*/shardline-monitor")
    assert (outputs / "report").read_bytes() == Path(uri, "report.html").read_bytes()
    assert (outputs / "verdict").read_text().startswith("monitor found drift:\n  - 'age'" if drifted else "passed")


def test_a_whole_pipeline_compiles_behind_a_condition_on_drift(folder):
    file = folder / "pipeline.yaml"
    retrain = kubeflow.pipeline(file)

    @dsl.pipeline
    def watch(rows: str):
        monitor = kubeflow.component("monitor")(pipeline=file, source=rows)
        with dsl.If(monitor.outputs["drifted"] == True):  # noqa: E712
            retrain(accept=monitor.outputs["drifted_columns"])

    spec = watch.pipeline_spec
    condition = spec.root.dag.tasks["condition-1"].trigger_policy.condition
    assert condition == "inputs.parameter_values['pipelinechannel--shardline-monitor-drifted'] == true"
    assert "shardline-onnx:" in spec.deployment_spec["executors"]["exec-shardline-monitor"]["container"]["image"]


@pytest.mark.slow
def test_an_airflow_task_fails_on_drift_once_and_still_hands_on_its_result(folder, tmp_path):
    (folder / "dags.py").write_text(DAGS)
    airflow = Airflow(tmp_path, folder)
    log = airflow.run(folder / "dags.py", ["watch", None, {}])
    assert airflow.tasks("watch") == {"usual": ("success", 1), "older": ("failed", 1)}
    result = airflow.results("watch")["older"]
    assert result["drifted_columns"] == ["age"]
    assert f"  - {result['reasons'][-1]}\nReport: {result['report']}" in log
    assert Path(result["report"]).is_file()


def test_the_verdict_comes_back_from_a_pod_however_much_has_drifted(folder):
    done = shardline.step("monitor", folder / "pipeline.yaml", set={"monitor.uri": f"{folder}/older.csv"})
    done.manifest.details.update(reasons=done.manifest.details["reasons"] * 500, drifted_columns=["a column"] * 500)
    encoded = transport.encode_result(done)
    assert len(encoded) <= TERMINATION_LOG_BYTES
    assert json.loads(encoded)["drifted"] is True


def test_its_pod_gets_the_drivers_and_the_passwords_of_its_rows_and_its_labels():
    def database(name):
        return {"table": name, "password": {"kubernetes_secret": name}}

    labels = {"source": {"uri": "snowflake://me@account/shop", **database("labels")}, "key": "id"}
    monitor = {"uri": "postgresql://db/shop", "source": database("rows"), "labels": labels}
    pipeline = shardline.load({"name": "shop", "source": "s3://lake/rows", "label": "a", "monitor": monitor} | FAST)
    resources = resources_of(STEPS["monitor"], pipeline)
    assert "shardline-databases:" in resources.image
    assert resources.secrets == {
        "rows": {"SHARDLINE_SOURCE_PASSWORD": "password"},
        "labels": {SecretReference(kubernetes_secret="labels").variable: "password"},
    }
