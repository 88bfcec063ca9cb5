"""Prints, as JSON, each NVIDIA library that a framework asks for and why it does not load, or null if it does.

It needs no GPU, and nothing but the framework: python nvidia_libraries.py tensorflow
"""

import ctypes
import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

# These come with the node's driver.
DRIVER = ("libcuda.so", "libnvidia-ml.so")


def asked_by_tensorflow():
    """TensorFlow opens each by name when it looks for GPUs, and uses none unless all load."""
    import tensorflow as tf

    build = tf.sysconfig.get_build_info()
    cuda = build["cuda_version"].partition(".")[0]
    versions = dict.fromkeys(("cudart", "cublas", "cublasLt", "cusparse", "cupti", "nvrtc"), cuda)
    versions |= {"cudnn": build["cudnn_version"].partition(".")[0], "cufft": "11", "cusolver": "11", "nccl": "2"}
    return [f"lib{name}.so.{version}" for name, version in versions.items()]


def asked_by_torch():
    """Those that its CUDA libraries are linked to. Importing it has to find them."""
    import torch  # noqa: F401

    names = set()
    for path in Path(find_spec("torch").origin).parent.glob("lib/lib*cuda*.so"):
        linked = subprocess.run(["ldd", path], capture_output=True, text=True, check=True).stdout
        names.update(re.findall(r"^\s*(lib(?:cu|nv|nccl)\S+) =>", linked, re.MULTILINE))
    return sorted(name for name in names if not name.startswith(DRIVER))


def why_not(name):
    try:
        ctypes.CDLL(name)
    except OSError as error:
        return str(error)
    return None


if __name__ == "__main__":
    asked = asked_by_torch() if sys.argv[1] == "torch" else asked_by_tensorflow()
    print(json.dumps({name: why_not(name) for name in asked}))
