"""These run wherever there is an NVIDIA GPU, and need the frameworks' CUDA builds."""

import shutil
import subprocess

import pytest
from support.training import train, write_shards


def count_gpus():
    if not shutil.which("nvidia-smi"):
        return 0
    listed = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout
    return sum(line.startswith("GPU ") for line in listed.splitlines())


@pytest.mark.parametrize("framework", ["tensorflow", "torch"])
@pytest.mark.parametrize(
    ("workers", "gpus", "precision"),
    [(1, 1, "float32"), (1, 1, "mixed_float16"), (1, 2, "float32"), (2, 1, "mixed_float16"), (2, 2, "float32")],
)
def test_gpus_match_the_cpu(tmp_path, framework, workers, gpus, precision):
    if count_gpus() < workers * gpus:
        pytest.skip("needs more GPUs than this machine has")
    shards = write_shards(tmp_path, [150, 3, 88])
    done = train(shards, tmp_path, framework=framework, workers=workers, gpus_per_worker=gpus, precision=precision)
    done.assert_equal_on(workers * gpus if framework == "torch" else workers)
    # Even float32 is multiplied with TF32's ten bits on recent GPUs.
    assert done.losses[-1] == pytest.approx(train(shards, tmp_path, framework=framework).losses[-1], abs=0.02)
