"""The two shapes of Beam graph that the data steps use: a map, and a shuffle through storage.

Beam's elements are small descriptors. Rows and summaries move as Arrow tables in files under `scratch`, so
no runner holds data in proportion to the rows. The graphs use only Create, ParDo and GroupByKey, and end in
one terminal, which is what DaskRunner needs. Tasks may be run twice, so they must be deterministic.
"""

import logging
import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

from shardline import errors
from shardline.compute import beam_threads, machine, startup
from shardline.compute.beam_tasks import BeamJob, Emit, Gather, Json, Report, Scatter
from shardline.compute.beam_workers import Requirements
from shardline.spec.beam import BeamSettings
from shardline.store import files

__all__ = ["Beam", "Emit", "Json", "import_beam", "threads"]

T = TypeVar("T")

_MOST_THREADS = 8
_MEMORY_PER_THREAD = 700_000_000


@dataclass(frozen=True)
class Beam:
    """Runs a step's graphs on the runner that the settings name."""

    settings: BeamSettings
    scratch: str

    def map(self, activity: str, tasks: Sequence[T], work: Callable[[T], Json]) -> list[Json]:
        """Run `work` on each task. Returns the results in the order of the tasks."""
        results, _ = self._run(activity, tasks, partial(_without_emit, work), gather=None)
        return results

    def shuffle(
        self,
        activity: str,
        tasks: Sequence[T],
        scatter: Callable[[T, Emit], Json],
        gather: Gather,
        keys: int = 0,
    ) -> tuple[list[Json], dict[str, Json]]:
        """Run `scatter` on each task, then `gather` on the tables that were emitted under each key.

        A key's tables arrive in the order of their tasks, and all of them: if a task fails, nothing is gathered.
        `keys` is their expected number, for progress.
        Returns the results of `scatter` in order, and those of `gather` by key.
        """
        return self._run(activity, tasks, scatter, gather, keys)

    def _run(
        self, activity: str, tasks: Sequence[Any], scatter: Scatter, gather: Gather | None, keys: int = 0
    ) -> tuple[list[Json], dict[str, Json]]:
        if not tasks:
            return [], {}
        folder = files.join(self.scratch, uuid.uuid4().hex)
        requirements = None if self.settings.in_process else Requirements(files.join(folder, "running"))
        job = BeamJob(activity, len(tasks) + keys, folder, scatter, gather, requirements)
        try:
            with job.running():
                if self.settings.in_threads:
                    beam_threads.run(job, tasks, self._local_workers())
                else:
                    self.run_graph(partial(_build, job, tasks, self.settings.is_dask))
                reports = files.read_json(job.reports_uri)
        except Exception as error:
            raise _unwrapped(error) from None
        if reports is None:
            raise errors.ShardlineError(f"Beam's workers left no result at {job.folder}; can they reach the root?")
        return _results([Report(*fields) for fields in reports])

    def run_graph(self, build: Callable[[Any], object]) -> None:
        """Run the graph that `build` adds to an empty Beam pipeline. It is called again if the job is resubmitted."""
        import_beam(with_clients=not self.settings.is_local and not self.settings.is_dask)
        from shardline.compute import beam_runner

        beam_runner.run(self.settings, self._default_options(), build)

    def _local_workers(self) -> int:
        return self.settings.workers or threads(machine.cores(), machine.memory())

    def _default_options(self) -> dict[str, str]:
        if self.settings.is_local:
            # `in_memory` runs its workers in threads too, and unlike `multi_threading` it opens no ports.
            return {"direct_running_mode": "in_memory", "direct_num_workers": str(self._local_workers())}
        if self.settings.is_dask and "dask_npartitions" not in self.settings.options:
            return {"dask_partition_size": "1"}
        return {}


def _build(job: BeamJob, tasks: Sequence[Any], on_dask: bool, pipeline: Any) -> None:
    beam = import_beam()
    if on_dask:  # It gives each element a partition. Grouping would take many tasks, and leave the partitions uneven.
        spread = pipeline | "Tasks" >> beam.Create([(index, [task]) for index, task in enumerate(tasks)])
    else:
        # Each task gets a key of its own, or runners that fuse Create into the next stage would use one worker.
        keyed = pipeline | "Tasks" >> beam.Create(list(enumerate(tasks)), reshuffle=False)
        spread = keyed | "Spread" >> beam.GroupByKey()
    records = spread | "Work" >> beam.FlatMap(job.work)
    if job.gather:
        records = records | "Shuffle" >> beam.GroupByKey() | "Gather" >> beam.FlatMap(job.collect)
    if on_dask:
        from shardline.compute.beam_dask import InOnePartition

        records = records | InOnePartition()
    records | "Results" >> beam.GroupByKey() | "Finish" >> beam.Map(job.finish)


def _results(reports: list[Report]) -> tuple[list[Json], dict[str, Json]]:
    """The tasks' results in their order, and the gathered ones by key. Of several failures, the first is raised."""
    of_tasks = sorted((report for report in reports if isinstance(report.name, int)), key=lambda report: report.name)
    of_keys = sorted((report for report in reports if isinstance(report.name, str)), key=lambda report: report.name)
    for report in [*of_tasks, *of_keys]:
        if report.failed:
            raise errors.from_data(report.content)
    return [report.content for report in of_tasks], {str(report.name): report.content for report in of_keys}


def _unwrapped(error: BaseException) -> BaseException:
    """A task's own error. A local runner wraps it in one that only the name of a stage in its text tells apart."""
    while "[while running" in str(error) and error.__context__:
        error = error.__context__
    return error


def threads(cores: int, memory: int) -> int:
    """How many local workers to start. Memory counts, since a pod often has a limit on that and none on its cores."""
    return max(1, min(cores, memory // _MEMORY_PER_THREAD, _MOST_THREADS))


def import_beam(with_clients: bool = False) -> Any:
    """Import Beam, which is slow, so only steps with work to do pay for it. Only some runners use its cloud clients."""
    if "apache_beam" not in sys.modules and not with_clients:
        with startup.beams_clients_hidden():
            import_module("apache_beam")
    logging.getLogger("apache_beam.runners.portability.fn_api_runner").setLevel(logging.ERROR)
    return import_module("apache_beam")


def _without_emit(work: Callable[[Any], Json], task: Any, emit: Emit) -> Json:
    return work(task)
