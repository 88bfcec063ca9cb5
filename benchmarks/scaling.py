"""The click-log job through transform on a Dask cluster of one worker and of two, each with a core of its own.

The cluster has done its imports when the clock starts, as a standing one has. The scheduler and the step's own
process may use any core, so on a machine with only two they compete with two workers, and not with one.
"""

import argparse
import importlib
import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import click_log
import psutil
from distributed import Client, LocalCluster, Worker, WorkerPlugin
from measuring import Cost, measure

OUT = click_log.WORK / "scaling"
IMPORTED_BY_THE_CLUSTER = (
    "apache_beam.runners.dask.dask_runner",
    "dask.bag",
    "shardline.steps.ingest",
    "shardline.steps.validate",
    "shardline.steps.transform",
)


@dataclass(frozen=True)
class Run:
    step: Cost
    """Of the step's own process."""
    worker_cpu: float
    tasks: list[tuple[float, float]]
    """When each of Dask's tasks started and stopped."""

    @property
    def idle_share(self) -> float:
        """The share of the wall time in which no worker ran a task."""
        busy = 0.0
        covered_until = 0.0
        for start, stop in sorted(self.tasks):
            busy += max(0, stop - max(start, covered_until))
            covered_until = max(covered_until, stop)
        return 1 - busy / self.step.wall


class TaskTimes(WorkerPlugin):
    """Notes when each task ran. Dask's own record shifts the times by a guess at the clocks' difference."""

    name = "task-times"

    def setup(self, worker: Worker) -> None:
        self.spans: list[tuple[float, float]] = []
        self._starts: dict[object, float] = {}

    def transition(self, key: object, start: str, finish: str, **details: object) -> None:
        if finish == "executing":
            self._starts[key] = time.time()
        elif key in self._starts:
            self.spans.append((self._starts.pop(key), time.time()))


def task_times(dask_worker: Worker) -> list[tuple[float, float]]:
    return dask_worker.plugins[TaskTimes.name].spans


def confine_to(core: int) -> None:
    """Runs in a worker. Affinity is set for each thread, and a new one inherits it."""
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, {core})


def cpu_of(client: Client) -> float:
    return sum(times.user + times.system for times in client.run(os.times).values())


@contextmanager
def cluster_on(cores: list[int]) -> Iterator[Client]:
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": None}
    with LocalCluster(n_workers=len(cores), threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        for address, core in zip(client.nthreads(), cores, strict=True):
            client.run(confine_to, core, workers=[address])
        for module in IMPORTED_BY_THE_CLUSTER:
            import_module(module)  # The scheduler is in this process, and unpickles each graph.
            client.run(import_module, module)
        client.register_plugin(TaskTimes())
        yield client


def import_module(name: str) -> None:
    importlib.import_module(name)


def run_on(cores: list[int], source: Path) -> Run:
    OUT.mkdir()
    file = OUT / "pipeline.yaml"
    try:
        with cluster_on(cores) as client:
            beam = {"runner": "DaskRunner", "options": {"dask_client_address": client.scheduler.address}}
            settings = click_log.pipeline(source, click_log.FEATURES, shards={"format": "parquet"}, beam=beam)
            file.write_text(json.dumps(settings))
            cpu_before = cpu_of(client)
            step = measure([sys.executable, "-m", "shardline", "run", file, "--until", "transform"])
            tasks = [span for spans in client.run(task_times).values() for span in spans]
            return Run(step, cpu_of(client) - cpu_before, tasks)
    finally:
        shutil.rmtree(OUT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise SystemExit("two workers need two cores")
    click_log.WORK.mkdir(exist_ok=True)
    shutil.rmtree(OUT, ignore_errors=True)
    source = click_log.generated("click-log", options.rows)

    print("| workers | wall s | speed | no worker busy | the workers' CPU s | the step's CPU s | Dask's tasks |")
    print("|" + " --- |" * 7)
    runs = []
    for workers in (1, 2):
        run = run_on(cores[:workers], source)
        runs.append(run)
        speed = runs[0].step.wall / run.step.wall
        times = f"{run.step.wall:.1f} | {speed:.2f} | {run.idle_share:.0%} | {run.worker_cpu:.1f} | {run.step.cpu:.1f}"
        print(f"| {workers} | {times} | {len(run.tasks):,} |", flush=True)


if __name__ == "__main__":
    main()
