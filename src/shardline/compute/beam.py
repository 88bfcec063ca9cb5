"""The two shapes of Beam graph that the data steps use: a map, and a shuffle through storage.

Beam's elements are small descriptors. Rows and summaries move as Arrow tables in files under `scratch`, so
no runner holds data in proportion to the rows. The graphs use only Create, ParDo and GroupByKey, and end in
one terminal, which is what DaskRunner needs. Tasks may be run twice, so they must be deterministic.
"""

import itertools
import json
import logging
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

import pyarrow as pa

from shardline import errors, progress
from shardline.compute import machine, startup
from shardline.compute.beam_workers import Requirements
from shardline.spec.beam import BeamSettings
from shardline.store import failures, files
from shardline.store.artifact import digest

T = TypeVar("T")
Json = Any
Emit = Callable[[str, pa.Table], None]

_RESULT, _FAILURE, _PIECE = "result", "failure", "piece"
_MOST_THREADS, _MEMORY_PER_THREAD = 8, 700_000_000
# Tasks finished in this process, by job. Only local workers can be seen to progress.
_finished: dict[str, Iterator[int]] = {}


@dataclass(frozen=True)
class Beam:
    settings: BeamSettings
    scratch: str

    def map(self, activity: str, tasks: Sequence[T], work: Callable[[T], Json]) -> list[Json]:
        """Run `work` on each task. Returns the results in the order of the tasks."""
        return self._run(activity, tasks, partial(_without_emit, work), None)[0]

    def shuffle(
        self,
        activity: str,
        tasks: Sequence[T],
        scatter: Callable[[T, Emit], Json],
        gather: Callable[[str, Iterator[pa.Table]], Json],
        keys: int = 0,
    ) -> tuple[list[Json], dict[str, Json]]:
        """Run `scatter` on each task, then `gather` on the tables that were emitted under each key.

        A key's tables arrive in the order of their tasks, and all of them: if a task fails, nothing is gathered.
        `keys` is their expected number, for progress.
        Returns the results of `scatter` in order, and those of `gather` by key.
        """
        return self._run(activity, tasks, scatter, gather, keys)

    def _run(
        self, activity: str, tasks: Sequence[Any], scatter: Any, gather: Any, keys: int = 0
    ) -> tuple[list[Json], dict[str, Json]]:
        if not tasks:
            return [], {}
        folder = files.join(self.scratch, uuid.uuid4().hex)
        requirements = None if self.settings.is_local else Requirements(files.join(folder, "running"))
        job = _Job(activity, len(tasks) + keys, folder, scatter, gather, requirements)
        _finished[job.folder] = itertools.count(1)
        progress.update(activity, 0, job.total)
        try:
            if requirements:
                files.write(requirements.token, b"")
            self.run_graph(partial(_build, job, tasks))
            records = files.read_json(job.results)
        except Exception as error:
            raise _unwrapped(error) from None
        finally:
            del _finished[job.folder]
            with suppress(Exception):  # The store may be what failed.
                files.remove(job.folder)
        if records is None:
            raise errors.ShardlineError(f"Beam's workers left no result at {job.folder}; can they reach the root?")
        records.sort(key=lambda record: (isinstance(record[1], str), record[1]))
        for kind, _, content in records:
            if kind == _FAILURE:
                raise errors.from_data(content)
        mapped = [content for _, name, content in records if isinstance(name, int)]
        return mapped, {name: content for _, name, content in records if isinstance(name, str)}

    def run_graph(self, build: Callable[[Any], object]) -> None:
        """Run the graph that `build` adds to an empty Beam pipeline. It is called again if the job is resubmitted."""
        import_beam(self.settings.is_local)
        from shardline.compute import beam_runner

        beam_runner.run(self.settings, self._default_options(), build)

    def _default_options(self) -> dict[str, str]:
        if self.settings.is_local:
            # `in_memory` runs its workers in threads too, and unlike `multi_threading` it opens no ports.
            workers = self.settings.workers or threads(machine.cores(), machine.memory())
            return {"direct_running_mode": "in_memory", "direct_num_workers": str(workers)}
        if self.settings.is_dask and "dask_npartitions" not in self.settings.options:
            return {"dask_partition_size": "1"}
        return {}


def _build(job: "_Job", tasks: Sequence[Any], pipeline: Any) -> None:
    beam = import_beam()
    # Each task gets a key of its own, or runners that fuse Create into the next stage would use one worker.
    records = (
        pipeline
        | "Tasks" >> beam.Create(list(enumerate(tasks)), reshuffle=False)
        | "Spread" >> beam.GroupByKey()
        | "Work" >> beam.FlatMap(job.work)
    )
    if job.gather:
        records = records | "Shuffle" >> beam.GroupByKey() | "Gather" >> beam.FlatMap(job.collect)
    records | "Results" >> beam.GroupByKey() | "Finish" >> beam.Map(job.finish)


