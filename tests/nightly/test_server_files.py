"""The files for KServe and TensorFlow Serving on each kind of store, against those servers' own code."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import yaml
from google.protobuf import text_format
from ruamel.yaml import YAML
from support import cli
from support.nightly import new_job, tonight
from support.programs import pypi, python_with
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import shardline
from shardline.store import files

DOWNLOAD = "import sys; from kserve_storage import Storage; Storage.download(*sys.argv[1:])"
THROUGH_KSERVES_MODEL = """
import json, sys, types
package = sys.modules["kserve"] = types.ModuleType("kserve")  # Its own __init__ imports a whole server.
package.__path__ = [sys.argv[1]]
from kserve.api_client import ApiClient
import kubernetes.client.models
for name in dir(kubernetes.client.models):
    if name.startswith("V1") and not hasattr(package.models, name):
        setattr(package.models, name, getattr(kubernetes.client.models, name))
client = ApiClient()
response = types.SimpleNamespace(data=sys.stdin.read())
print(json.dumps(client.sanitize_for_serialization(client.deserialize(response, "V1beta1InferenceService"))))
"""


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """A function that gives the job for a format, with its model made, so that a run only publishes it."""

    @cache
    def job_for(format):
        job = new_job(tmp_path_factory.mktemp(format), export=[format])
        job.run(tonight(1, rows=600), until="evaluate")
        return job

    return job_for


def publish(job, uri, server="stock", **settings):
    """Publish the job's model. Returns the step's notices."""
    return job.run(publish={"uri": str(uri), "server": server}, **settings).steps["publish"].manifest.notices


def service(base):
    return YAML(typ="safe").load(files.read(f"{base}/churn/inferenceservice.yaml"))


def predictor(base):
    return service(base)["spec"]["predictor"]["model"]


def base_path(base):
    config = text_format.Parse(files.read(f"{base}/churn/models.config"), ModelServerConfig())
    return config.model_config_list.config[0].base_path


def as_kserve_understands(document):
    command = [sys.executable, "-c", THROUGH_KSERVES_MODEL, pypi("kserve==0.21.0") / "kserve"]
    return json.loads(subprocess.check_output(command, input=json.dumps(document).encode()))


def download(base, folder):
    """Fill a folder as KServe fills /mnt/models in a new pod. Returns the files' paths."""
    python = python_with("kserve-storage==0.20.0")
    subprocess.run([python, "-c", DOWNLOAD, predictor(base)["storageUri"], folder], check=True)
    return set(files.sizes(str(folder)))


@pytest.mark.parametrize("format", ["onnx", "savedmodel"])
@pytest.mark.slow
def test_the_inference_service_is_one_that_kserve_knows(jobs, tmp_path, format):
    publish(jobs(format), tmp_path)
    written = service(tmp_path)
    understood = as_kserve_understands(written)
    assert understood["spec"]["predictor"]["model"].pop("name") == ""  # A default that KServe adds.
    assert understood == written


def test_our_own_server_gets_the_repository_and_the_resources_of_its_pod(jobs, tmp_path):
    base = tmp_path / "$(HOME) models"
    [notice] = publish(jobs("onnx"), base, server="shardline")
    assert "a KServe pod cannot read a local folder" in notice

    own = {"memory": "1Gi", "env": {"FLAG": "yes"}, "volumes": {str(tmp_path): "models"}}
    resources = {
        "registry": "example.com/ml",
        "tag": "7",
        "gpus": 1,
        "secrets": {"s3": ["KEY"]},
        "steps": {"serve": own},
    }
    publish(jobs("onnx"), base, server="shardline", resources=resources)
    written = yaml.safe_load(
        (base / "churn/inferenceservice.yaml").read_text()
    )  # PyYAML reads 1.1, as Kubernetes does.
    assert as_kserve_understands(written) == written
    [container] = written["spec"]["predictor"]["containers"]
    assert container["image"] == "example.com/ml/shardline-serve:7"
    assert container["command"][:3] == ["shardline", "serve", f"{tmp_path}/$$(HOME) models/churn"]
    assert container["resources"] == {"requests": {"memory": "1Gi"}, "limits": {"memory": "1Gi"}}
    variables = {variable["name"]: variable.get("value") for variable in container["env"]}
    assert variables == {"FLAG": "yes", "PROTOCOL": "v2", "KEY": None}
    assert container["volumeMounts"][0]["mountPath"] == str(tmp_path)
    assert "cannot read" not in (base / "churn/inferenceservice.yaml").read_text()


def test_a_published_model_follows_each_change_of_server_and_only_a_stock_one_gets_a_copy(jobs, tmp_path):
    copies = tmp_path / "churn/_shardline/kserve"
    publish(jobs("onnx"), tmp_path, server="shardline")
    own = service(tmp_path)
    assert not copies.exists()

    publish(jobs("onnx"), tmp_path)
    assert predictor(tmp_path)["storageUri"] == str(copies / "1")
    assert (copies / "1/churn/1/model.onnx").read_bytes() == (tmp_path / "churn/1/model.onnx").read_bytes()

    publish(jobs("onnx"), tmp_path, server="shardline")  # The cache has this very step.
    assert service(tmp_path) == own
    assert jobs("onnx").run(publish={"uri": str(tmp_path), "server": "shardline"}).steps["publish"].cached


@pytest.mark.slow
def test_our_own_server_gets_tensorflow_for_a_saved_model(jobs, s3):
    publish(jobs("savedmodel"), s3, server="shardline")
    [container] = service(s3)["spec"]["predictor"]["containers"]
    assert container["image"] == f"localhost/shardline-tensorflow:{shardline.__version__}"
    assert container["command"][2] == f"{s3}/churn"


