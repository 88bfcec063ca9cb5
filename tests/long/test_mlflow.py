"""From a DAG that Airflow runs, through MLflow's tracking server, to MLflow's model server."""

import json

import mlflow
import pandas as pd
import requests
from support.data import FAST, churn_pipeline
from support.mlflow_server import model_server, tracking_server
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
