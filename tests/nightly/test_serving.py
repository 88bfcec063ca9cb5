"""A repository under a real Triton server, and the other servers' files against their makers' own models."""

import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import urllib.request
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML
from support import cli
from support.nightly import tonight
from support.programs import free_port, pypi, serving, unavailable, wait_until

import shardline


@pytest.fixture
def triton(served, tmp_path):
    """A function that sends the current version's sample request."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        unavailable("NVIDIA builds Triton's wheel for Linux alone")
    packages = pypi("nvidia-pytriton==0.7.0", "numpy==1.26.4", f"onnxruntime=={version('onnxruntime')}")
    installed = packages / "pytriton/tritonserver"
    backends, port = tmp_path / "backends", free_port()
    (backends / "onnxruntime").mkdir(parents=True)
    shutil.copy(Path(cli.__file__).with_name("triton_backend.py"), backends / "onnxruntime/model.py")
    shutil.copytree(installed / "backends/python", backends / "python")
    stub = installed / f"python_backend_stubs/{sysconfig.get_python_version()}/triton_python_backend_stub"
    shutil.copy(stub, backends / "python")
    libraries = [sysconfig.get_config_var("LIBDIR"), str(packages / "nvidia_pytriton.libs")]
    command = [
        installed / "bin/tritonserver",
        f"--model-repository={served.models.parent}",
        f"--backend-directory={backends}",
        *("--model-control-mode=poll", "--repository-poll-secs=1", "--exit-timeout-secs=1"),
        *("--http-address=127.0.0.1", f"--http-port={port}", "--allow-grpc=false", "--allow-metrics=false"),
    ]

    def ask():
        body = (served.models / "1/sample_request_v2.json").read_bytes()
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/v2/models/churn/infer", body) as response:
            answer = json.load(response)
        return int(answer["model_version"]), {output["name"]: output["data"] for output in answer["outputs"]}

    path = os.pathsep.join([str(packages.parents[2] / "bin"), os.environ["PATH"]])  # It runs the first Python there.
    environment = os.environ | {"PATH": path, "LD_LIBRARY_PATH": os.pathsep.join(libraries)}
    with serving(command, port, tmp_path / "triton.log", env=environment):
        yield ask


def test_triton_serves_each_version_as_it_comes_and_a_rollback(served, triton):
    number, second = triton()
    expected = cli.served(served.models / "2", "onnx", served.models / "1/sample_request.json")
    assert (number, second["label"]) == (2, expected["label"])
    assert second["probabilities"] == pytest.approx(np.ravel(expected["probabilities"]))

    served.run(tonight(6))
    wait_until(lambda: triton()[0] == 3, "version 3", 30)
    assert triton()[1] != second
    shardline.rollback(served.file)
    wait_until(lambda: triton()[0] == 4, "version 4", 30)
    assert triton()[1] == second


def test_the_inference_service_is_one_that_kserve_knows(five_nights):
    served = five_nights[0]
    service = YAML(typ="safe").load(served.models / "inferenceservice.yaml")
    script = """if True:
        import json, sys, types
        package = sys.modules["kserve"] = types.ModuleType("kserve")  # Its own __init__ imports a whole server.
        package.__path__ = [sys.argv[1]]
        from kserve.api_client import ApiClient
        from kubernetes.client import V1ObjectMeta
        package.models.V1ObjectMeta = V1ObjectMeta
        client, response = ApiClient(), types.SimpleNamespace(data=sys.stdin.read())
        print(json.dumps(client.sanitize_for_serialization(client.deserialize(response, "V1beta1InferenceService"))))
    """
    command = [sys.executable, "-c", script, pypi("kserve==0.21.0") / "kserve"]
    understood = json.loads(subprocess.check_output(command, input=json.dumps(service).encode()))
    assert understood["spec"]["predictor"]["model"].pop("name") == ""  # A default that KServe adds.
    assert understood == service
    assert service["spec"]["predictor"]["model"]["storageUri"] == served.models.parent.as_uri()
