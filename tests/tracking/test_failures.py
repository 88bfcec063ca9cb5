"""A tracker that cannot be used, and what must never reach one."""

import base64
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mlflow.utils import validation
from support.cli import shardline as command
from support.data import churn_pipeline
from support.programs import free_port

import shardline
from shardline.doctor import data
from shardline.orchestration import transport
from shardline.tracking.params import HIDDEN, as_params, fitted_name, fitted_value

PASSWORD = "hunter2"


@pytest.fixture
def file(tmp_path):
    return churn_pipeline(tmp_path, rows=200)


def ingest(file, tracker):
    return shardline.run(file, until="ingest", set={"tracking.mlflow": tracker})


@pytest.fixture
def refusing():
    """The port of a server that refuses every login, and the logins that it was sent."""
    logins = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            logins.append(base64.b64decode(self.headers["Authorization"].split()[1]).decode())
            self.send_error(401)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_address[1], logins
        server.shutdown()


def test_a_password_goes_to_the_server_and_nowhere_else(file, refusing, tmp_path):
    port, logins = refusing
    tracker = f"tracking.mlflow=http://me:{PASSWORD}%2F@127.0.0.1:{port}"
    done = command("run", file, "--until", "ingest", "--json", "--set", tracker)
    assert logins == [f"me:{PASSWORD}/"]
    assert done.stderr.count("MLflow was not updated") == 1
    assert f"http://127.0.0.1:{port} refuses the login" in done.stderr
    assert PASSWORD not in done.stdout + done.stderr
    assert [path for path in tmp_path.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("uri", "variable"),
    [
        (f"http://me:{PASSWORD}@127.0.0.1:1", "MLFLOW_TRACKING_PASSWORD"),
        (f"postgresql://me:{PASSWORD}@127.0.0.1:1/mlflow", "PGPASSWORD"),
    ],
)
def test_a_password_is_not_handed_to_an_orchestrator(file, uri, variable, monkeypatch):
    monkeypatch.setenv("SHARDLINE_SECRET_URLS", "")
    pipeline = shardline.load(file, set={"tracking.mlflow": uri})
    assert PASSWORD not in pipeline.portable() + repr(pipeline)
    with pytest.raises(shardline.InputError, match=variable):
        transport.packed(pipeline)


@pytest.mark.slow
def test_a_server_that_never_answers_is_given_up(file, terminal, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        assert ingest(file, uri).steps["ingest"].rows
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "3600")
        assert ingest(file, {"uri": uri, "timeout": 1}).steps["ingest"].rows
    of_request, of_whole = terminal.warnings
    assert "no answer within 1 s" in of_request
    assert "no progress for 1 s" in of_whole


def test_without_mlflow_a_program_gets_a_python_warning(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.warns(UserWarning, match='needs the "mlflow" extra'):
        assert ingest(file, "sqlite:///mlflow.db").steps["ingest"].rows


@pytest.mark.slow
def test_doctor_checks_the_tracker_and_writes_nothing(file, server, client):
    def finding(uri):
        return data.tracker(shardline.load(file, set={"name": "examined", "tracking.mlflow": uri}))

    assert finding(server).status == "ok"
    assert client.get_experiment_by_name("examined") is None
    down = finding(f"http://127.0.0.1:{free_port()}")
    assert down.status == "failed"
    assert "Connection refused" in down.text


@pytest.mark.parametrize(
    ("tracker", "problem"),
    [
        ("mlruns", "must be a server"),
        ("mlflow:5000", "must be a server"),
        ({"uri": "sqlite:///a.db", "alias": "latest"}, "MLflow keeps `latest`"),
        ({"uri": "sqlite:///a.db", "model": "a/b"}, "tracking.mlflow.model"),
        ({"experiment": "a"}, "tracking.mlflow.uri: is required"),
    ],
)
def test_what_mlflow_would_refuse_is_refused_on_loading(file, tracker, problem):
    with pytest.raises(shardline.InputError, match=problem):
        shardline.load(file, set={"tracking.mlflow": tracker})


def test_any_setting_becomes_a_param_that_mlflow_takes():
    columns = ["a(b", "a)b", "a_b", "../up", "a//b", "größe", "😀", "line\nbreak", "x" * 300, "x" * 301]
    params = as_params({"types": dict.fromkeys(columns, "é" * 7000), "wide": dict.fromkeys(map(str, range(900)), 1)})
    assert len({fitted_name(name) for name in params}) == len(columns) + 1
    for name, text in params.items():
        taken = validation._validate_param(fitted_name(name), fitted_value(text))
        assert taken.value == fitted_value(text)


def test_a_setting_that_may_hold_a_secret_is_hidden():
    settings = {"options": {"api_key": PASSWORD, "depth": 3}, "query": f"from 'https://me:{PASSWORD}@host/a.csv'"}
    assert as_params(settings) == {"options.api_key": HIDDEN, "options.depth": "3", "query": HIDDEN}
