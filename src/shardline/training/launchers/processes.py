"""The training processes of one machine: all the workers on a laptop, and one of them in a pod."""

from collections.abc import Mapping, Sequence
from itertools import product

from shardline.compute import process
from shardline.compute.machine import cores
from shardline.errors import ShardlineError
from shardline.training import cuda
from shardline.training.assignment import Assignment, Worker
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
    """Run the workers of these numbers to their end. Returns the last checkpoint if worker 0 is among them."""
    settings = assignment.settings
    calls = {name: (assignment, worker) for name, worker in _processes(assignment, workers, addresses).items()}
    # A trial may be silent for long. If it has workers of its own, those are watched.
    patience = None if assignment.independent else process.Patience(settings.start_timeout, settings.stall_timeout)
    is_keras_on_cpu = settings.framework == "tensorflow" and not settings.gpus_per_worker and not assignment.independent
    try:
        results = process.call_together(
            assignment.work,
            calls,
            environment={**environment, **cuda.loader_environment(settings)},
            patience=patience,
            quiet=quiet,
            replacements=settings.restarts if assignment.independent else 0,
            library="keras" if is_keras_on_cpu else None,
        )
    except ShardlineError as error:
        # The other subclasses name causes that a restart would not mend.
        if type(error) in (ShardlineError, process.StalledError):
            raise LostWorkerError(str(error)) from None
        raise
    return results[0]


def _processes(assignment: Assignment, workers: Sequence[int], addresses: Sequence[str]) -> dict[str, Worker]:
    """The processes to start on this machine, by what messages call them. They share its GPUs and cores evenly."""
    settings = assignment.settings
    # TensorFlow drives all of a worker's devices from one process. PyTorch wants a process for each.
    per_worker = settings.devices_per_worker if settings.framework == "torch" and not assignment.independent else 1
    count = len(workers) * per_worker
    gpus_per_process = settings.gpus_per_worker // per_worker

    processes = {}
    for index, (worker, device) in enumerate(product(workers, range(per_worker))):
        name = f"worker {worker} (device {device})" if per_worker > 1 else f"worker {worker}"
        first_gpu = assignment.first_gpu + index * gpus_per_process
        processes[name] = Worker(
            rank=worker * per_worker + device,
            processes=settings.workers * per_worker,
            addresses=tuple(addresses),
            gpus=range(first_gpu, first_gpu + gpus_per_process),
            gpus_on_machine=assignment.first_gpu + count * gpus_per_process,
            threads=max(1, (assignment.threads or cores()) // count),
        )
    return processes
