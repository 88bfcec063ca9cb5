"""Runs on a real Kubeflow Pipelines back end, under the service account in infra/kubernetes.

SHARDLINE_TEST_KFP_HOST names its API, and SHARDLINE_TEST_KFP_NAMESPACE the namespace in which it starts runs. The
manifests are applied there and stay, as do the finished runs.
"""

import json
import os
import re
import uuid
from datetime import UTC, datetime, timedelta

import fsspec
import kfp
import pytest
from kfp import components, dsl, kubernetes
from support import cli
from support.cluster import NOWHERE, Namespace, eventually
from support.data import FAST, churn_pipeline, customers, write_csv
from support.manual import tutorial
from support.orchestrators import REPOSITORY, manifest, shards

import shardline
from shardline.orchestration.kubeflow.submission import TOKEN_VARIABLE

pytestmark = [pytest.mark.kubeflow, pytest.mark.filterwarnings("ignore::FutureWarning")]

NOTE = """it's "quoted" $(echo no) ${HOME} `id` {% raw %} \\n; -- größer: #1\nnext line"""

UNLUCKY_MODEL = """
import os, signal, time
import fsspec
from sklearn.linear_model import LogisticRegression

def build(spec):
    store, folder = fsspec.url_to_fs(os.environ["TRIES"])
    tries = len(store.glob(f"{folder}/*"))
    store.pipe_file(f"{folder}/{tries}", os.environ["KFP_POD_NAME"].encode())
    if tries == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    if tries == 1:
        time.sleep(3600)
    return LogisticRegression()
"""


class BackEnd:
    def __init__(self, host, space):
        self.host = host
        self.space = space
        self.client = kfp.Client(host, namespace=space.name, existing_token=os.environ.get(TOKEN_VARIABLE))
        self.flags = ["--host", host, "--namespace", space.name]

    def submit(self, file, *arguments):
        """Returns the id of the run or of the recurring run."""
        return re.search(r"run ([\w-]+):", cli.shardline("submit", file, *self.flags, *arguments).stdout)[1]

    def start(self, package, **values):
        """As the UI does: with KFP's own cache switched on."""
        options = {"namespace": self.space.name, "service_account": "shardline", "enable_caching": True}
        return self.client.create_run_from_pipeline_package(str(package), values, **options).run_id

    def outcome(self, run):
        eventually(lambda: self.client.get_run(run).state in ("SUCCEEDED", "FAILED", "CANCELED"), "the run to end")
        return self.client.get_run(run).state

    def pods(self, run):
        """Those that ran a task, and not KFP's driver, from the first to the last."""
        pods = self.space.get("pods", "--selector", f"pipeline/runid={run}", "--sort-by", "metadata.creationTimestamp")
        return [pod for pod in pods if "container-impl" in pod["metadata"]["name"]]

    def log(self, pod):
        return self.space.kubectl("logs", pod["metadata"]["name"], "--container", "main")


@pytest.fixture(scope="module")
def back_end(images, s3_variables):
    host = os.environ.get("SHARDLINE_TEST_KFP_HOST")
    if not host:
        pytest.fail("name the API of Kubeflow Pipelines, as in `make test-kubeflow KFP_HOST=URL`", pytrace=False)
    space = Namespace(os.environ.get("SHARDLINE_TEST_KFP_NAMESPACE", "kubeflow"), images, s3_variables)
    space.apply("kubeflow")
    space.add_store_secret()
    yield BackEnd(host, space)
    space.kubectl("delete", "secret", space.secret)


def write_pipeline(folder, back_end, bucket, **settings):
    """A pipeline file whose source, root and models are in a new folder of the bucket."""
    place = f"{bucket}/{uuid.uuid4().hex[:8]}"
    resources = back_end.space.images | {"service_account": "shardline", "secrets": back_end.space.secrets}
    defaults = {
        "root": f"{place}/root",
        "source": {"uri": f"{place}/customers.csv", "where": ":note <> '' and age > :youngest"},
        "params": {"note": "a", "youngest": 0},
        "publish": f"{place}/models",
        "resources": resources,
    }
    file = churn_pipeline(folder, **defaults | FAST | settings)
    fsspec.filesystem("s3").put_file(folder / "customers.csv", f"{place}/customers.csv")
    return file


def steps_of(file, run):
    """What each step of a run recorded in the root."""
    [record] = [each for each in shardline.runs(file) if run == each.name]
    return {entry.step: entry for entry in record.steps}


