"""What the pods of join and predict get for the joins' sources, and what `doctor` says of those."""

import pytest
from support import cli
from support.data import churn_pipeline
from support.joined import calls_join, plans_join

import shardline
from shardline.cluster.specs import TERMINATION_LOG_BYTES
from shardline.doctor import in_pod
from shardline.doctor.findings import failed
from shardline.orchestration import step_pods, transport
from shardline.spec.secrets import PASSWORD_VARIABLE, SecretReference
from shardline.steps.table import STEPS


def database(host, secret, key="password"):
    return {
        "uri": f"postgresql://reader@{host}/db",
        "table": "t",
        "password": {"kubernetes_secret": secret, "key": key},
    }


def load(sources, **settings):
    joins = {name: {"source": source, "key": "id"} for name, source in sources.items()}
    base = {"name": "churn", "source": "s3://data/a.csv", "label": "churned", "root": "s3://work", "export": "onnx"}
    return shardline.load(base | {"joins": joins} | settings)


def image_kind(step, pipeline):
    image = step_pods.resources_of(STEPS[step], pipeline).image
    return image.partition("shardline-")[2].partition(":")[0]


def secrets_of(step, pipeline):
    """The Secret and the key of each variable."""
    secrets = step_pods.resources_of(STEPS[step], pipeline).secrets
    return {variable: (secret, key) for secret, keys in secrets.items() for variable, key in keys.items()}


def test_only_the_steps_that_read_a_joins_table_get_its_drivers():
    pipeline = load({"plan": {"uri": "mysql+pymysql://reader@db/shop", "table": "t"}}, predict="s3://data/b.csv")
    kinds = {step: image_kind(step, pipeline) for step in ("ingest", "join", "evaluate", "predict")}
    assert kinds == {"ingest": "data", "join": "databases", "evaluate": "onnx", "predict": "databases"}


def test_predicts_image_follows_the_table_that_it_reads_instead():
    predict = {"uri": "s3://data/b.csv", "joins": {"plan": {"source": {"uri": "s3://lake/plans", "format": "delta"}}}}
    pipeline = load({"plan": "s3://data/plans.csv"}, predict=predict)
    assert image_kind("join", pipeline) == "data"
    assert image_kind("predict", pipeline) == "databases"


def test_each_database_has_its_password_in_a_variable_of_its_own():
    sources = {"a": database("a", "db-a", "b"), "b": database("b", "db", "a-b"), "c": database("c", "db.a", "b")}
    pipeline = load(sources, source=database("main", "main"), predict="postgresql://reader@main/db")
    of_joins = secrets_of("join", pipeline)
    assert sorted(of_joins.values()) == [("db", "a-b"), ("db-a", "b"), ("db.a", "b")]
    assert PASSWORD_VARIABLE not in of_joins
    assert secrets_of("ingest", pipeline) == {PASSWORD_VARIABLE: ("main", "password")}
    assert secrets_of("predict", pipeline) == of_joins | secrets_of("ingest", pipeline)
    assert secrets_of("train", pipeline) == {}


@pytest.mark.parametrize("sources", [{"plan": database("training", "old")}, {}], ids=["in the file", "in the model"])
def test_predict_gets_the_password_that_replaces_a_joins(sources):
    pipeline = load(sources, predict={"uri": "s3://data/b.csv", "joins": {"plan": {"source": database("live", "new")}}})
    assert secrets_of("predict", pipeline) == {SecretReference(kubernetes_secret="new").variable: ("new", "password")}


def test_a_password_typed_into_predicts_table_is_never_packed():
    predict = {"uri": "s3://data/b.csv", "joins": {"plan": {"source": "postgresql://reader:hunter2@db/shop"}}}
    with pytest.raises(shardline.InputError, match=r"name it in `predict\.joins\.plan\.source\.password`"):
        transport.packed(load({"plan": "s3://data/plans.csv"}, predict=predict))


def test_a_table_on_this_machine_must_be_on_a_volume_of_each_step_that_reads_it():
    sources = {"plan": "/data/plans.csv", "calls": "s3://data/calls"}
    resources = {"steps": {"join": {"volumes": {"/data": "claim"}}}}
    unshared = {"joins.plan.source.uri": "/data/plans.csv"}
    assert step_pods.unshared_paths(load(sources)) == unshared
    assert step_pods.unshared_paths(load(sources, resources=resources)) == {}
    assert step_pods.unshared_paths(load(sources, resources=resources, predict="s3://data/b.csv")) == unshared

    predict = {"uri": "s3://data/b.csv", "joins": {"plan": {"source": "/live/plans.csv"}}}
    paths = step_pods.unshared_paths(load(sources, resources=resources, predict=predict))
    assert paths == {"predict.joins.plan.source.uri": "/live/plans.csv"}


@pytest.fixture
def file(tmp_path):
    joins = {"plan": plans_join(tmp_path), "calls": calls_join(tmp_path, rows=100)}
    return churn_pipeline(tmp_path, 50, joins=joins, features={"columns": {"calls_week": ["zscore"]}})


def test_doctor_tries_each_table_and_then_the_joined_columns(file):
    lines = cli.shardline("doctor", file).stdout.splitlines()
    subjects = [line.partition(":")[0] for line in lines]
    assert subjects == ["✓ root", "✓ source", "✓ join plan", "✓ join calls", "✓ joined rows"]

    done = cli.shardline("doctor", file, "--set", "features.exclude=[plan_prise]", status=2)
    assert done.stdout.splitlines()[-1].endswith("did you mean 'plan_price'?")


def test_a_probe_tries_the_tables_only_in_a_pod_of_join(file, monkeypatch):
    warehouse = {"uri": "postgresql://reader@127.0.0.1/db", "table": "t", "password": {"airflow_connection": "db"}}
    changes = {"joins.plan.source": "absent.csv", "joins.shop": {"source": warehouse, "key": "plan"}}
    monkeypatch.setenv(transport.PIPELINE_VARIABLE, transport.packed(shardline.load(file, set=changes)))
    monkeypatch.setenv(in_pod.VERSION_VARIABLE, shardline.__version__)
    message = file.with_name("termination-log")
    monkeypatch.setattr(in_pod, "TERMINATION_LOG", message)

    def findings_for(step):
        in_pod.main("0", step)
        return {finding.subject: finding for finding in in_pod.FINDINGS.validate_json(message.read_bytes())}

    assert list(findings_for("ingest")) == ["image", "root", "source"]
    findings = findings_for("join")
    statuses = {subject: finding.status for subject, finding in findings.items()}
    assert statuses == {"image": "ok", "root": "ok", "join plan": "failed", "join calls": "ok", "join shop": "warning"}
    assert "joins.plan.source.uri: " in findings["join plan"].text


def test_the_findings_of_many_joins_fit_a_termination_message():
    message = in_pod.as_message([failed(f"join {number}", "cannot connect " * 40) for number in range(20)])
    assert len(message) <= TERMINATION_LOG_BYTES
    findings = in_pod.FINDINGS.validate_json(message)
    assert len(findings) == 20
    assert all(finding.text.startswith("cannot connect") for finding in findings)
