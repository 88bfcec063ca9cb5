"""The built images in Docker, alone and under KFP's DockerRunner."""

import os

import fsspec
import pytest
from kfp import components, local
from support import cli
from support.data import FAST, churn_pipeline
from support.manual import tutorial
from support.orchestrators import AWKWARD, example, manifest, shards

pytestmark = pytest.mark.filterwarnings("ignore:.*have no effect in the current local runner")


@pytest.fixture(scope="module")
def data_image(images):
    return f"{images['registry']}/shardline-data:{images['tag']}"


@pytest.fixture(scope="module")
def runner(tmp_path_factory, s3_variables):
    # The containers write their outputs into a folder of this user's.
    folder = tmp_path_factory.mktemp("kfp")
    folder.chmod(0o777)
    user = {"user": f"{os.getuid()}:0"} if os.getuid() else {}
    local.init(local.DockerRunner(network_mode="host", environment=s3_variables, **user), pipeline_root=str(folder))


def test_the_compiled_pipeline_gives_the_shards_of_a_local_run(runner, images, bucket, tmp_path):
    source = {"uri": "customers.csv", "where": ":note <> ''"}
    file = churn_pipeline(tmp_path, source=source, params={"note": "a"}, resources=images, **FAST)
    fsspec.filesystem("s3").put_file(tmp_path / "customers.csv", f"{bucket}/customers.csv")
    cli.shardline("compile", file, "-o", tmp_path / "compiled.yaml", "--set", f"publish={bucket}/models")

    pipeline = components.load_component_from_file(tmp_path / "compiled.yaml")
    outputs = pipeline(source=f"{bucket}/customers.csv", root=f"{bucket}/root", epochs=2, note=AWKWARD).outputs

    assert shards(outputs["transform_uri"]) == shards(cli.run_steps(file, "--until", "transform")["transform"]["uri"])
    assert manifest(outputs["ingest_uri"])["details"]["params"] == {"note": AWKWARD}
    assert manifest(outputs["evaluate_uri"])["details"]["metrics"]["auc"] > 0.8
    assert manifest(outputs["publish_uri"])["details"]["version"] == 1
    assert {"model.onnx", "model.json"} <= set(os.listdir(outputs["model"].path))


def test_the_tutorials_pipeline(runner, images, bucket, tmp_path):
    file = tutorial.write_cluster_pipeline(tmp_path, f"{bucket}/tutorial")
    settings = [f"--set=resources.{key}={value}" for key, value in images.items()]
    cli.shardline("compile", file, "-o", tmp_path / "compiled.yaml", *settings)
    components.load_component_from_file(tmp_path / "compiled.yaml")()
    tutorial.assert_published_with_its_join(file)


def test_a_component_works_between_other_peoples(runner, data_image, bucket, monkeypatch):
    monkeypatch.setenv("IMAGE", data_image)
    assert 750 < example("own_steps.py")["own_steps"](root=f"{bucket}/own").output < 850