@pytest.fixture(scope="module")
def file(tmp_path_factory, back_end, bucket):
    return write_pipeline(tmp_path_factory.mktemp("churn"), back_end, bucket)


@pytest.fixture(scope="module")
def first_run(back_end, file):
    cli.shardline("compile", file, "-o", file.with_name("compiled.yaml"))
    run = back_end.start(file.with_name("compiled.yaml"), note=NOTE, youngest=20)
    assert back_end.outcome(run) == "SUCCEEDED"
    return run


def test_a_run_takes_the_forms_values_and_gives_the_shards_of_a_local_run(first_run, file, tmp_path):
    steps = steps_of(file, first_run)
    params = {"note": NOTE, "youngest": 20}
    assert manifest(steps["ingest"].uri)["details"]["params"] == params
    here = shardline.run(file, until="transform", root=tmp_path, params=params, set={"publish": None})
    assert shards(steps["transform"].uri) == shards(here.steps["transform"].uri)
    assert manifest(steps["evaluate"].uri)["details"]["metrics"]["auc"] > 0.8
    assert [version.number for version in shardline.versions(file)] == [1]


def test_the_tutorials_pipeline(back_end, bucket, tmp_path):
    file = tutorial.write_cluster_pipeline(tmp_path, f"{bucket}/tutorial")
    resources = back_end.space.images | {"service_account": "shardline", "secrets": back_end.space.secrets}
    setting = f"--set=resources={json.dumps(resources)}"
    cli.shardline("doctor", file, *back_end.flags, setting)
    assert back_end.outcome(back_end.submit(file, setting)) == "SUCCEEDED"
    tutorial.assert_published_with_its_join(file)


def test_no_pod_has_tensorflow_a_short_deadline_or_the_stores_key(first_run, back_end):
    pods = back_end.pods(first_run)
    images = {
        container["image"] for pod in pods for container in pod["spec"]["containers"] if container["name"] == "main"
    }
    assert images == {back_end.space.image("data"), back_end.space.image("onnx")}
    for pod in pods:
        assert pod["spec"]["serviceAccountName"] == "shardline"
        assert pod["spec"].get("activeDeadlineSeconds", float("inf")) > timedelta(days=30).total_seconds()
        assert back_end.space.variables["AWS_SECRET_ACCESS_KEY"] not in json.dumps(pod) + back_end.log(pod)


def test_a_rerun_comes_from_our_cache_and_a_refused_model_is_not_published(first_run, back_end, file):
    values = ["--param", f"note={NOTE}", "--param", "youngest=20"]
    run = back_end.submit(file, *values, "--set", "gates.thresholds.log_loss=0")
    assert back_end.outcome(run) == "FAILED"
    statuses = {name: entry.status for name, entry in steps_of(file, run).items()}
    assert statuses == dict.fromkeys(["ingest", "validate", "transform", "train", "export"], "cached") | {
        "evaluate": "refused"
    }
    [gate] = [pod for pod in back_end.pods(run) if pod["status"]["phase"] == "Failed"]
    assert "must be at most 0" in back_end.log(gate)
    assert len(shardline.versions(file)) == 1


def test_kfps_cache_does_not_hide_new_data_under_the_same_uri(back_end, bucket, tmp_path):
    file = write_pipeline(tmp_path, back_end, bucket)
    cli.shardline("compile", file, "-o", tmp_path / "compiled.yaml", "--until", "ingest")
    for rows in (300, 400):
        fsspec.filesystem("s3").put_file(
            write_csv(customers(rows), tmp_path / "new.csv"), shardline.load(file).source.uri
        )
        run = back_end.start(tmp_path / "compiled.yaml")
        assert back_end.outcome(run) == "SUCCEEDED"
        assert manifest(steps_of(file, run)["ingest"].uri)["details"]["read"] == rows


def test_a_recurring_run_makes_up_its_nights_each_with_its_own_window(back_end, bucket, tmp_path):
    file = write_pipeline(tmp_path, back_end, bucket, params={"start": "2020-01-01", "end": "2020-01-02"})
    today = datetime.now(UTC).date()
    since = f"{today - timedelta(days=2)}T12:00:00Z"
    where = "source.where=joined < cast(:end as date)"
    schedule = ["--schedule", "0 0 * * *", "--since", since, "--window", "7d"]
    recurring = back_end.submit(file, *schedule, "--until", "ingest", "--set", where)
    try:
        eventually(lambda: len(shardline.runs(file)) == 2, "both nights")
    finally:
        back_end.client.delete_recurring_run(recurring)
    windows = sorted((run.steps[0].params["start"], run.steps[0].params["end"]) for run in shardline.runs(file))
    assert windows == [(str(end - timedelta(days=7)), str(end)) for end in (today - timedelta(days=1), today)]


