"""The training processes of one machine: all the workers on a laptop, and one of them in a pod."""

from collections.abc import Mapping, Sequence

from shardline.compute import process
from shardline.compute.machine import cores
from shardline.errors import ShardlineError
from shardline.training import cuda
from shardline.training.assignment import Assignment, Seat
from shardline.training.checkpoint import Checkpoint


class LostWorkerError(ShardlineError):
    """A worker crashed, was killed or stopped answering."""


def run_workers(
    assignment: Assignment,
    workers: Sequence[int],
    addresses: Sequence[str],
    *,
    environment: Mapping[str, str] = {},
    quiet: bool = True,
) -> Checkpoint | None:
    """Returns the last checkpoint if worker 0 is among them."""
    settings = assignment.settings
    # TensorFlow drives all of a worker's devices from one process. PyTorch wants a process for each.
    each = settings.devices_per_worker if settings.framework == "torch" else 1
    here = [(worker, device) for worker in workers for device in range(each)]
    gpus, threads = settings.gpus_per_worker // each, max(1, cores() // len(here))
    calls = {}
    for index, (worker, device) in enumerate(here):
        own = range(index * gpus, (index + 1) * gpus)
        seat = Seat(worker * each + device, settings.workers * each, tuple(addresses), own, len(here) * gpus, threads)
        calls[f"worker {worker}" + (f" (device {device})" if each > 1 else "")] = (assignment, seat)
    patience = process.Patience(settings.start_timeout, settings.stall_timeout)
    environment = {**environment, **cuda.loader_environment(settings)}
    try:
        return process.call_together(
            "shardline.training.loop:work", calls, environment=environment, patience=patience, quiet=quiet
        )[0]
    except ShardlineError as error:
        if type(error) is ShardlineError:  # Its subclasses name causes that a restart would not mend.
            raise LostWorkerError(str(error)) from None
        raise
