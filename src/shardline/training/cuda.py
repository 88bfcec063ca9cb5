"""Letting a worker's framework find NVIDIA's libraries."""

import os
from importlib.util import find_spec
from pathlib import Path

from shardline.spec.train import TrainSettings

# Where GKE mounts the node's driver.
_DRIVER_FOLDER = "/usr/local/nvidia/lib64"


def loader_environment(settings: TrainSettings) -> dict[str, str]:
    """The variables with which to start a worker's process. The loader reads its path only at the start."""
    if not settings.gpus_per_worker:
        return {}
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    # PyTorch finds its wheels by itself. TensorFlow misses cusolver's, and then uses no GPU.
    if settings.framework == "tensorflow":
        folders += _wheel_folders()
    folders.append(_DRIVER_FOLDER)
    return {"LD_LIBRARY_PATH": os.pathsep.join(folder for folder in folders if folder)}


def _wheel_folders() -> list[str]:
    package = find_spec("nvidia")
    if package is None:
        return []
    roots = package.submodule_search_locations or ()
    return sorted(str(folder) for root in roots for folder in Path(root).glob("*/lib"))