def test_a_step_is_retried_after_a_crash_and_after_the_loss_of_its_pod(back_end, bucket, tmp_path):
    (tmp_path / "unlucky.py").write_text(UNLUCKY_MODEL)
    file = write_pipeline(tmp_path, back_end, bucket, train={"framework": "sklearn", "model": "unlucky:build"})
    store = fsspec.filesystem("s3", use_listings_cache=False)
    tries = f"{shardline.load(file).root}/tries"
    run = back_end.submit(file, "--until", "train", "--set", f"resources.env.TRIES={tries}")

    eventually(lambda: store.exists(f"{tries}/1"), "the second try")
    assert store.cat(f"{tries}/0") == store.cat(f"{tries}/1")
    back_end.space.kubectl("delete", "pod", store.cat(f"{tries}/1").decode(), "--wait=false")

    assert back_end.outcome(run) == "SUCCEEDED"
    assert store.cat(f"{tries}/2") != store.cat(f"{tries}/1")


def test_wrong_input_fails_at_the_first_try(back_end, file):
    run = back_end.submit(file, "--until", "ingest", "--set", "label=chruned", "--set", "publish=null")
    assert back_end.outcome(run) == "FAILED"
    [pod] = back_end.pods(run)
    assert back_end.log(pod).count("did you mean 'churned'?") == 1


def test_terminating_a_run_removes_its_workers(back_end, bucket, tmp_path):
    train = {"launcher": "kubernetes", "workers": 2, "kubernetes": NOWHERE}
    run = back_end.submit(write_pipeline(tmp_path, back_end, bucket, train=train), "--until", "train")
    eventually(lambda: len(back_end.space.workers()) == 2, "the workers' pods")
    back_end.client.terminate_run(run)
    back_end.space.assert_no_job()


def test_a_component_from_its_file_works_between_other_peoples(back_end, bucket, tmp_path):
    image = back_end.space.image("data")

    @dsl.container_component
    def make_rows(rows: dsl.Output[dsl.Dataset]):
        script = (
            "import os, sys, pyarrow as pa, pyarrow.parquet as pq; os.makedirs(sys.argv[1], exist_ok=True);"
            "pq.write_table(pa.table({'x': range(500), 'y': [0, 1] * 250}), sys.argv[1] + '/0.parquet')"
        )
        return dsl.ContainerSpec(image, ["python", "-c", script], [rows.path])

    @dsl.container_component
    def count_rows(shards: dsl.Input[dsl.Dataset]):
        script = (
            "import sys; from shardline.shards import Shards; print('rows:', sum(Shards(sys.argv[1]).rows.values()))"
        )
        return dsl.ContainerSpec(image, ["python", "-c", script], [shards.path])

    @dsl.pipeline
    def theirs(root: str):
        transform = components.load_component_from_file(REPOSITORY / "components/transform/component.yaml")
        run_id = dsl.PIPELINE_JOB_ID_PLACEHOLDER
        ours = transform(pipeline="label: y", run_id=run_id, root=root, ingest=make_rows().outputs["rows"])
        ours.set_container_image(image)
        for task in (ours, count_rows(shards=ours.outputs["dataset"])):
            kubernetes.use_secret_as_env(task, back_end.space.secret, {key: key for key in back_end.space.variables})

    kfp.compiler.Compiler().compile(theirs, str(tmp_path / "theirs.yaml"))
    run = back_end.start(tmp_path / "theirs.yaml", root=f"{bucket}/theirs")
    assert back_end.outcome(run) == "SUCCEEDED"
    assert "rows: 500" in back_end.log(back_end.pods(run)[-1])


def test_doctor_passes_the_documented_account_and_names_what_another_lacks(back_end, file):
    said = cli.shardline("doctor", file, *back_end.flags).stdout
    assert "'shardline' may do all that Kubeflow Pipelines needs" in said
    said = cli.shardline(
        "doctor", file, *back_end.flags, "--no-pods", "--set", "resources.service_account=default", status=2
    )
    assert "may not get configmaps kfp-launcher, get secrets mlpipeline-minio-artifact" in said.stdout