@pytest.mark.slow
def test_kserve_downloads_one_version_of_one_model_in_tritons_layout(jobs, s3, tmp_path):
    assert publish(jobs("onnx"), s3) == []
    files.write(f"{s3}/churn-eu/1/model.onnx", b"another model")
    files.write(f"{s3}/churn/_shardline/kserve/10/churn/10/model.onnx", b"a version whose number begins alike")
    assert download(s3, tmp_path) == {"churn/config.pbtxt", "churn/1/model.onnx"}
    assert (tmp_path / "churn/1/model.onnx").read_bytes() == files.read(f"{s3}/churn/1/model.onnx")
    assert (tmp_path / "churn/config.pbtxt").read_bytes() == files.read(f"{s3}/churn/config.pbtxt")


@pytest.mark.slow
def test_kserve_downloads_a_saved_model_for_a_recent_tensorflow_serving(jobs, s3, tmp_path):
    publish(jobs("savedmodel"), s3)
    paths = download(s3, tmp_path)
    assert {"1/saved_model.pb", "1/variables/variables.index"} <= paths
    assert {path.partition("/")[0] for path in paths} == {"1"}
    assert predictor(s3)["runtime"] == "kserve-tensorflow-serving"
    assert predictor(s3)["runtimeVersion"] == "2.20.0"


def test_the_onnx_runtime_in_kserves_default_triton_runs_the_model(jobs, tmp_path):
    """KServe's default is Triton 23.05, which is built with ONNX Runtime 1.15.0."""
    if sys.version_info >= (3, 12):
        pytest.skip("ONNX Runtime 1.15 has no wheel for this Python")
    publish(jobs("onnx"), tmp_path)
    version = tmp_path / "churn/1"
    request = version / "sample_request.json"
    command = [sys.executable, "-S", Path(cli.__file__).with_name("serving.py"), version, "onnx", request]
    old_runtime = {"PYTHONPATH": str(pypi("onnxruntime==1.15.0", "numpy==1.26.4"))}
    answer = json.loads(subprocess.check_output(command, env=os.environ | old_runtime))
    expected = cli.served(version, "onnx", request)
    np.testing.assert_allclose(answer["probabilities"], expected["probabilities"], atol=1e-6)


def test_a_pipeline_for_this_machine_alone_is_told_nothing_of_kserve(jobs, tmp_path):
    assert jobs("onnx").run(publish={"uri": str(tmp_path)}).steps["publish"].manifest.notices == []
    assert (tmp_path / "churn/inferenceservice.yaml").read_text().startswith("# a KServe pod cannot read")

    for_pods = jobs("onnx").run(publish={"uri": str(tmp_path / "other")}, resources={"cpu": 1})
    [notice] = for_pods.steps["publish"].manifest.notices
    assert "a KServe pod cannot read a local folder" in notice


def test_a_local_folder_is_explained_once_and_naming_its_claim_mends_it(jobs, tmp_path):
    base = tmp_path / "shared/models"
    [notice] = publish(jobs("onnx"), base)
    assert notice.startswith("inferenceservice.yaml: a KServe pod cannot read a local folder")
    assert "`resources.volumes`" in (base / "churn/inferenceservice.yaml").read_text().splitlines()[0]
    [notice] = publish(jobs("onnx"), base, gates__tolerance=0.5)  # Another verdict, so publish runs again.
    assert notice.startswith("this model was published already")

    volumes = {str(tmp_path): "outer", str(tmp_path / "shared"): "inner", str(tmp_path / "shared/mod"): "beside"}
    publish(jobs("onnx"), base, resources={"steps": {"publish": {"volumes": volumes}}})
    assert predictor(base)["storageUri"] == "pvc://inner/models/churn/_shardline/kserve/1"
    assert "cannot read" not in (base / "churn/inferenceservice.yaml").read_text()


@pytest.mark.slow
def test_tensorflow_serving_is_given_a_local_copy_of_s3(jobs, s3):
    [notice] = publish(jobs("savedmodel"), s3)
    assert notice.startswith("models.config: TensorFlow Serving opens only local folders and gs://")
    assert f"keep a copy of {s3}/churn at /models/churn" in notice
    assert base_path(s3) == "/models/churn"


@pytest.mark.slow
def test_the_servers_get_their_own_spelling_of_cloud_storage(jobs, gcs):
    assert publish(jobs("savedmodel"), gcs.replace("gs://", "gcs://")) == []
    assert base_path(gcs) == f"{gcs}/churn"
    assert predictor(gcs)["storageUri"] == f"{gcs}/churn/_shardline/kserve/1/"


@pytest.mark.slow
def test_a_store_that_neither_server_reads_is_explained(jobs, tmp_path):
    kserve, tensorflow_serving = publish(jobs("savedmodel"), f"memory://{tmp_path.name}")
    assert "KServe cannot read this memory:// URI" in kserve
    assert "keep a copy of memory://" in tensorflow_serving


def test_a_rollback_gets_a_folder_for_kserve_and_clean_takes_it_with_its_version(served):
    volumes = {"resources.volumes": {str(served.folder): "models"}}
    shardline.rollback(served.file, set=volumes)
    assert predictor(served.models.parent)["storageUri"] == "pvc://models/models/churn/_shardline/kserve/3"
    folders = served.models / "_shardline/kserve"
    assert (folders / "3/churn/3/model.onnx").read_bytes() == (served.models / "1/model.onnx").read_bytes()
    assert "versions: 3" in (folders / "3/churn/config.pbtxt").read_text()
    shardline.clean(served.file, keep_versions=1, delete=True)
    assert [folder.name for folder in folders.iterdir()] == ["3"]
