"""A repository under a real Triton server."""

import json
import os
import platform
import shutil
import sys
import sysconfig
import urllib.request
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from support import cli
from support.nightly import tonight
from support.programs import free_port, pypi, serving, unavailable, wait_until

import shardline


@contextmanager
def triton_on(store, served, tmp_path):
    """Run Triton on a folder of models. Gives a function that sends the sample request."""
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
        f"--model-repository={store}",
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


@pytest.fixture
def triton(served, tmp_path):
    with triton_on(served.models.parent, served, tmp_path) as ask:
        yield ask


@pytest.mark.slow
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


@pytest.mark.slow
def test_triton_serves_the_folder_that_is_laid_out_for_kserve(served, tmp_path):
    with triton_on(served.models / "_shardline/kserve/2", served, tmp_path) as ask:
        number, answer = ask()
    expected = cli.served(served.models / "2", "onnx", served.models / "1/sample_request.json")
    assert (number, answer["label"]) == (2, expected["label"])
