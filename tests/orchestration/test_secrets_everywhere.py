"""A secret is planted in every place that can hold one, and all that Shardline prints or writes is searched for it."""

import base64
import json
import os
import re
from contextlib import ExitStack
from urllib.parse import quote

import fsspec
import pytest
from support import cli, databases
from support.data import FAST, customers, write_csv
from support.more_stores import forgetting_secrets, served
from support.orchestrators import Airflow
from support.stores import SECRET_KEY

import shardline
from shardline.orchestration import transport
from shardline.spec import urls
from shardline.spec.urls import URLS_VARIABLE, redacted

TELLTALE = "s3cr3t"
PASSWORD = f"{TELLTALE}/p@ss:w0rd"
DAGS = """
from pathlib import Path
from shardline.orchestration.airflow import pipeline_dag

inputs = Path({inputs!r})
typed = pipeline_dag(inputs / "typed.yaml", dag_id="typed", until="ingest")
by_reference = pipeline_dag(inputs / "by_reference.yaml", dag_id="by_reference", until="ingest")
"""


class Witness:
    """Runs commands, and keeps all that they print."""

    def __init__(self, variables):
        self.variables = os.environ | variables
        self.printed = {}

    def run(self, *arguments, status=0, **variables):
        done = cli.shardline(*arguments, status=status, env=self.variables | variables)
        self.printed[f"command {len(self.printed)}, {arguments[0]}"] = (done.stdout + done.stderr).encode()
        return done


@pytest.fixture
def servers(tmp_path):
    """The URL of each, with the password in it."""
    (tmp_path / "http/served").mkdir(parents=True)
    write_csv(customers(1200), tmp_path / "http/served/customers.csv")
    with ExitStack() as stack:
        yield {name: stack.enter_context(served(name, tmp_path / name, PASSWORD)) for name in ("http", "sftp", "ftp")}


@pytest.fixture
def database():
    """The URL of a PostgreSQL with a table `orders`, with the password in it."""
    with databases.PostgreSQL.running() as server:
        server.execute("CREATE TABLE orders AS SELECT n, n % 2 AS late FROM generate_series(1, 200) n")
        yield server.native.uri.replace("reader@", f"reader:{quote(databases.PASSWORD, safe='')}@")


