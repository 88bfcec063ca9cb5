"""A password is in no log, error, manifest, cache key or compiled pipeline, even if it is typed into the URL."""

import json
import os
import pickle
import subprocess
import sys
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest
from support import databases
from support.cli import shardline
from support.data import customers, write_csv
from support.databases import MARIADB, PASSWORD, POSTGRESQL, ids, only

from shardline import api
from shardline.errors import InputError
from shardline.spec.secrets import PASSWORD_VARIABLE
from shardline.spec.urls import split_secrets

TELLTALE = "s3cr3t"


def typed_into(route):
    if "reader@" in route.uri:
        return route.uri.replace("reader@", f"reader:{quote(PASSWORD, safe='')}@")
    return f"{route.uri};PASSWORD={PASSWORD}" if route.kind == "h2" else f"{route.uri}&password={quote(PASSWORD)}"


def files_with_secret(folder):
    return [path for path in folder.rglob("*") if path.is_file() and TELLTALE.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("url", "shown", "password"),
    [
        ("postgresql://me:p%40ss@host/db", "postgresql://me@host/db", "p@ss"),
        ("postgresql://me:p@s/s#?@host:5432/db?role=a@b", "postgresql://me@host:5432/db?role=a@b", "p@s/s#?"),
        ("mysql+pymysql://me:1234/x@[::1]/db", "mysql+pymysql://me@[::1]/db", "1234/x"),
        ("postgresql://me@corp:pass@host/db", "postgresql://me@corp@host/db", "pass"),
        ("postgresql://host/db?password=a;b&sslmode=require", "postgresql://host/db?sslmode=require", "a;b"),
        ("jdbc:postgresql://host:1/db?user=a@b&PassWord=x", "jdbc:postgresql://host:1/db?user=a@b", "x"),
        ("jdbc:sqlserver://host;password={a;}}b};user=me", "jdbc:sqlserver://host;user=me", "a;}b"),
        ("jdbc:h2:./db;USER=me;PASSWORD=a&b;", "jdbc:h2:./db;USER=me", "a&b"),
        ("jdbc:db2://host:1/db:password=x;user=me;", "jdbc:db2://host:1/db:user=me;", "x"),
        ("jdbc:teradata://host/USER=me,PASSWORD=x", "jdbc:teradata://host/USER=me", "x"),
        ("jdbc:mysql://(host=h,password=x)/db", "jdbc:mysql://(host=h)/db", "x"),
        ("jdbc:oracle:thin:me/tiger@//host:1521/db", "jdbc:oracle:thin:me@//host:1521/db", "tiger"),
    ],
)
def test_a_password_is_found_however_it_is_written(url, shown, password):
    found, typed = split_secrets(url)
    assert (found, typed.password) == (shown, password)
    assert split_secrets(shown) == (shown, None)


def test_other_secrets_are_hidden_too_and_still_reach_the_driver():
    shown, typed = split_secrets("trino://me@host/db?access_token=a%20b&source=x&sslpassword=y")
    assert shown == "trino://me@host/db?source=x"
    assert typed.restored(shown) == "trino://me@host/db?source=x&access_token=a%20b&sslpassword=y"
    hidden, typed = split_secrets("mssql+pyodbc:///?odbc_connect=Server%3Dh%3BUID%3Dme%3BPWD%3Ds3cr3t")
    assert TELLTALE not in hidden
    assert TELLTALE in typed.restored(hidden)


@pytest.mark.parametrize(
    "uri", ["s3://bucket/token=a/b:c@d.csv", "postgresql://host:5432/db?user=me@corp", "data/password=1.csv"]
)
def test_what_holds_no_secret_is_left_alone(uri):
    assert split_secrets(uri) == (uri, None)


@only(*POSTGRESQL, *MARIADB, "h2")
def test_a_typed_password_opens_the_database_and_is_written_nowhere(shop, tmp_path):
    settings = shop.pipeline(table="orders", partition="n")
    settings["source"] |= {"uri": typed_into(shop), "password": None}
    pipeline = api.load(api.load(settings), root=tmp_path, set={"source.max_bad_rows": 1})
    step = api.run(pipeline, until="ingest").steps["ingest"]
    assert len(ids(step)) == 42
    assert not files_with_secret(tmp_path)
    assert TELLTALE not in f"{pipeline!r} {pipeline} {pipeline.portable()} {pickle.dumps(pipeline)} {step}"
    assert pipeline.source.uri == shop.uri


