"""From a DAG that Airflow runs, through MLflow's tracking server, to MLflow's model server; and logins."""

import json

import mlflow
import pandas as pd
import pytest
import requests
from support.data import FAST, churn_pipeline
from support.mlflow_server import model_server, server_with_logins, tracking_server
from support.orchestrators import Airflow

import shardline

DAG = """
from shardline.orchestration.airflow import pipeline_dag
churn = pipeline_dag({file!r}, dag_id="churn")
"""


def test_a_dags_tasks_make_one_run_whose_model_mlflow_serves(tmp_path, monkeypatch):
    for name in ("dags", "home"):
        (tmp_path / name).mkdir()
    with tracking_server(tmp_path) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
        file = churn_pipeline(tmp_path, publish="models", tracking={"mlflow": server}, **FAST)
        (tmp_path / "dags/churn.py").write_text(DAG.format(file=str(file)))
        airflow = Airflow(tmp_path / "home", tmp_path / "dags")
        airflow.run(tmp_path / "dags/churn.py", ("churn", None, {}))

        client = mlflow.MlflowClient()
        [run] = client.search_runs([client.get_experiment_by_name("churn").experiment_id])
        [version] = client.search_model_versions("name = 'churn'")
        assert run.info.status == "FINISHED"
        assert run.data.metrics["test_auc"] == airflow.results("churn")["evaluate"]["metrics"]["auc"]
        assert version.run_id == run.info.run_id

        rows = json.loads(pd.read_csv(tmp_path / "customers.csv").to_json(orient="records"))
        example = mlflow.artifacts.load_dict("models:/churn@champion/serving_input_example.json")
        with model_server(tmp_path, "models:/churn@champion") as address:
            answer = requests.post(f"{address}/invocations", json={"dataframe_records": rows})
            wrong = requests.post(f"{address}/invocations", json={"dataframe_records": [rows[0] | {"age": "old"}]})
            assert requests.post(f"{address}/invocations", json=example).ok

    expected = shardline.predict(tmp_path / "models/churn", tmp_path / "customers.csv", tmp_path / "expected.parquet")
    probabilities = [row.tolist() for row in pd.read_parquet(expected.uri)["probabilities"]]
    assert [row["probabilities"] for row in answer.json()["predictions"]] == probabilities
    assert wrong.status_code == 400
    assert "row 0, column 'age'" in wrong.text


def test_an_ordinary_account_logs_in_by_the_uri_or_by_variables(tmp_path, monkeypatch):
    admin = ("admin", "the-admins-password")
    account = {"username": "nightly", "password": "a/telltale@password"}
    for name in ("server", "job"):
        (tmp_path / name).mkdir()
    file = churn_pipeline(tmp_path / "job", publish="models", **FAST)
    with server_with_logins(tmp_path / "server", admin[1]) as server:
        requests.post(f"{server}/api/2.0/mlflow/users/create", json=account, auth=admin).raise_for_status()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server)

        with pytest.warns(UserWarning, match="refuses the login"):
            shardline.run(file, until="ingest", set={"tracking.mlflow": server.replace("//", "//nightly:wrong@")})
        shardline.run(file, set={"tracking.mlflow": server.replace("//", "//nightly:a%2Ftelltale%40password@")})
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", account["username"])
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", account["password"])
        shardline.run(file, set={"tracking.mlflow": server})

        client = mlflow.MlflowClient()
        runs = client.search_runs([client.get_experiment_by_name("churn").experiment_id])
        assert [run.info.status for run in runs] == ["FINISHED", "FINISHED"]
        rows = pd.read_csv(tmp_path / "job/customers.csv")
        assert len(mlflow.pyfunc.load_model("models:/churn@champion").predict(rows)) == len(rows)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and b"telltale" in path.read_bytes()] == []