@pytest.mark.slow
def test_no_secret_is_printed_stored_or_compiled(servers, database, s3, tmp_path):
    inputs = tmp_path / "inputs"  # The only folder that may hold a secret.
    out = tmp_path / "out"
    inputs.mkdir()
    out.mkdir()
    bucket = fsspec.filesystem("s3", config_kwargs={"signature_version": "s3v4"}, use_listings_cache=False)
    bucket.put_file(str(write_csv(customers(100, seed=1), inputs / "new.csv")), f"{s3}/new.csv")
    signed = bucket.sign(f"{s3}/new.csv", 3600)
    signature = re.search(r"X-Amz-Signature=(\w+)", signed)[1]
    secret_urls = {
        "source": f"{servers['http']}/customers.csv",
        "root": f"{servers['sftp']}/root",
        "publish": f"{servers['ftp']}/models",
        "predict": signed,
    }
    common = {"name": "churn", "label": "churned", "features": {"exclude": ["tier", "spend"]}, **FAST}
    typed = {**common, **secret_urls, "beam": {"options": {"s3_secret_access_key": PASSWORD}}}
    by_reference = {
        **common,
        **{key: urls.without_secrets(url) for key, url in secret_urls.items()},
        "beam": {"options": {"s3_secret_access_key": {"env": "BEAM_KEY"}}},
    }
    (inputs / "typed.yaml").write_text(json.dumps(typed))
    (inputs / "by_reference.yaml").write_text(json.dumps(by_reference))
    variables = {
        "BEAM_KEY": PASSWORD,
        "SHARDLINE_SOURCE_PASSWORD": PASSWORD,
        "AZURE_STORAGE_ACCOUNT_KEY": PASSWORD,
        "FSSPEC_S3": json.dumps({"key": os.environ["AWS_ACCESS_KEY_ID"], "secret": SECRET_KEY}),
    }
    known_urls = {URLS_VARIABLE: " ".join(secret_urls.values())}
    witness = Witness(variables)

    # Here, with everything typed in. Debugging shows the libraries' logs and the child processes' output.
    ran = witness.run("run", inputs / "typed.yaml", "--json", SHARDLINE_DEBUG="1")
    steps = json.loads(ran.stdout)["steps"]
    assert steps["publish"]["version"] == 1
    assert sum(steps["predict"]["rows"].values()) == 100
    witness.run("predict", f"{secret_urls['publish']}/churn", signed, f"{servers['sftp']}/scores.csv")
    witness.run("init", secret_urls["source"], "--label", "churned", "-o", out / "proposed.yaml")
    from_database = ["--set", f"source={{uri: '{database}', table: orders}}", "--set", "label=late"]
    elsewhere = ["--set", "features={}", "--root", f"{s3}/root", "--until", "ingest"]
    witness.run("run", inputs / "typed.yaml", *from_database, *elsewhere)

    # What goes wrong must not give them away either.
    witness.run("convert", f"{servers['http']}/absent.csv?token={TELLTALE}", out / "x.csv", status=2)
    witness.run("convert", signed.replace("new.csv", "other.csv"), out / "x.csv", status=2)
    down = f"http://me:{TELLTALE}@127.0.0.1:1/a.csv?sig={TELLTALE}"
    witness.run("convert", down, out / "x.csv", status=1, SHARDLINE_DEBUG="1")

    # Orchestrators refuse what is typed in, and take references.
    refused = witness.run("compile", inputs / "typed.yaml", "-o", out / "refused.yaml", status=2)
    assert URLS_VARIABLE in refused.stderr
    witness.run("compile", inputs / "by_reference.yaml", "-o", out / "compiled.yaml", **known_urls)
    (out / "dags").mkdir()
    (out / "dags/dags.py").write_text(DAGS.format(inputs=str(inputs)))
    airflow = Airflow(out / "airflow", out / "dags")
    airflow.run(out / "dags/dags.py", ("by_reference", None, {}), ("typed", None, {}), **variables, **known_urls)
    assert airflow.tasks("typed") == {"ingest": ("failed", 1)}
    assert airflow.results("by_reference")["ingest"]["uri"] == steps["ingest"]["uri"]

    written = {name: bucket.cat_file(name) for name in bucket.find(s3)}
    for folder in (out, tmp_path / "sftp/served", tmp_path / "ftp/served"):
        written |= {str(path): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    expected = {"manifest.json", "report.html", "model.json", "version.json", "compiled.yaml", "airflow.db"}
    assert expected <= {name.rpartition("/")[2] for name in written}
    basic_login = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    secrets = [TELLTALE, signature, SECRET_KEY, basic_login]
    everything = written | witness.printed
    assert [(name, secret) for name in everything for secret in secrets if secret.encode() in everything[name]] == []


@pytest.fixture(autouse=True)
def forgetful():
    with forgetting_secrets():
        yield


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("sftp://me:s3cr3t@host:22/a@b.csv", "sftp://me@host:22/a@b.csv"),
        ("ftp://me@corp:p@s3cr3t@host/a.csv", "ftp://me@corp@host/a.csv"),
        ("s3a://KEY:s3cr3t/+x@bucket/a.csv", "s3a://KEY@bucket/a.csv"),
        ("sftp://me:s3cr3t@[::1]:22/a.csv", "sftp://me@[::1]:22/a.csv"),
        ("https://s3cr3t@host/a.csv", "https://host/a.csv"),
        ("https://host/export?id=5&api_key=s3cr3t&format=csv", "https://host/export?id=5&format=csv"),
        ("https://host/a.csv?X-Goog-Date=1&X-Goog-Signature=s3cr3t&generation=7", "https://host/a.csv?generation=7"),
        ("https://host/a.csv?AWSAccessKeyId=K&Signature=s3cr3t%3D&Expires=1", "https://host/a.csv"),
        ("az://container/in/a?.csv?sv=2025&sp=rl&sig=s3cr3t", "az://container/in/a?.csv"),
        ("webhdfs://host:9870/a.csv?delegation=s3cr3t", "webhdfs://host:9870/a.csv"),
        ("zip://a.csv::simplecache::ftp://me:s3cr3t@host/x.zip", "zip://a.csv::simplecache::ftp://me@host/x.zip"),
    ],
)
def test_a_files_secret_is_found_however_it_is_written(url, shown):
    assert urls.without_secrets(url) == shown
    assert urls.without_secrets(shown) == shown
    assert redacted(f"cannot read {url} today") == f"cannot read {shown} today"


