"""The join step by itself and under Airflow, with tables in a database that has a password for each user."""

import json

import pyarrow.parquet as pq
import pytest
from support import cli
from support.data import FAST, churn_pipeline, customers, read_split, read_splits
from support.databases import PostgreSQL
from support.joined import plans_join
from support.orchestrators import Airflow, manifest

import shardline
from shardline.spec.secrets import PASSWORD_VARIABLE, SecretReference

PASSWORDS = {"billing": "of-$(billing)", "geo": "of-$(billing)-and-more"}
DAG = """
from pathlib import Path
from shardline.orchestration.airflow import pipeline_dag

dag = pipeline_dag(Path(__file__).with_name("pipeline.yaml"))
"""


@pytest.fixture(scope="module")
def server():
    with PostgreSQL.running() as server:
        server.execute("CREATE TABLE plans (plan, price) AS VALUES ('basic', 5), ('plus', 9), ('pro', 20)")
        server.execute("CREATE TABLE regions AS SELECT n AS region, n * 100 AS area FROM generate_series(1, 5) n")
        for user, password in PASSWORDS.items():
            server.execute(f"CREATE USER {user} PASSWORD '{password}' IN ROLE pg_read_all_data")
        yield server


@pytest.fixture
def file(server, tmp_path):
    def source(user, **keys):
        uri = f"postgresql://{user}@127.0.0.1:{server.port}/postgres"
        return {"uri": uri, "password": {"airflow_connection": user}, **keys}

    joins = {
        "plan": {
            "source": source("billing", table="plans"),
            "key": "plan",
        },
        "region": {"source": source("geo", table="regions"), "key": "region"},
    }
    return churn_pipeline(tmp_path, 300, joins=joins, predict="customers.csv", **FAST)


def variable_of(connection):
    return SecretReference(airflow_connection=connection).variable


def assert_prices_were_joined(rows):
    prices = {"basic": 5, "plus": 9, "pro": 20}
    assert len(rows)
    assert rows["plan_price"].to_pylist() == [prices.get(plan) for plan in rows["plan"].to_pylist()]


def test_a_join_is_not_offered_the_password_of_the_source(file, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORDS["billing"])
    with pytest.raises(shardline.InputError) as caught:
        shardline.run(file, until="join")
    assert "joins.plan.source.password: comes from Airflow" in str(caught.value)
    assert f"set {variable_of('billing')} instead" in str(caught.value)


def test_a_refused_login_names_the_joins_keys(file, monkeypatch):
    monkeypatch.setenv(variable_of("billing"), PASSWORDS["billing"])
    monkeypatch.setenv(variable_of("geo"), "a-wrong-one")
    with pytest.raises(shardline.InputError) as caught:
        shardline.run(file, until="join")
    assert "Check the user in `joins.region.source.uri`, and `joins.region.source.password`" in str(caught.value)
    assert "a-wrong-one" not in str(caught.value)


@pytest.mark.slow
def test_airflow_hands_join_and_predict_the_password_of_each_connection(file, tmp_path_factory):
    dag_file = file.with_name("dags.py")
    dag_file.write_text(DAG)
    airflow = Airflow(tmp_path_factory.mktemp("airflow"), file.parent)
    connections = {
        f"AIRFLOW_CONN_{user.upper()}": json.dumps({"conn_type": "generic", "password": password})
        for user, password in PASSWORDS.items()
    }
    log = airflow.run(dag_file, ["churn", None, {}], **connections)

    steps = ["ingest", "join", "validate", "transform", "train", "export", "evaluate", "predict"]
    assert airflow.tasks("churn") == dict.fromkeys(steps, ("success", 1)), log[-8000:]
    results = airflow.results("churn")
    rows = read_split(results["join"]["uri"], "train")
    assert_prices_were_joined(rows)
    assert rows["region_area"].to_pylist() == [region * 100 for region in rows["region"].to_pylist()]
    assert manifest(results["predict"]["uri"])["rows"] == {"predictions": 300}
    assert "Connection 'geo' gives joins.region.source.password" in log

    in_root = b"".join(path.read_bytes() for path in file.parent.rglob("*") if path.is_file())
    assert PASSWORDS["billing"].encode() not in airflow.stored() + in_root


@pytest.mark.slow
def test_the_step_by_itself_joins_any_folder_of_parquet_and_feeds_transform(tmp_path):
    (tmp_path / "theirs").mkdir()
    pq.write_table(customers(200), tmp_path / "theirs/rows.parquet")
    file = tmp_path / "join.yaml"
    file.write_text(json.dumps({"label": "churned", "joins": {"plan": plans_join(tmp_path)}}))

    def step(name, given):
        done = cli.shardline("step", name, file, "--input", given, "--json")
        return json.loads(done.stdout)["steps"][name]["uri"]

    joined = step("join", f"ingest={tmp_path / 'theirs'}")
    splits = read_splits(joined)
    assert sum(len(rows) for rows in splits.values()) == 200
    assert_prices_were_joined(splits["train"])
    with open(f"{step('transform', f'join={joined}')}/schema.json") as schema:
        assert "plan_price" in schema.read()
