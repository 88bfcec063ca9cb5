"""What is in each built image. No GPU is needed."""

import json
import shutil
from pathlib import Path

import docker
import numpy as np
import pytest

from shardline.orchestration.images import IMAGES, Need

LIBRARIES = Path(__file__).parents[1] / "support/nvidia_libraries.py"
MODULES = {
    Need.ONNX: "lightgbm",
    Need.DRIVERS: "jpype",
    Need.TENSORFLOW: "tensorflow",
    Need.CUDA: "nvidia",
    Need.TORCH: "torch",
    Need.DATAFLOW: "apache_beam.runners.dataflow.internal.apiclient",
}
IMPORTS = """
import importlib, json, os, sys
import adbc_driver_postgresql, distributed, gcsfs, s3fs, shardline.steps.transform

def loads(name):
    try:
        return bool(importlib.import_module(name))
    except ImportError:
        return False

print(json.dumps([os.getuid(), [name for name in sys.argv[1:] if loads(name)]]))
"""


@pytest.fixture(scope="module")
def python(images):
    def run(kind, script, *arguments, **options):
        image = f"{images['registry']}/shardline-{kind}:{images['tag']}"
        command = ["python", "-c", script, *arguments]
        return json.loads(docker.from_env().containers.run(image, command, network_mode="none", remove=True, **options))

    return run


@pytest.mark.parametrize("kind", IMAGES)
def test_an_image_has_what_steps_choose_it_for_and_no_more_and_does_not_run_as_root(python, kind):
    user, modules = python(kind, IMPORTS, *MODULES.values())
    assert user == 10001
    assert set(modules) == {MODULES[need] for need in IMAGES[kind]}


@pytest.mark.parametrize(("kind", "framework"), [("tensorflow-cuda", "tensorflow"), ("torch", "torch")])
def test_every_nvidia_library_that_the_framework_asks_for_loads(python, kind, framework):
    errors = python(kind, LIBRARIES.read_text(), framework)
    assert {"libcublas", "libcudnn", "libnccl"} <= {name.partition(".")[0] for name in errors}
    assert errors == dict.fromkeys(errors)


@pytest.mark.parametrize("kind", ["tensorflow-cuda", "torch"])
def test_a_driver_that_is_mounted_where_gke_mounts_it_is_found(python, kind, tmp_path):
    tmp_path.chmod(0o755)
    shutil.copy(np.random.mtrand.__file__, tmp_path / "libcuda.so.1")  # Any shared library will do.
    script = "import ctypes, json; ctypes.CDLL('libcuda.so.1'); print(json.dumps(open('/proc/self/maps').read()))"
    mapped = python(kind, script, volumes=[f"{tmp_path}:/usr/local/nvidia/lib64:ro"])
    assert "/usr/local/nvidia/lib64/libcuda.so.1" in mapped
