"""Starting and stopping."""

import json
import os
import signal
import socket
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import cli
from support.data import customers
from support.nightly import new_job
from support.our_server import logged, our_server, reply_on
from support.programs import wait_until

import shardline

SAMPLES = Path(__file__).parents[1] / "compatibility/samples"


def refusal(*arguments):
    (line,) = cli.shardline("serve", *arguments, status=2).stderr.splitlines()
    return line


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_port_in_use_is_one_line(server, two_nights):
    expected = f"error: port {server.port} of 127.0.0.1 is in use; choose another with --port"
    assert refusal(two_nights.models, "--port", server.port) == expected


def test_a_bad_model_is_one_line(tmp_path):
    line = refusal(tmp_path, "--port", 0)
    assert line.startswith(f"error: {tmp_path} is not an exported model: it has no model.json; give the folder")


def test_a_model_that_is_not_there_is_told_from_a_bad_one(tmp_path):
    assert "is not an exported model: it does not exist" in refusal(tmp_path / "models", "--port", 0)


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--canary", "10"], "a share from 0 to 1"),
        (["--stable", "1"], "need --canary"),
        (["--timeout", "soon"], "--timeout takes a length of time"),
        (["--set", "delimiter=;"], "only joins.NAME.source.KEY"),
    ],
)
def test_a_bad_flag_is_one_line(tmp_path, flags, problem):
    assert problem in refusal(tmp_path, "--port", 0, *flags)


def test_without_its_table_a_join_is_left_to_the_requests(two_nights, rows, predicted, tmp_path):
    prices = {"basic": 5, "plus": 9, "pro": 20}
    with our_server(tmp_path, two_nights.models, "--set", "joins.plans=null") as server:
        assert server.ask("/predict", {"rows": rows[:1]}).json["column"] == "plans_price"
        reply = server.predict([row | {"plans_price": prices.get(row["plan"])} for row in rows])
    assert reply.json["predictions"] == predicted["2"]


def test_an_export_of_a_regression_gives_values(tmp_path, rows):
    job = new_job(tmp_path, label="spend", features={"exclude": ["tier", "churned"]})
    export = job.run(customers(2000, seed=2), until="export").steps["export"].uri
    shardline.predict(export, tmp_path / "customers.csv", tmp_path / "values.parquet")
    with our_server(tmp_path, export) as server:
        reply = server.predict(rows)
    assert reply.version == "export"
    assert reply.json["predictions"] == pq.read_table(tmp_path / "values.parquet", columns=["value"]).to_pylist()


@pytest.mark.parametrize("release", ["v1", "v2"])
def test_the_repository_of_an_earlier_release_is_served(tmp_path, release):
    models = SAMPLES / release / "models/churn"
    with our_server(tmp_path, models) as server:
        (served,) = server.ask("/").json["versions"]
        server.predict([dict.fromkeys(served["columns"])])
        version = models / served["version"]
        reply = server.ask("/v2/models/churn/infer", (version / "sample_request_v2.json").read_bytes())
    outputs = {output["name"]: output["data"] for output in reply.json["outputs"]}
    assert outputs["label"] == cli.served(version, "onnx", version / "sample_request.json")["label"]


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_sigterm_finishes_the_requests_in_hand_and_the_log(two_nights, rows, tmp_path, workers):
    body = json.dumps({"rows": rows[:100]}).encode()
    with our_server(tmp_path, two_nights.models, "--log", "log", "--workers", workers) as server:
        wait_until(lambda: "curl" in server.output, "all workers")
        for _ in range(40):
            server.predict(rows[:1])
        assert [server.metric("rows_total") for _ in range(5)] == [40] * 5

        with server.begin_request(len(body)) as connection:
            server.process.terminate()
            wait_until(lambda: is_closed(server.port), "the port to close", 20)
            connection.sendall(body)
            assert len(reply_on(connection).json["predictions"]) == 100
        assert server.process.wait(60) == 0
    assert len(logged(tmp_path / "log")) == 140
    assert server.output.count("Serving churn") == 1


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the workers in /proc")
@pytest.mark.parametrize("victim", ["worker", "supervisor"])
def test_no_process_goes_on_alone(two_nights, tmp_path, victim):
    with our_server(tmp_path, two_nights.models, "--workers", 2) as server:
        wait_until(lambda: "curl" in server.output, "all workers")
        pid = server.process.pid
        last_child = int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[-1])
        os.kill(last_child if victim == "worker" else pid, signal.SIGKILL)
        wait_until(lambda: is_closed(server.port), "the port to close", 20)
        assert server.process.wait(60) == (1 if victim == "worker" else -signal.SIGKILL)
    assert ("error: a worker ended with status -9" in server.output) == (victim == "worker")
