"""Windows, forms, credentials and exit statuses, in DAG runs that stop after ingest."""

import json
from pathlib import Path

import pytest
from support.data import churn_pipeline
from support.orchestrators import AWKWARD, Airflow, aws_connection, manifest
from support.stores import SECRET_KEY

from shardline.errors import GateError
from shardline.orchestration.transport import encode_result
from shardline.spec.secrets import PASSWORD_VARIABLE
from shardline.store.verdict import accepting

DAGS = """
from pathlib import Path
import pendulum, shardline
from airflow.sdk import DAG, task
from shardline.orchestration.airflow import StepOperator, pipeline_dag, pipeline_group

here = Path(__file__).parent
file, short = here / "pipeline.yaml", {"until": "ingest"}

berlin = pendulum.datetime(2024, 1, 1, tz="Europe/Berlin")
daily = pipeline_dag(file, dag_id="daily", schedule="@daily", start_date=berlin, **short)
weekly_window = pipeline_dag(file, dag_id="weekly_window", window="7d", **short)
misspelt = pipeline_dag(file, dag_id="misspelt", **short)
on_s3 = pipeline_dag(file, dag_id="on_s3", connections=["store"], **short)

with DAG("own") as own:
    @task
    def count(uri):
        return uri
    count(pipeline_group(file, **short).get_child_by_label("ingest").output)

secured = shardline.load(file, set={"source.password": {"airflow_connection": "warehouse"}})
gated = shardline.load(file, set={"publish": "/models", "root": "/root-of-gated"})
refused = pipeline_dag(gated, dag_id="refused", operator_args={"python": str(here / "refuses")}, **short)

with DAG("statuses", default_args={"retries": 1}) as statuses:
    for status in "1", "3":
        stand_in = {"python": str(here / f"exit-{status}"), "connections": ["google"]}
        StepOperator(task_id=f"exits_{status}", step="ingest", pipeline=secured, **stand_in)
    StepOperator(task_id="no_source", step="ingest", pipeline=file, settings={"source.uri": "/not/there.csv"})
    StepOperator(task_id="wrong_setting", step="ingest", pipeline=file, settings={"train.epochs": 0})
    StepOperator(task_id="no_connection", step="ingest", pipeline=file, connections=["absent"])
"""
PASSWORD = "pass'word-$(of)-the-warehouse"
KEY = {"type": "service_account", "private_key": "made-up-private-key"}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dags")
    params = {"start": "2020-01-01", "end": "2030-01-01", "note": "{{ ds }} $(HOME)"}
    derive = {"note": ":note", "period": ":start || :end"}
    churn_pipeline(folder, 300, params=params, source={"uri": "customers.csv", "derive": derive})
    for status in (1, 3):  # Stand-ins for the interpreter, which keep the secrets that they are given.
        script, keep_key = folder / f"exit-{status}", 'printf %s "$FSSPEC_GS" > "$0.key"'
        script.write_text(
            f'#!/bin/sh\nprintf %s "${PASSWORD_VARIABLE}" | tee "$0.password"\n{keep_key}\nexit {status}\n'
        )
        script.chmod(0o755)
    advice = f"either {accepting(['mass in kg', 'Größe'])}\nor run once with {accepting(['age', 'rows'])}"
    (folder / "refusal.json").write_bytes(encode_result(GateError(advice)))
    (folder / "refuses").write_text(
        f'#!/bin/sh\nfor last; do :; done\ncp {folder}/refusal.json "${{last#*=}}"\nexit 3\n'
    )
    (folder / "refuses").chmod(0o755)
    (folder / "dags.py").write_text(DAGS)
    return folder / "dags.py"


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, file):
    return Airflow(tmp_path_factory.mktemp("airflow"), file.parent)


@pytest.fixture(scope="module")
def log(airflow, file):
    runs = [
        ["daily", "2024-03-09T23:00:00Z", {}],
        ["weekly_window", None, {"end": "2024-02-08"}],
        ["own", None, {"churn_note": AWKWARD, "for_count": 1}],
        ["misspelt", None, {"strat": "2024-01-01"}],
        ["refused", None, {}],
        ["statuses", None, {}],
    ]
    warehouse = json.dumps({"conn_type": "generic", "password": PASSWORD})
    google = json.dumps({"conn_type": "google_cloud_platform", "extra": {"keyfile_dict": json.dumps(KEY)}})
    return airflow.run(file, *runs, AIRFLOW_CONN_WAREHOUSE=warehouse, AIRFLOW_CONN_GOOGLE=google)


def params_of(airflow, dag_id, task="ingest"):
    return manifest(airflow.results(dag_id)[task]["uri"])["details"]["params"]


def test_the_data_interval_becomes_dates_in_the_dags_zone(airflow, log):
    [(start, end)] = airflow.query("select data_interval_start, data_interval_end from dag_run where dag_id = 'daily'")
    assert (start[:16], end[:16]) == ("2024-03-08 23:00", "2024-03-09 23:00")
    assert params_of(airflow, "daily") == {"start": "2024-03-09", "end": "2024-03-10", "note": "{{ ds }} $(HOME)"}


def test_a_window_reaches_back_from_the_end_in_the_form(airflow, log):
    assert params_of(airflow, "weekly_window").items() >= {"start": "2024-02-01", "end": "2024-02-08"}.items()


