"""What a worker with GPUs finds on the loader's path. tests/cluster loads the real libraries in the images."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.training import train, write_shards

from shardline import InputError
from shardline.spec.train import TrainSettings
from shardline.training import cuda


@pytest.mark.slow
def test_a_worker_is_started_with_the_wheels_on_its_path(tmp_path, monkeypatch):
    folder = tmp_path / "site/nvidia/cusolver/lib"
    folder.mkdir(parents=True)
    shutil.copy(np.random.mtrand.__file__, folder / "libstandin.so.11")
    # It runs in the worker's process before the framework does.
    (tmp_path / "site/sitecustomize.py").write_text(
        f"import ctypes; ctypes.CDLL('libstandin.so.11'); open({str(tmp_path / 'loaded')!r}, 'w')"
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    with pytest.raises(InputError, match="this machine needs 64 GPUs"):
        train(write_shards(tmp_path, [128]), tmp_path, gpus_per_worker=64, batch_size=128)
    assert (tmp_path / "loaded").exists()


@pytest.mark.parametrize("framework", ["tensorflow", "torch"])
def test_the_users_own_folders_come_first_and_gkes_driver_is_found(monkeypatch, framework):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/mine")
    path = cuda.loader_environment(TrainSettings(framework=framework, gpus_per_worker=1))["LD_LIBRARY_PATH"]
    folders = [Path(folder) for folder in path.split(":")]
    assert (folders[0], folders[-1]) == (Path("/opt/mine"), Path("/usr/local/nvidia/lib64"))
    assert cuda.loader_environment(TrainSettings(framework=framework)) == {}
