"""The driver's share of ingest, validate and transform, on a source of very many partitions.

A task's time is that within `BeamJob.work` and `BeamJob.collect`, which are what a cluster's workers run. All else
from the start of the run to its end is the driver's, the imports of the steps included. The partitions are tiny, so
that tasks are short and the share is far above that of a real source. The driver's seconds do not depend on their size.
"""

import argparse
import json
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.csv
from measuring import measure
from shapes import table

import shardline
from shardline.compute.beam_tasks import BeamJob

ROWS_PER_PARTITION = 100
COLUMNS = 5


class TaskClock:
    """The CPU time of all tasks, and the wall time during which at least one runs."""

    def __init__(self) -> None:
        self.cpu = 0.0
        self.wall = 0.0
        self._running = 0
        self._busy_since = 0.0
        self._lock = threading.Lock()

    def timed(self, stage: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            self._start()
            cpu_before = time.thread_time()
            result = stage(*arguments)
            self._finish(time.thread_time() - cpu_before)
            return result

        return run

    def _start(self) -> None:
        with self._lock:
            if not self._running:
                self._busy_since = time.monotonic()
            self._running += 1

    def _finish(self, cpu: float) -> None:
        with self._lock:
            self.cpu += cpu
            self._running -= 1
            if not self._running:
                self.wall += time.monotonic() - self._busy_since


def run_timed(pipeline_file: Path) -> None:
    """Run the three steps in this process, and print what they took."""
    clock = TaskClock()
    BeamJob.work = clock.timed(BeamJob.work)
    BeamJob.collect = clock.timed(BeamJob.collect)
    cpu_before = time.process_time()
    started = time.monotonic()
    run = shardline.run(pipeline_file, until="transform")
    cpu = time.process_time() - cpu_before
    wall = time.monotonic() - started
    times = {
        "partitions": run.steps["ingest"].manifest.details["partitions"],
        "cpu": cpu,
        "wall": wall,
        "driver_cpu": cpu - clock.cpu,
        "driver_wall": wall - clock.wall,
    }
    print(json.dumps(times))


def write_pipeline(folder: Path, partitions: int) -> Path:
    """Its source is one file, since small files would share their tasks."""
    source = folder / "rows.csv"
    pyarrow.csv.write_csv(table(partitions * ROWS_PER_PARTITION, COLUMNS), source)
    partition_size = source.stat().st_size // partitions
    pipeline = {"name": "driver", "source": {"uri": source.name, "partition_size": partition_size}, "label": "y"}
    file = folder / "pipeline.yaml"
    file.write_text(json.dumps(pipeline))
    return file


def print_row(partitions: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        cost = measure([sys.executable, __file__, "--run", write_pipeline(Path(scratch), partitions)])
    times = json.loads(cost.output.splitlines()[-1])
    cells = [
        f"{times['partitions']:,}",
        f"{times['driver_cpu']:.1f}",
        f"{times['driver_cpu'] / times['cpu']:.1%}",
        f"{times['driver_wall']:.1f}",
        f"{times['driver_wall'] / times['wall']:.1%}",
        f"{cost.memory:.2f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", nargs="+", type=int, default=[3000, 30_000])
    parser.add_argument("--run", type=Path, help="Run one pipeline file in this process.")
    arguments = parser.parse_args()
    if arguments.run:
        run_timed(arguments.run)
        return
    print("| partitions | driver's CPU s | of all CPU | s with no task running | of the wall time | peak GB |")
    print("| --- " * 6 + "|")
    for partitions in arguments.partitions:
        print_row(partitions)


if __name__ == "__main__":
    main()
