"""The Kubernetes launchers, in a namespace made from infra/kubernetes. Needs `kubectl`.

The cases that are marked `operators` need Kubeflow Trainer, JobSet and the Training Operator in the cluster.
"""

import json
import time
import uuid

import pytest
from support.cluster import NOWHERE, eventually, new_namespace
from support.training import Gate, Trained, held_settings, launcher, train, write_shards

from shardline import InputError, ShardlineError
from shardline.store import files
from shardline.training.launchers.manifests import KINDS


def case(name, framework="tensorflow"):
    marks = [] if name == "kubernetes" else [pytest.mark.operators]
    return pytest.param(name, framework, marks=marks, id=f"{name}-{framework}")


EACH_KIND = [case("kubernetes"), case("trainjob"), case("tfjob"), case("pytorchjob", "torch")]
each_kind = pytest.mark.parametrize(("name", "framework"), EACH_KIND)


@pytest.fixture(scope="module")
def base(images, s3_variables):
    with new_namespace("base", images, s3_variables) as space:
        yield space


@pytest.fixture
def cluster(base, request):
    if request.node.get_closest_marker("operators"):
        base.apply("trainer")
    return base


@pytest.fixture(scope="module")
def shards(bucket):
    return write_shards(bucket, [700, 500])


@pytest.fixture
def root(bucket):
    return f"{bucket}/{uuid.uuid4().hex[:8]}"


@pytest.mark.parametrize(("name", "framework"), [*EACH_KIND, case("trainjob", "torch")])
def test_a_two_pod_job_survives_the_loss_of_its_launcher_and_of_a_pod(cluster, shards, root, name, framework):
    gate = Gate(f"{root}/gate")
    settings = held_settings(framework, workers=2, launcher=name)
    jobs = KINDS[name].plural
    first = f"first-{name}-{framework}"
    retry = f"retry-{name}-{framework}"

    # The workers stop at the gate only if `resources.env` reaches them.
    cluster.start_step(first, shards, root, settings, env={"GATE": gate.uri})
    gate.held(2, lambda: time.sleep(2) or cluster.running(first))
    (job,) = cluster.get(jobs)
    assert [owner["name"] for owner in job["metadata"]["ownerReferences"]] == [first]

    cluster.kill_step(first)
    cluster.start_step(retry, shards, root, settings, env={"GATE": gate.uri})
    eventually(lambda: cluster.get(jobs)[0]["metadata"]["ownerReferences"][0]["name"] == retry, "a new owner")
    assert cluster.get(jobs)[0]["metadata"]["uid"] == job["metadata"]["uid"]
    eventually(lambda: "worker 1: standing at the gate" in cluster.kubectl("logs", retry, check=False), "the logs")

    gate.open()
    cluster.kubectl("delete", "pod", cluster.workers()[1]["metadata"]["name"], "--wait=false")
    eventually(lambda: not cluster.running(retry), "the step to end")
    log = cluster.kubectl("logs", retry)
    print(log)
    assert "pod was deleted; starting the workers again (1 of 3)" in log
    (result,) = (json.loads(line) for line in log.splitlines() if line.startswith("{"))
    done = Trained(result["steps"]["train"]["uri"])
    assert done.history["resumed"] == [{"epoch": 1, "step": 64}]
    assert done.losses[-1][1] < 0.5
    done.assert_equal_on(2)
    cluster.assert_no_job(jobs)


SEARCHES = {
    "gbdt": {"model": "gbdt", "search": {"options": {"learning_rate": {"low": 0.02, "high": 0.3}}}},
    "ensemble": {"model": "ensemble"},
}


@pytest.mark.parametrize("model", SEARCHES)
@pytest.mark.parametrize(("name", "framework"), [case("kubernetes"), case("trainjob")])
def test_two_pods_share_a_search_that_survives_the_loss_of_one(cluster, shards, root, name, framework, model):
    settings = SEARCHES[model] | {"budget": "90s", "workers": 2, "launcher": name, "restarts": 3}
    step = f"search-{name}-{model}"
    cluster.start_step(step, shards, root, settings)
    eventually(lambda: sum("search/trials/" in path for path in files.sizes(root)) > 4, "some trials")
    cluster.kubectl("delete", "pod", cluster.workers()[1]["metadata"]["name"], "--wait=false")
    eventually(lambda: not cluster.running(step), "the step to end")

    log = cluster.kubectl("logs", step)
    assert ("the Job replaces it" if name == "kubernetes" else "starting the workers again") in log
    (result,) = (json.loads(line) for line in log.splitlines() if line.startswith("{"))
    trials = files.read_json(f"{result['steps']['train']['uri']}/trials.json")["trials"]
    assert {trial["worker"] for trial in trials} == {0, 1}
    assert sum(trial["loss"] is None for trial in trials) <= (1 if name == "kubernetes" else 2)
    cluster.assert_no_job(KINDS[name].plural)


