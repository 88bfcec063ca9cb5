"""What the launcher and `doctor` make of a job's fate, with a small server as the API. tests/cluster has a real one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import urlsplit

import pytest

import shardline
from shardline import progress
from shardline.doctor import probes, probing
from shardline.spec.train import TrainSettings
from shardline.training.assignment import Assignment
from shardline.training.launchers import launch, reports, watch
from shardline.training.recipe import Recipe

LOG = "2026-01-01T00:00:01Z progress: epoch 1 (3/9)\nno log yet\n2026-01-01T00:00:02Z hello\n2026-01-01T00:00:03Z ha"
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Insufficient cpu"}


class Api(BaseHTTPRequestHandler):
    """Holds at most one job, whose pods have the statuses of each of `looks` in turn, and then `pod_status`."""

    def do_GET(self):
        server = self.server
        path = urlsplit(self.path).path
        if path.endswith("/pods") and server.outages:
            server.outages -= 1
            self.answer({"message": "upgrading"}, 503)
        elif path.endswith("/pods"):
            self.answer({"items": self.pods() if server.job else []})
        elif path.endswith("/log"):
            self.answer(LOG)
        elif path.endswith("/events"):
            self.answer({"items": []})
        elif "/jobs/" in path and server.job:
            self.answer(server.job)
        else:
            self.answer({}, 404)

    def do_POST(self):
        created = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.created.append(created["kind"])
        if created["kind"] == "Job":
            created["metadata"]["uid"] = str(len(self.server.created))
            self.server.spec = created["spec"]
            self.server.job = created | {"status": self.server.job_status}
        self.answer(created)

    def do_DELETE(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.job = None
        self.answer({})

    def pods(self):
        statuses = self.server.looks.pop(0) if self.server.looks else [self.server.pod_status]
        pods = []
        for number, status in enumerate(statuses):
            spec = {"hostname": f"{self.server.job['metadata']['name']}-{number}"}
            pods.append({"metadata": {"name": "pod", "uid": str(number)}, "spec": spec, "status": status})
        return pods

    def answer(self, body, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def api(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.job = None
        server.job_status = {}
        server.created = []
        server.outages = 0
        server.looks = []
        kubeconfig = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def watcher():
    with progress.watched_by(watcher := mock.Mock()):
        yield watcher


def ended(phase="Failed", **terminated):
    return {"phase": phase, "containerStatuses": [{"state": {"terminated": {"exitCode": 1, **terminated}}}]}


def train(independent=False, **settings):
    settings = TrainSettings(launcher="kubernetes", kubernetes={"image": "worker:1"}, restarts=1, **settings)
    places = {"shards": "memory://launcher/shards", "folder": "memory://launcher/checkpoints"}
    launch(Assignment(pipeline="churn", recipe=Recipe(settings=settings), independent=independent, **places))


def test_a_lost_worker_is_started_again_until_the_restarts_are_spent(api, watcher):
    api.pod_status = ended(reason="OOMKilled")
    with pytest.raises(shardline.ShardlineError, match=r"worker 0 ran out of memory.*\nTraining stopped after 1 rest"):
        train()
    assert api.created == ["Job", "Service", "Job", "Service"]
    assert api.job is None
    restart = "worker 0 ran out of memory (`train.kubernetes.memory`); starting the workers again (1 of 1)"
    assert [call.args[0] for call in watcher.notice.call_args_list] == ["worker 0: hello", restart, "worker 0: hello"]
    watcher.update.assert_called_with("epoch 1", 3, 9)


def test_independent_workers_outlast_a_lost_one_and_do_not_wait_for_a_pending_one(api, watcher, monkeypatch):
    monkeypatch.setattr(watch, "_SECONDS_BETWEEN_LOOKS", 0)
    others = [ended(reason="OOMKilled"), {"phase": "Pending", "conditions": [UNSCHEDULABLE]}]
    api.looks = [[{"phase": "Running"}, *others]] * 2 + [[ended("Succeeded", exitCode=0), *others]]
    train(independent=True, workers=3, start_timeout=0.0001)
    assert api.created == ["Job", "Service"]
    assert api.spec["backoffLimit"] == 1
    assert api.job is None
    losses = [call.args[0] for call in watcher.notice.call_args_list if "hello" not in call.args[0]]
    cause = "worker 1 ran out of memory (`train.kubernetes.memory`)"
    assert losses == [f"{cause}; the Job replaces it, and the other workers go on"]


def test_independent_workers_fail_once_their_job_has(api):
    api.pod_status = ended(reason="OOMKilled")
    api.job_status = {"conditions": [{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}]}
    with pytest.raises(shardline.ShardlineError, match="worker 0 ran out of memory"):
        train(independent=True)
    assert api.job is None


def test_a_workers_own_error_is_raised_at_once(api):
    api.pod_status = ended(message=reports.error_message(shardline.InputError("the loss is not a number")))
    with pytest.raises(shardline.InputError, match="the loss is not a number"):
        train()
    assert api.created == ["Job", "Service"]
    assert api.job is None


def test_a_job_that_does_not_start_is_explained_and_removed(api):
    api.pod_status = {"phase": "Pending", "conditions": [UNSCHEDULABLE]}
    with pytest.raises(shardline.ShardlineError, match="worker 0: Unschedulable: Insufficient cpu; add a larger node"):
        train(start_timeout=0.0001)
    assert api.job is None


def test_an_outage_is_waited_out_and_success_needs_a_checkpoint(api):
    api.outages = 1
    api.pod_status = ended("Succeeded", exitCode=0)
    api.job_status = {"conditions": [{"type": "Complete", "status": "True"}]}
    with pytest.raises(shardline.ShardlineError, match="the workers finished, but their last checkpoint is not in"):
        train()
    assert api.outages == 0


@pytest.mark.parametrize(
    ("message", "status", "text"),
    [
        ('[{"subject": "root", "status": "ok", "text": "fine"}]', "ok", "a Job with mine:1 passed its checks: root"),
        ('[{"subject": "root", "status": "failed", "text": "no access"}]', "failed", "root: no access"),
        ("", "failed", "mine:1 cannot run the checks (hello); build it from this version of Shardline"),
    ],
)
def test_a_probe_reports_what_its_pod_found_and_is_removed(api, message, status, text):
    api.pod_status = ended("Succeeded", message=message)
    settings = {"name": "churn", "source": "s3://a", "label": "b", "root": "s3://c", "resources": {"image": "mine:1"}}
    [probe] = probes.for_steps(shardline.load(settings), seconds=5)
    [finding] = probing.run(probe, "default", seconds=5)
    assert (finding.status, finding.text) == (status, text)
    assert api.job is None
