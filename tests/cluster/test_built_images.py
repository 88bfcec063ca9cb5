"""What is in each built image. No GPU is needed."""

import base64
import json
import uuid
from pathlib import Path

import numpy as np
import pytest
from support.cluster import eventually, new_namespace

from shardline.orchestration.images import IMAGES, Need

LIBRARIES = Path(__file__).parents[1] / "support/nvidia_libraries.py"
MODULES = {
    Need.ONNX: "lightgbm",
    Need.DRIVERS: "jpype",
    Need.TENSORFLOW: "tensorflow",
    Need.CUDA: "nvidia",
    Need.TORCH: "torch",
    Need.NETWORK_WRITERS: "gguf",
    Need.JPMML: "jpmml_evaluator",
    Need.DATAFLOW: "apache_beam.runners.dataflow.internal.apiclient",
}
IMPORTS = """
import importlib, json, os, sys
import adbc_driver_postgresql, distributed, gcsfs, s3fs, shardline.steps.transform
import mlflow.pyfunc, pandas, shardline.tracking.session

def loads(name):
    try:
        return bool(importlib.import_module(name))
    except ImportError:
        return False

print(json.dumps([os.getuid(), [name for name in sys.argv[1:] if loads(name)]]))
"""


@pytest.fixture(scope="module")
def cluster(images, s3_variables):
    with new_namespace("base", images, s3_variables) as space:
        yield space


@pytest.fixture(scope="module")
def python(cluster):
    """Runs a script in a pod, and gives the JSON of its last line."""

    def run(kind, script, *arguments, volumes=(), mounts=()):
        name = f"{kind}-{uuid.uuid4().hex[:8]}"
        command = ["python", "-c", script, *arguments]
        container = {"name": "main", "image": cluster.image(kind), "command": command, "volumeMounts": mounts}
        cluster.put("Pod", name, spec={"restartPolicy": "Never", "containers": [container], "volumes": volumes})
        eventually(lambda: not cluster.running(name), "the pod to end")
        log = cluster.kubectl("logs", name)
        print(log)
        return json.loads(log.splitlines()[-1])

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
def test_a_driver_that_is_mounted_where_gke_mounts_it_is_found(python, cluster, kind):
    [library] = Path(np.__file__).parent.glob("_core/_operand_flag_tests.*.so")  # Any small one will do.
    cluster.put("ConfigMap", "driver", binaryData={"libcuda.so.1": base64.b64encode(library.read_bytes()).decode()})
    volumes = [{"name": "driver", "configMap": {"name": "driver"}}]
    mounts = [{"name": "driver", "mountPath": "/usr/local/nvidia/lib64"}]
    script = (
        "import ctypes, json, os; ctypes.CDLL('libcuda.so.1', os.RTLD_LAZY);"
        "print(json.dumps(open('/proc/self/maps').read()))"
    )
    assert "/usr/local/nvidia/lib64/" in python(kind, script, volumes=volumes, mounts=mounts)