def test_a_run_with_no_logical_date_keeps_the_files_window_and_awkward_text(airflow, log):
    assert airflow.query("select logical_date from dag_run where dag_id = 'own'") == [(None,)]
    assert params_of(airflow, "own", "churn.ingest") == {"start": "2020-01-01", "end": "2030-01-01", "note": AWKWARD}
    [(seen,)] = airflow.query("select value from xcom where task_id = 'count'")
    assert json.loads(seen) == airflow.results("own")["churn.ingest"]["uri"]


def test_an_unknown_key_in_the_conf_fails_the_run_unless_another_task_may_want_it(airflow, log):
    assert airflow.tasks("misspelt") == {"ingest": ("failed", 1)}
    assert "the run's conf has an unknown field 'strat'; did you mean 'start'?" in log
    assert airflow.tasks("own")["count"] == ("success", 1)
    assert "Unless it is for another task, the run's conf has an unknown field 'for_count'" in log


def test_a_task_says_where_the_report_is(airflow, log):
    report = airflow.results("daily")["ingest"]["report"]
    assert Path(report).is_file()
    assert f"Report   {report}" in log


def test_a_refusal_says_how_to_accept_it_in_airflow(log):
    assert 'run once with the conf {"accept": "age,rows"}\nReport: /root-of-gated/runs/churn/refused-' in log


def test_names_that_a_shell_needs_in_quotes_are_accepted_in_the_conf_too(log):
    assert 'either the conf {"accept": "mass in kg,Größe"}\n' in log


def test_a_root_among_the_dag_files_gets_a_warning(log, file):
    assert f"{file.parent}/.shardline lies among the DAG files" in log
    assert "/root-of-gated lies" not in log


def test_only_status_1_is_tried_again(airflow, log):
    once = dict.fromkeys(["exits_3", "no_source", "wrong_setting", "no_connection"], ("failed", 1))
    assert airflow.tasks("statuses") == {"exits_1": ("failed", 2), **once}
    for reason in ("no file or folder at /not/there.csv", "train.epochs: must be greater", "no connection 'absent'"):
        assert reason in log


def test_secrets_reach_the_step_and_nothing_that_airflow_keeps(airflow, log, file):
    assert (file.parent / "exit-3.password").read_text() == PASSWORD
    assert json.loads((file.parent / "exit-3.key").read_text()) == {"token": KEY}
    assert "Connection 'warehouse' gives source.password" in log
    assert PASSWORD.encode() not in airflow.stored()
    assert KEY["private_key"].encode() not in airflow.stored()


@pytest.mark.slow
def test_a_connection_opens_the_store(airflow, file, s3, minio_server):
    wrong = {"AWS_ACCESS_KEY_ID": "other", "AWS_SECRET_ACCESS_KEY": "other", "AWS_SESSION_TOKEN": "other"}
    airflow.run(file, ["on_s3", None, {"root": s3}], AIRFLOW_CONN_STORE=aws_connection(minio_server), **wrong)
    assert manifest(airflow.results("on_s3")["ingest"]["uri"])["rows"]["train"] > 200
    assert SECRET_KEY.encode() not in airflow.stored()


@pytest.fixture(scope="module")
def parsed(airflow, file):
    script = f"""
import shardline
from shardline.orchestration.airflow import StepOperator, pipeline_dag
file = {str(file.with_name("pipeline.yaml"))!r}
print("at once:", pipeline_dag(file).max_active_runs, pipeline_dag(file, max_active_runs=4).max_active_runs)
print("fields:", *pipeline_dag(shardline.load(file, set={{"source.password.env": "PASSWORD"}})).params)
try:
    pipeline_dag(shardline.load(file, set={{"source.derive": {{}}}}), window="7d")
except shardline.InputError as error:
    print(error)
try:
    StepOperator(task_id="validate", step="validate", pipeline=file)
except shardline.InputError as error:
    print(error)
"""
    return airflow.python("-c", script)


def test_runs_take_turns_unless_told_otherwise(parsed):
    assert "at once: 1 4\n" in parsed


def test_the_form_cannot_send_a_password_to_another_source(parsed):
    assert "fields: start end note root epochs workers\n" in parsed


def test_an_operator_without_its_input_is_refused_when_the_dag_is_parsed(parsed):
    assert "validate needs the artifact of ingest: pass inputs={'ingest': ...}" in parsed


def test_a_window_that_would_limit_nothing_is_refused(parsed):
    assert "churn never uses its parameters `start` and `end`" in parsed


@pytest.mark.parametrize("pods", [False, True])
def test_parsing_loads_no_data_library_and_opens_no_connection(airflow, file, pods):
    script = f"""
import sys, airflow.sdk
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
from shardline.orchestration.airflow import pipeline_dag
dag = pipeline_dag({str(file.with_name("pipeline.yaml"))!r}, pods={pods}, connections=["store"])
assert "export" in dag.task_ids and list(dag.params)[:3] == ["source", "start", "end"]
print("loaded:", sorted({{"tensorflow", "apache_beam", "duckdb", "keras", "pyarrow", "s3fs"}} & set(sys.modules)))
"""
    assert "loaded: []" in airflow.python("-c", script)