@each_kind
def test_the_job_goes_with_the_pod_of_a_killed_launcher(cluster, shards, root, name, framework):
    cluster.start_step("doomed", shards, root, {"launcher": name, "framework": framework, "kubernetes": NOWHERE})
    eventually(cluster.workers, "a worker's pod")
    cluster.kill_step("doomed")
    assert cluster.get(KINDS[name].plural)
    cluster.kubectl("delete", "pod", "doomed")
    cluster.assert_no_job(KINDS[name].plural)


@pytest.mark.parametrize(("name", "framework"), [case("kubernetes"), case("trainjob"), case("tfjob")])
def test_the_deadline_ends_the_workers_of_a_killed_launcher(cluster, shards, root, tmp_path, name, framework):
    gate = Gate(f"{root}/gate")
    pods = cluster.from_outside(name, deadline=20, env={"GATE": gate.uri})
    with launcher(shards, tmp_path, held_settings(framework, **pods), "--root", root) as step:
        eventually(cluster.workers, "a worker's pod")
        step.kill()
    eventually(lambda: all(pod["status"]["phase"] == "Failed" for pod in cluster.workers()), "the worker to end")
    cluster.kubectl("delete", KINDS[name].plural, "--all")
    cluster.assert_no_job(KINDS[name].plural)


@each_kind
def test_cancelling_deletes_the_job(cluster, shards, root, tmp_path, name, framework):
    settings = {"framework": framework, "workers": 2, **cluster.from_outside(name, framework, **NOWHERE)}
    with launcher(shards, tmp_path, settings, "--root", root) as step:
        eventually(cluster.workers, "a worker's pod")
        step.terminate()
        step.communicate(timeout=60)
    cluster.assert_no_job(KINDS[name].plural)


@each_kind
@pytest.mark.parametrize(
    ("pods", "settings", "message"),
    [
        ({}, {"gpus_per_worker": 1}, r"within 15 s .*worker \d, worker \d: .*Insufficient nvidia.com/gpu; add a node"),
        ({"service_account": "absent"}, {}, '0 of 2 pods exist: .*"absent" not found; create that service account'),
        (NOWHERE | {"deadline": 5}, {"start_timeout": 120}, r"ran past 5 s \(`train.kubernetes.deadline`\)"),
    ],
    ids=["no GPU", "no account", "deadline"],
)
def test_a_job_that_never_starts_fails_with_the_reason(cluster, shards, root, name, framework, pods, settings, message):
    settings = {"workers": 2, "framework": framework, "start_timeout": 15, **settings}
    with pytest.raises(ShardlineError, match=message) as raised:
        train(shards, root, **settings, **cluster.from_outside(name, framework, **pods))
    assert raised.value.exit_status == 1
    assert "\n" not in str(raised.value)
    cluster.assert_no_job(KINDS[name].plural)


@pytest.mark.parametrize(("name", "framework"), [case("kubernetes"), case("pytorchjob", "torch")])
def test_an_error_in_the_users_model_comes_back_and_is_not_retried(cluster, shards, root, tmp_path, name, framework):
    (tmp_path / "mine.py").write_text("def build(spec):\n    return 1 / 0\n")
    settings = {"model": f"{tmp_path}/mine.py:build", "framework": framework, "restarts": 3}
    with pytest.raises(InputError, match=r"train\.model: .*mine\.py, line 2: ZeroDivisionError"):
        train(shards, root, **settings, **cluster.from_outside(name, framework))
    cluster.assert_no_job(KINDS[name].plural)


@pytest.mark.operators
def test_a_missing_runtime_is_explained(cluster, shards, root):
    with pytest.raises(InputError, match='"absent" not found.*; apply infra/kubernetes/trainer'):
        train(shards, root, **cluster.from_outside("trainjob", runtime="absent"))


@pytest.mark.parametrize("name", ["trainjob", "tfjob", "pytorchjob"])
def test_a_missing_operator_is_explained(cluster, shards, root, name):
    kind = KINDS[name]
    if cluster.kubectl("get", "crd", f"{kind.plural}.{kind.group}", "--ignore-not-found"):
        pytest.skip(f"this cluster has {kind.name}")
    framework = "torch" if name == "pytorchjob" else "tensorflow"
    with pytest.raises(InputError, match=f"the cluster lacks .* with its {kind.name}; install Kubeflow"):
        train(shards, root, framework=framework, **cluster.from_outside(name))


@pytest.mark.parametrize("action", ["get secrets", "create pods", "delete pods", "create pods --subresource=exec"])
def test_the_launchers_account_may_do_nothing_else(cluster, action):
    account = f"--as=system:serviceaccount:{cluster.name}:shardline"
    assert cluster.kubectl("auth", "can-i", *action.split(), account, check=False).strip() == "no"
