"""The Kubernetes launchers, in a namespace made from infra/kubernetes. Needs `kubectl`."""

import json
import os
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from support.programs import wait_until
from support.training import Gate, Trained, held_settings, launcher, pipeline, train, write_shards

import shardline
from shardline import InputError, ShardlineError
from shardline.training.launchers.manifests import KINDS

BASE = Path(__file__).parents[2] / "infra/kubernetes/base"
NOWHERE = {"node_selector": {"shardline/pool": "none"}}


class Namespace:
    def __init__(self, name, image, variables):
        self.name, self.image, self.variables = name, image, list(variables)

    def kubectl(self, *args, input=None, check=True):
        command = ["kubectl", "--namespace", self.name, *map(str, args)]
        return subprocess.run(command, input=input, stdout=subprocess.PIPE, text=True, check=check).stdout

    def get(self, what, *args):
        return json.loads(self.kubectl("get", what, *args, "--output", "json"))["items"]

    def workers(self):
        return self.get("pods", "--selector", "app.kubernetes.io/component=training")

    def assert_no_job(self):
        eventually(lambda: not self.get("jobs,services") and not self.workers(), "the job and its pods to go")

    def from_outside(self, launcher="kubernetes", **pods):
        pods |= {"namespace": self.name, "image": self.image, "secrets": {"s3": self.variables}}
        return {"launcher": launcher, "kubernetes": pods}

    def start_step(self, name, shards, root, settings):
        """The train step as a pod. It runs under a shell, because a container's first process cannot be killed."""
        text = shardline.load(pipeline(root, **settings)).portable()
        step = ["shardline", "step", "train", "/pipeline/p.yaml", "--input", f"transform={shards}", "--json"]
        container = {
            "name": "main",
            "image": self.image,
            "command": ["sh", "-c", '"$@" & echo $! > /tmp/pid; wait $!', "sh", *step],
            "env": [{"name": key, "valueFrom": {"secretKeyRef": {"name": "s3", "key": key}}} for key in self.variables],
            "volumeMounts": [{"name": "pipeline", "mountPath": "/pipeline"}],
        }
        spec = {"serviceAccountName": "shardline", "restartPolicy": "Never", "containers": [container]}
        spec["volumes"] = [{"name": "pipeline", "configMap": {"name": name}}]
        for each in ({"kind": "ConfigMap", "data": {"p.yaml": text}}, {"kind": "Pod", "spec": spec}):
            document = {"apiVersion": "v1", "metadata": {"name": name}, **each}
            self.kubectl("create", "--filename", "-", input=json.dumps(document))

    def running(self, pod):
        return self.kubectl("get", "pod", pod, "--output", "jsonpath={.status.phase}") in ("Pending", "Running")

    def kill_step(self, pod):
        self.kubectl("exec", pod, "--", "sh", "-c", "kill -9 $(cat /tmp/pid)", check=False)
        eventually(lambda: not self.running(pod), "the launcher to die")


def eventually(ready, what):
    """Each look starts a process, so it looks seldom."""
    return wait_until(lambda: ready() or time.sleep(2), what, 600)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, images, s3_variables):
    folder, image = tmp_path_factory.mktemp("overlay"), "{registry}/shardline-tensorflow:{tag}".format(**images)
    space = Namespace(f"shardline-test-{uuid.uuid4().hex[:8]}", image, s3_variables)
    overlay = {"namespace": space.name, "resources": [os.path.relpath(BASE, folder)]}
    (folder / "kustomization.yaml").write_text(json.dumps(overlay))
    space.kubectl("apply", "--kustomize", folder)
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": s3_variables}
    space.kubectl("create", "--filename", "-", input=json.dumps(secret))
    yield space
    space.kubectl("delete", "namespace", space.name, "--wait=false")


@pytest.fixture(scope="module")
def shards(bucket):
    return write_shards(bucket, [700, 500])


@pytest.fixture
def root(bucket):
    return f"{bucket}/{uuid.uuid4().hex[:8]}"


