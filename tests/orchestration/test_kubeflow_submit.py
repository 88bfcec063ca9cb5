"""What the real `kfp.Client` sends. A small server records the requests; tests/cluster has a real back end."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import cli
from support.programs import free_port

import shardline
from shardline.orchestration.kubeflow.submission import TOKEN_VARIABLE, Target, submit

PIPELINE = {
    "name": "churn",
    "source": "s3://data/{start}.csv",
    "label": "churned",
    "root": "s3://work",
    "params": {"start": "2026-01-01", "end": "2026-01-02"},
    "resources": {"steps": {"train": {"service_account": "trainer"}}},
}


class Recorder(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({"experiments": [], **self.server.health})

    def do_POST(self):
        kind = self.path.rpartition("/")[2]
        self.server.posted[kind] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.authorization = self.headers["Authorization"]
        self.answer({"experiment_id": "e1", "run_id": "r1", "recurring_run_id": "j1"})

    def answer(self, document):
        self.send_response(self.server.status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.posted, server.status, server.url = {}, 200, f"http://127.0.0.1:{server.server_port}"
        server.health = {"tag_name": "2.17.0"}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_one_command_starts_a_run(server, tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "the-token")
    (file := tmp_path / "pipeline.yaml").write_text(json.dumps(PIPELINE))
    done = cli.shardline("submit", file, "--host", server.url, "--namespace", "team", "--param", "start=2026-05-05")
    assert (done.stdout, done.stderr) == (f"Created run r1: {server.url}/#/runs/details/r1\n", "")
    assert server.posted["experiments"] == {"display_name": "churn", "namespace": "team"}
    assert server.authorization == "Bearer the-token"
    run = server.posted["runs"]
    assert (run["experiment_id"], run["service_account"]) == ("e1", "trainer")
    assert run["pipeline_spec"]["root"]["inputDefinitions"]["parameters"]["start"]["defaultValue"] == "2026-05-05"


@pytest.mark.parametrize(("since", "start"), [(None, {}), ("2026-01-01", {"start_time": "2026-01-01T00:00:00Z"})])
def test_a_recurring_run_has_seconds_in_its_schedule_and_a_window(server, since, start):
    made = submit(shardline.load(PIPELINE), Target(server.url, "team"), schedule="0 2 * * *", window="7d", since=since)
    recurring = server.posted["recurringruns"]
    assert made == "j1"
    assert recurring["trigger"] == {"cron_schedule": {"cron": "0 0 2 * * *", **start}}
    assert recurring["no_catchup"] == (since is None)
    assert "pipeline_job_schedule_time_utc" in json.dumps(recurring["pipeline_spec"])


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({}, {"schedule": "@daily"}, "like --window 1d"),
        ({}, {"schedule": "nightly", "window": "1d"}, "is not a schedule"),
        ({}, {"since": "2026-01-01"}, "needs --schedule"),
        ({"root": "/tmp/here"}, {}, "pods cannot share /tmp/here"),
        ({"resources.service_account": "reader"}, {}, "one service account, and these name reader, trainer"),
    ],
)
def test_what_cannot_work_is_not_sent(server, settings, options, message):
    with pytest.raises(shardline.InputError, match=message):
        submit(shardline.load(PIPELINE, set=settings), Target(server.url, "team"), **options)
    assert not server.posted


@pytest.mark.parametrize(
    ("health", "window", "message"),
    [
        ({"tag_name": "2.3.0"}, None, "2.3.0 is too old"),
        ({"apiServerTagName": "2.16.1"}, "1d", "which --window needs"),
    ],
)
def test_a_back_end_that_is_too_old_gets_no_run(server, health, window, message):
    server.health = health
    with pytest.raises(shardline.InputError, match=message):
        submit(shardline.load(PIPELINE), Target(server.url, "team"), window=window)
    assert not server.posted


def test_a_back_end_built_without_a_version_is_given_the_run(server):
    server.health = {"tag_name": "unknown"}
    assert submit(shardline.load(PIPELINE), Target(server.url, "team"), window="1d") == "r1"


def test_a_refusal_is_final_and_a_missing_server_is_worth_a_retry(server):
    server.status = 403
    with pytest.raises(shardline.InputError, match=TOKEN_VARIABLE):
        submit(shardline.load(PIPELINE), Target(server.url, "team"))
    with pytest.raises(shardline.ShardlineError, match="cannot reach") as caught:
        submit(shardline.load(PIPELINE), Target(f"http://127.0.0.1:{free_port()}", "team"))
    assert caught.value.exit_status == 1
