"""Prints, as JSON, each NVIDIA library that a framework asks for and why it does not load, or null if it does.

It needs no GPU, and nothing but the framework: python nvidia_libraries.py tensorflow
"""

import ctypes
import json
import mmap
import re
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
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            # The names of the libraries that a file needs are near its start.
            names.update(re.findall(rb"\0(lib(?:cu|nv|nccl)[\w-]*\.so\.\d+)(?=\0)", content[: 2**25]))
    return sorted(name.decode() for name in names if not name.decode().startswith(DRIVER))


def why_not(name):
    try:
        ctypes.CDLL(name)
    except OSError as error:
        return str(error)
    return None


if __name__ == "__main__":
    asked = asked_by_torch() if sys.argv[1] == "torch" else asked_by_tensorflow()
    print(json.dumps({name: why_not(name) for name in asked}))