@pytest.mark.parametrize(
    "url",
    [
        "abfss://container@account.dfs.core.windows.net/t=08:00/a@b.csv",
        "hdfs://namenode:8020/user/me@corp/a.csv",
        "https://host:8443/npm/data@1.0/a.csv?se=1&sp=2",
        "github://org:repository@main/a.csv",
        "s3://bucket/key=1/part-?.csv",
    ],
)
def test_what_is_no_secret_stays(url):
    assert urls.without_secrets(url) == url


def test_a_secret_goes_only_where_it_was_meant_to():
    urls.hide("https://me:s3cr3t@host/in/a.csv?sig=1")
    urls.hide("https://host/in/b.csv?sig=2")
    assert urls.with_secrets("https://host/in/a.csv").secrets.query == "sig=1"
    assert urls.with_secrets("https://host/in/b.csv").secrets.query == "sig=2"
    assert not urls.with_secrets("https://host/other.csv").secrets.query
    for elsewhere in ("http://host/in/a.csv", "https://host:1/in/a.csv", "https://host.example/in/a.csv"):
        assert urls.with_secrets(elsewhere).secrets is None


URL = f"sftp://me:{TELLTALE}@127.0.0.1:1/folder"
PLAIN = {"name": "test", "label": "y", "source": "a.csv"}


@pytest.mark.parametrize(
    "settings",
    [
        {"root": URL},
        {"publish": URL},
        {"predict": URL},
        {"features": {"plan": URL}},
        {"source": {"uri": "jdbc:h2:mem:", "table": "t", "jars": ["a.jar", URL]}},
        {"beam": {"options": {"azure_connection_string": TELLTALE}}},
        {"beam": {"options": {"environment_config": json.dumps({"env": {"AWS_SECRET_ACCESS_KEY": TELLTALE}})}}},
        {"beam": {"options": {"files_to_stage": ["a.txt", URL]}}},
    ],
)
def test_a_typed_secret_is_handed_to_no_orchestrator(settings):
    pipeline = shardline.load(shardline.load(PLAIN | settings), set={"train.epochs": 2})
    assert TELLTALE not in repr(pipeline)
    with pytest.raises(shardline.InputError, match="never passed on") as raised:
        transport.packed(pipeline)
    assert TELLTALE not in str(raised.value)


def test_a_url_that_replaces_one_with_a_secret_may_be_handed_on():
    pipeline = shardline.load(shardline.load(PLAIN | {"root": URL}), root="s3://bucket/root")
    assert json.loads(transport.packed(pipeline))["root"] == "s3://bucket/root"


@pytest.mark.parametrize(
    "wrong",
    [
        f"root: ['{URL}']",
        f"publish: {{uri: ['{URL}']}}",
        f"publish: {{'{URL}': null}}",
        f"root: '{URL}'\nroot: '{URL}'",
        f"params: {{unused: '{URL}'}}",
        f"params: {{word: {TELLTALE}}}\nroot: 'sftp://me:{{word}}@127.0.0.1:1/folder'",
        f"beam: {{options: [s3_secret_access_key={TELLTALE}]}}",
        f"beam: {{options: {{s3_secret_access_key: {{value: {TELLTALE}}}}}}}",
        f"root: 'https://host/get?token={TELLTALE}1'\npredict: 'https://host/get?token={TELLTALE}2'",
    ],
)
def test_a_refused_file_is_not_quoted(wrong, tmp_path):
    (tmp_path / "pipeline.yaml").write_text(f"name: test\nlabel: y\nsource: a.csv\n{wrong}\n")
    with pytest.raises(shardline.InputError) as raised:
        shardline.load(tmp_path / "pipeline.yaml")
    assert TELLTALE not in str(raised.value)


def test_compile_warns_of_a_secret_among_the_visible_variables(tmp_path):
    variables = {"AWS_SECRET_ACCESS_KEY": TELLTALE, "TOKENIZERS_PARALLELISM": "false"}
    (tmp_path / "pipeline.yaml").write_text(json.dumps(PLAIN | {"resources": {"env": variables}}))
    done = cli.shardline("compile", tmp_path / "pipeline.yaml", "-o", tmp_path / "compiled.yaml")
    assert re.findall(r"can read (\w+) in `resources.env`", done.stderr) == ["AWS_SECRET_ACCESS_KEY"]
    assert TELLTALE not in done.stderr
