"""`shardline doctor` on a cluster that has all that a pipeline needs, and on one that lacks one thing."""

import json

import fsspec
import pytest
from support import cli
from support.cluster import new_namespace
from support.data import FAST, churn_pipeline


@pytest.fixture(scope="module")
def cluster(images, s3_variables):
    with new_namespace("base", images, s3_variables) as space:
        yield space


@pytest.fixture(scope="module")
def file(tmp_path_factory, cluster, bucket):
    folder = tmp_path_factory.mktemp("churn")
    resources = cluster.images | {"service_account": "shardline", "secrets": cluster.secrets}
    places = {"root": f"{bucket}/root", "source": f"{bucket}/customers.csv", "publish": f"{bucket}/models"}
    file = churn_pipeline(folder, 200, resources=resources, **places, **FAST)
    fsspec.filesystem("s3").put_file(folder / "customers.csv", places["source"])
    return file


@pytest.fixture
def doctor(cluster, file, bucket):
    """Gives the findings, once it has seen that nothing is left behind."""

    def run(*settings, status=0, namespace=cluster.name):
        changes = [argument for setting in settings for argument in ("--set", setting)]
        done = cli.shardline("doctor", file, "--namespace", namespace, "--json", *changes, status=status)
        assert not cluster.get("jobs,pods,services")
        assert fsspec.filesystem("s3", use_listings_cache=False).find(bucket) == [f"{bucket[5:]}/customers.csv"]
        assert cluster.variables["AWS_SECRET_ACCESS_KEY"] not in done.stdout + done.stderr
        return json.loads(done.stdout)["findings"]

    return run


def failures(findings):
    return {finding["text"] for finding in findings if finding["status"] == "failed"}


def test_a_sound_pipeline_passes_in_each_of_its_images(doctor):
    findings = {finding["subject"]: finding for finding in doctor()}
    assert {finding["status"] for finding in findings.values()} == {"ok"}
    assert findings["ingest, validate, transform, publish"]["text"].endswith("image, root, publish, source")
    assert "shardline-onnx" in findings["train, export, evaluate"]["text"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("resources.steps.train.secrets={absent: [KEY]}", 'secret "absent" not found; create that Secret'),
        (
            "resources.steps.train.volumes={/data: absent}",
            'persistentvolumeclaim "absent" not found; create that claim',
        ),
        ("resources.steps.train.image=localhost/absent:1", "push the image, or mend `resources.registry`"),
        ("resources.steps.train.service_account=absent", '"absent" not found; create that service account'),
        ("resources.steps.train.gpus=1", "Insufficient nvidia.com/gpu; add a node with free GPUs"),
    ],
    ids=["Secret", "claim", "image", "account", "GPU"],
)
def test_what_the_cluster_lacks_is_one_line_with_the_remedy(doctor, cluster, setting, message):
    # With one image for all steps, there is one pod beside train's.
    [line] = failures(doctor(f"resources.image={cluster.image('onnx')}", setting, status=2))
    assert message in line


def test_an_image_that_cannot_run_a_step_and_a_pod_with_the_wrong_key_are_found(doctor, cluster):
    cluster.put("Secret", "stale", stringData=cluster.variables | {"AWS_SECRET_ACCESS_KEY": "expired-key"})
    secrets = json.dumps({"stale": list(cluster.variables)})
    lines = failures(doctor(f"resources={{image: '{cluster.image('data')}', secrets: {secrets}}}", status=2))
    assert any("it lacks ONNX Runtime" in line and "shardline-onnx" in line for line in lines)
    assert any(line.startswith("root: ") and "docs/reference/storage.md" in line for line in lines)


def test_a_missing_namespace_is_named(doctor):
    [line] = failures(doctor(status=2, namespace="absent"))
    assert "the cluster has no namespace 'absent'" in line


def test_an_account_that_cannot_launch_workers_is_named(doctor, cluster):
    settings = ["train={launcher: kubernetes}", "resources.service_account=default"]
    findings = doctor(*settings, f"resources.image={cluster.image('tensorflow')}", status=2)
    [line] = failures(findings)
    assert line.startswith("the service account 'default' may not create jobs, delete jobs")
    assert (findings[-1]["subject"], findings[-1]["status"]) == ("workers", "ok")


@pytest.mark.operators
@pytest.mark.parametrize(("launcher", "kind"), [("trainjob", "TrainJob"), ("tfjob", "TFJob")])
def test_a_worker_is_tried_under_its_operator(doctor, cluster, launcher, kind):
    cluster.apply("trainer")
    findings = doctor(f"train={{launcher: {launcher}}}", f"resources.image={cluster.image('tensorflow')}")
    assert findings[-1]["text"].startswith(f"a {kind} with")