def test_a_two_pod_job_survives_the_loss_of_its_launcher_and_of_a_pod(cluster, shards, root):
    gate = Gate(f"{root}/gate")
    settings = held_settings("tensorflow", workers=2, launcher="kubernetes", kubernetes={"env": {"GATE": gate.uri}})
    cluster.start_step("first", shards, root, settings)
    gate.held(2, lambda: time.sleep(2) or cluster.running("first"))
    (job,) = cluster.get("jobs")
    assert [owner["name"] for owner in job["metadata"]["ownerReferences"]] == ["first"]

    cluster.kill_step("first")
    cluster.start_step("retry", shards, root, settings)
    eventually(lambda: cluster.get("jobs")[0]["metadata"]["ownerReferences"][0]["name"] == "retry", "a new owner")
    assert cluster.get("jobs")[0]["metadata"]["uid"] == job["metadata"]["uid"]
    eventually(lambda: "worker 1: standing at the gate" in cluster.kubectl("logs", "retry", check=False), "the logs")

    gate.open()
    cluster.kubectl("delete", "pod", cluster.workers()[1]["metadata"]["name"], "--wait=false")
    eventually(lambda: not cluster.running("retry"), "the step to end")
    print(log := cluster.kubectl("logs", "retry"))
    assert "pod was deleted; starting the workers again (1 of 3)" in log
    (result,) = (json.loads(line) for line in log.splitlines() if line.startswith("{"))
    done = Trained(result["steps"]["train"]["uri"])
    assert done.history["resumed"] == [{"epoch": 1, "step": 64}]
    assert done.losses[-1][1] < 0.5
    done.assert_equal_on(2)
    cluster.assert_no_job()


def test_the_job_goes_with_the_pod_of_a_killed_launcher(cluster, shards, root):
    cluster.start_step("doomed", shards, root, {"launcher": "kubernetes", "kubernetes": NOWHERE})
    eventually(cluster.workers, "a worker's pod")
    cluster.kill_step("doomed")
    assert cluster.get("jobs")
    cluster.kubectl("delete", "pod", "doomed")
    cluster.assert_no_job()


def test_cancelling_deletes_the_job(cluster, shards, root, tmp_path):
    with launcher(shards, tmp_path, cluster.from_outside(**NOWHERE), "--root", root) as step:
        eventually(cluster.workers, "a worker's pod")
        step.terminate()
        step.communicate(timeout=60)
    cluster.assert_no_job()


@pytest.mark.parametrize(
    ("pods", "settings", "message"),
    [
        (NOWHERE, {"start_timeout": 10}, "did not start within 10 s(.|\n)*worker 1: Unschedulable: .*selector"),
        ({"service_account": "absent"}, {"start_timeout": 10}, '0 of 2 pods exist: .*"absent" not found'),
        (NOWHERE | {"deadline": 5}, {}, r"ran past 5 s \(`train.kubernetes.deadline`\)"),
    ],
)
def test_a_job_that_never_starts_fails_with_the_reason(cluster, shards, root, pods, settings, message):
    with pytest.raises(ShardlineError, match=message) as raised:
        train(shards, root, workers=2, **settings, **cluster.from_outside(**pods))
    assert raised.value.exit_status == 1
    cluster.assert_no_job()


def test_an_error_in_the_users_model_comes_back_and_is_not_retried(cluster, shards, root, tmp_path):
    (tmp_path / "mine.py").write_text("def build(spec):\n    return 1 / 0\n")
    with pytest.raises(InputError, match=r"train\.model: .*mine\.py, line 2: ZeroDivisionError"):
        train(shards, root, model=f"{tmp_path}/mine.py:build", restarts=3, **cluster.from_outside())
    cluster.assert_no_job()


@pytest.mark.parametrize("name", ["trainjob", "tfjob", "pytorchjob"])
def test_a_missing_operator_is_explained(cluster, shards, root, name):
    kind = KINDS[name]
    if cluster.kubectl("get", "crd", f"{kind.plural}.{kind.group}", "--ignore-not-found"):
        pytest.skip(f"this cluster has {kind.name}")
    framework = "torch" if name == "pytorchjob" else "tensorflow"
    with pytest.raises(InputError, match=f"the cluster lacks .* with its {kind.name}"):
        train(shards, root, framework=framework, **cluster.from_outside(name))


@pytest.mark.parametrize("action", ["get secrets", "create pods", "delete pods", "create pods --subresource=exec"])
def test_the_launchers_account_may_do_nothing_else(cluster, action):
    account = f"--as=system:serviceaccount:{cluster.name}:shardline"
    assert cluster.kubectl("auth", "can-i", *action.split(), account, check=False).strip() == "no"
