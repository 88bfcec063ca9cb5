"""Setting up a worker's devices, and the TensorFlow strategy that joins them to those of the other workers."""

import json
import os
from typing import Any

import tensorflow as tf

from shardline.spec.train import TrainSettings
from shardline.training.assignment import Worker

_OLDEST_DRIVER = 525


def make_strategy(settings: TrainSettings, worker: Worker) -> Any:
    """It must be called before TensorFlow has run anything."""
    on_gpus = bool(worker.gpus)
    devices = _set_up_devices(settings, worker)
    if worker.processes == 1:
        if len(devices) == 1:
            return tf.distribute.get_strategy()
        return tf.distribute.MirroredStrategy(devices, None if on_gpus else tf.distribute.ReductionToOneDevice())

    task = {"type": "worker", "index": worker.rank}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": worker.addresses}, "task": task})
    if settings.logical_devices > 1:
        _use_logical_devices(devices)
    implementations = tf.distribute.experimental.CommunicationImplementation
    implementation = implementations.NCCL if on_gpus else implementations.RING
    options = tf.distribute.experimental.CommunicationOptions(implementation=implementation)
    return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)


def _set_up_devices(settings: TrainSettings, worker: Worker) -> list[str]:
    """Returns their names."""
    machine_gpus = tf.config.list_physical_devices("GPU")
    worker.check_gpus(len(machine_gpus), "TensorFlow", "tensorflow[and-cuda]", _OLDEST_DRIVER)
    gpus = [machine_gpus[index] for index in worker.gpus]
    tf.config.set_visible_devices(gpus, "GPU")
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    if not gpus:
        tf.config.experimental.enable_op_determinism()
        logical_devices = [tf.config.LogicalDeviceConfiguration()] * settings.logical_devices
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], logical_devices)
    tf.config.threading.set_intra_op_parallelism_threads(worker.threads)

    kind = "GPU" if gpus else "CPU"
    return [f"{kind}:{index}" for index in range(settings.devices_per_worker)]


def _use_logical_devices(devices: list[str]) -> None:
    """MultiWorkerMirroredStrategy has no public way to take several devices that are not GPUs.

    So this replaces a private method, within the bound on TensorFlow's version. Only a rehearsal with several workers
    and `logical_devices` comes here, and tests/long/test_tensorflow_workers.py runs one.
    """
    from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended

    def local_devices(self: Any, resolver: Any, worker_device: str) -> tuple[tuple[str, ...], str]:
        return tuple(f"{worker_device}/device:{name}" for name in devices), "CPU"

    CollectiveAllReduceExtended._initialize_local_devices = local_devices