@only("postgresql")
def test_a_new_password_changes_no_cache_key(shop, tmp_path):
    def key(password):
        shop.execute(f"ALTER USER reader PASSWORD '{password}'")
        uri = shop.uri.replace("reader@", f"reader:{password}@")  # Not even escaped.
        return databases.Route("", uri, None).ingest(tmp_path, table="orders").manifest.key

    assert key("another") == key(PASSWORD)


@only("postgresql")
def test_each_kind_of_reference(shop, tmp_path, monkeypatch):
    (tmp_path / "secret").write_text(PASSWORD + "\n")
    for reference in ({"airflow_connection": "shop"}, {"kubernetes_secret": "shop"}):
        with pytest.raises(InputError, match=f"did not start this step; set {PASSWORD_VARIABLE}"):
            shop.convert(tmp_path, table="orders", password=reference)
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    for reference in (
        {"file": str(tmp_path / "secret")},
        {"airflow_connection": "shop"},
        {"kubernetes_secret": "shop"},
    ):
        assert len(shop.convert(tmp_path, table="orders", password=reference)[0]) == 42
    for reference, message in (({"env": "NOT_SET"}, "NOT_SET is not set"), ({"file": "/nowhere"}, "cannot read")):
        with pytest.raises(InputError, match=message):
            shop.convert(tmp_path, table="orders", password=reference)


URL = f"postgresql://me:{TELLTALE}@127.0.0.1:1/db"


@pytest.mark.parametrize(
    "wrong",
    [
        {"source": [URL]},
        {"source": {"uri": [URL]}},
        {"source": {URL: None}},
        {"source": {"uri": URL, "query": "SELECT 1", "table": "t"}},
        {"source": {"uri": URL, "password": TELLTALE}},
        {"source": URL, "label": None},
        {"source": "a.csv", "predict": {"uri": URL, "source": {"password": TELLTALE}}},
        {"source": "{db}", "params": {"db": URL}},
        {"source": "postgresql://me:{word}@127.0.0.1:1/db", "params": {"word": TELLTALE}},
    ],
)
def test_a_refused_pipeline_does_not_repeat_it(wrong):
    with pytest.raises(InputError) as raised:
        api.load({"name": "test", "label": "y", **wrong})
    assert TELLTALE not in str(raised.value)


def test_a_typed_password_reaches_no_other_process():
    source = api.load({"name": "test", "label": "y", "source": {"uri": URL, "table": "t"}}).source
    code = "import pickle, sys, shardline.sources.opening as r; r.open_source(pickle.load(sys.stdin.buffer), {})"
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(source), capture_output=True)
    assert b"does not travel to other processes; use `source.password`" in done.stderr


@pytest.mark.slow
def test_init_run_and_predict_on_a_database(postgresql, tmp_path):
    rows = write_csv(customers(1500).drop_columns(["tier", "spend"]), tmp_path / "rows.csv")
    postgresql.execute(
        f"""CREATE TABLE customers (customer_id text, age int, "visits per week" numeric(8, 2), plan text, region int,
        joined timestamp, churned text);
        \\copy customers FROM '{rows}' CSV HEADER"""
    )
    url, file, debug = typed_into(postgresql.native), tmp_path / "p.yaml", os.environ | {"SHARDLINE_DEBUG": "1"}
    said = shardline("init", url, "--label", "churned", "--set", "source.table=customers", "-o", file, env=debug)
    assert "DB_PASSWORD" in said.stderr
    quick = ["--set", "train={epochs: 3, hidden: [16], learning_rate: 0.02}", "--set", "export=[onnx]"]
    ran = shardline("run", file, *quick, "--until", "export", "--json", env=debug | {"DB_PASSWORD": PASSWORD})
    model = json.loads(ran.stdout)["steps"]["export"]["uri"]

    api.predict(model, rows, tmp_path / "file.parquet", keep=["customer_id"])
    query = {"query": "SELECT * FROM customers ORDER BY customer_id"}
    api.predict(model, url, tmp_path / "query.parquet", keep=["customer_id"], set=query)
    api.predict(model, url, tmp_path / "table.parquet", keep=["customer_id"])
    scores = [pq.read_table(tmp_path / f"{name}.parquet") for name in ("file", "query", "table")]
    assert len(scores[0]) == 1500
    assert scores[0] == scores[1] == scores[2]
    assert TELLTALE not in said.stdout + said.stderr + ran.stdout + ran.stderr
    assert not files_with_secret(tmp_path)