def _unwrapped(error: BaseException) -> BaseException:
    """A local runner hands a task's error on as a new one, mostly a RuntimeError, with its stage in the text."""
    while "[while running" in str(error) and error.__context__:
        error = error.__context__
    return error


def threads(cores: int, memory: int) -> int:
    """A pod often has a limit on its memory and none on its cores."""
    return max(1, min(cores, memory // _MEMORY_PER_THREAD, _MOST_THREADS))


def import_beam(local: bool = True) -> Any:
    """Import Beam, which is slow, so only steps with work to do pay for it."""
    if "apache_beam" not in sys.modules and local:
        with startup.beams_clients_hidden():
            import_module("apache_beam")
    logging.getLogger("apache_beam.runners.portability.fn_api_runner").setLevel(logging.ERROR)
    return import_module("apache_beam")


@dataclass(frozen=True)
class _Job:
    """What travels to the workers. Elements are (key, JSON text) pairs, which every runner can encode."""

    activity: str
    total: int
    folder: str
    scatter: Callable[[Any, Emit], Json]
    gather: Callable[[str, Iterator[pa.Table]], Json] | None
    requirements: Requirements | None
    """None if the workers are threads of the step's process."""

    @property
    def results(self) -> str:
        return files.join(self.folder, "results.json")

    @property
    def _failure(self) -> str:
        return files.join(self.folder, "failure.json")

    def work(self, element: tuple[int, Iterable[Any]]) -> list[tuple[str, str]]:
        index, (task,) = element
        return self._once(f"task {index}", partial(self._scatter, index, task))

    def collect(self, element: tuple[str, Iterable[str]]) -> list[tuple[str, str]]:
        name, contents = element
        if name == _RESULT:
            return [(_RESULT, content) for content in contents]
        return self._once(name, partial(self._gather, name.removeprefix(f"{_PIECE}:"), contents))

    def finish(self, element: tuple[str, Iterable[str]]) -> None:
        if self.requirements:
            self.requirements.check()
        files.write(self.results, f"[{','.join(element[1])}]".encode())

    def _once(self, name: str, work: Callable[[], list[tuple[str, str]]]) -> list[tuple[str, str]]:
        """The elements that `work` gives. They are stored, because a cluster that loses a worker starts over."""
        if self.requirements is None:
            return work()
        self.requirements.check()
        stored = files.join(self.folder, f"{digest(name)}.json")
        elements = files.read_json(stored)
        if elements is None:
            elements = work()
            files.write(stored, json.dumps(elements).encode())
        return [(key, content) for key, content in elements]

    def _scatter(self, index: int, task: Any) -> list[tuple[str, str]]:
        if self.gather is None:
            return [self._guarded(index, partial(self.scatter, task, _refuse))]
        pieces: list[tuple[str, str]] = []
        with files.open_to_write(self._spill(index)) as spill:

            def emit(key: str, table: pa.Table) -> None:
                start = spill.tell()
                spill.write(_serialize(table))
                pieces.append((f"{_PIECE}:{key}", json.dumps([index, start, spill.tell()])))

            result = self._guarded(index, partial(self.scatter, task, emit))
        if json.loads(result[1])[0] == _FAILURE:
            files.write(self._failure, result[1].encode())
        return [*pieces, result]

    def _gather(self, key: str, contents: Iterable[str]) -> list[tuple[str, str]]:
        assert self.gather
        with suppress(FileNotFoundError):
            return [(_RESULT, files.read(self._failure).decode())]
        pieces = sorted(json.loads(content) for content in contents)
        tables = (
            pa.ipc.open_stream(files.read(self._spill(index), start, end)).read_all() for index, start, end in pieces
        )
        return [self._guarded(key, partial(self.gather, key, tables))]

    def _spill(self, index: int) -> str:
        return files.join(self.folder, f"{index}.arrows")

    def _guarded(self, name: int | str, work: Callable[[], Json]) -> tuple[str, str]:
        """Our own errors travel as results: runners would retry them, and wrap them beyond recognition."""
        if self.requirements is None and self.folder not in _finished:
            raise CancelledError  # Another task has failed, or the user has interrupted.
        try:
            with failures.explained():
                record = [_RESULT, name, work()]
        except errors.ShardlineError as error:
            record = [_FAILURE, name, errors.as_data(error)]
        counter = _finished.get(self.folder)
        if counter:
            progress.update(self.activity, min(next(counter), self.total), self.total)
        return _RESULT, json.dumps(record)


def _serialize(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _without_emit(work: Callable[[Any], Json], task: Any, emit: Emit) -> Json:
    return work(task)


def _refuse(key: str, table: pa.Table) -> None:
    raise AssertionError("a map has nowhere to emit to")
