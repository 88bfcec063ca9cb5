"""What a Beam worker does for a map or a shuffle: the functions that `beam.py` wires into a graph.

Beam's elements are pairs of a key and JSON text, which every runner can encode. A report, which tells how one task
or one gathering ended, travels under one key to the end of the graph. A piece, which tells where an emitted table
lies in its task's spill file, travels under the key that it was emitted with.
"""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from shardline import errors, progress
from shardline.compute.beam_workers import Requirements
from shardline.store import failures, files
from shardline.store.artifact import digest

Json = Any
Emit = Callable[[str, pa.Table], None]
Scatter = Callable[[Any, Emit], Json]
Gather = Callable[[str, Iterator[pa.Table]], Json]
Element = tuple[str, str]

_REPORT_KEY = "report"
_PIECE_PREFIX = "piece:"

_finished_counts: dict[str, Iterator[int]] = {}
"""For each job that this process is waiting for, by its folder. Only local workers can be seen to progress."""


class Report(NamedTuple):
    name: int | str
    """A task's index, or the key that was gathered."""
    failed: bool
    content: Json
    """The result, or the error as `errors.as_data` gives it."""

    def as_element(self) -> Element:
        return _REPORT_KEY, json.dumps(self)


@dataclass(frozen=True)
class BeamJob:
    """One map or shuffle. It travels to the workers."""

    activity: str
    total: int
    folder: str
    scatter: Scatter
    gather: Gather | None
    """None for a map."""
    requirements: Requirements | None
    """None if the workers are threads of the step's process."""

    @property
    def reports_uri(self) -> str:
        return files.join(self.folder, "results.json")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around the wait for the graph, in the step's process. Tasks that start after it do nothing."""
        _finished_counts[self.folder] = itertools.count(1)
        try:
            progress.update(self.activity, 0, self.total)
            if self.requirements:
                files.write(self.requirements.token, b"")
            yield
        finally:
            del _finished_counts[self.folder]
            with suppress(Exception):  # The store may be what failed.
                files.remove(self.folder)

    def work(self, group: tuple[int, Iterable[Any]]) -> list[Element]:
        """The first stage: run one task."""
        index, (task,) = group
        return self._once(f"task {index}", partial(self._scatter, index, task))

    def collect(self, group: tuple[str, Iterable[str]]) -> list[Element]:
        """A shuffle's second stage: gather the pieces of one key, and pass the tasks' reports on."""
        key, contents = group
        if key == _REPORT_KEY:
            return [(_REPORT_KEY, report) for report in contents]
        return self._once(key, partial(self._gather, key.removeprefix(_PIECE_PREFIX), contents))

    def finish(self, group: tuple[str, Iterable[str]]) -> None:
        """The last stage: write all reports to one file, for the step to read."""
        _, reports = group
        if self.requirements:
            self.requirements.check()
        files.write(self.reports_uri, f"[{','.join(reports)}]".encode())

    @property
    def _failure_uri(self) -> str:
        return files.join(self.folder, "failure.json")

    def _spill_uri(self, index: int) -> str:
        return files.join(self.folder, f"{index}.arrows")

    def _once(self, name: str, work: Callable[[], list[Element]]) -> list[Element]:
        """The elements that `work` gives. They are stored, because a cluster that loses a worker starts over."""
        if self.requirements is None:
            return work()
        self.requirements.check()
        uri = files.join(self.folder, f"{digest(name)}.json")
        elements = files.read_json(uri)
        if elements is None:
            elements = work()
            files.write(uri, json.dumps(elements).encode())
        return [(key, content) for key, content in elements]

    def _scatter(self, index: int, task: Any) -> list[Element]:
        if self.gather is None:
            return [self._report(index, partial(self.scatter, task, _refuse_table)).as_element()]

        pieces: list[Element] = []
        with files.open_to_write(self._spill_uri(index)) as spill:

            def emit(key: str, table: pa.Table) -> None:
                start = spill.tell()
                spill.write(_serialize(table))
                pieces.append((_PIECE_PREFIX + key, json.dumps([index, start, spill.tell()])))

            report = self._report(index, partial(self.scatter, task, emit))
        if report.failed:
            files.write(self._failure_uri, json.dumps(report).encode())
        return [*pieces, report.as_element()]

    def _gather(self, key: str, pieces: Iterable[str]) -> list[Element]:
        assert self.gather
        with suppress(FileNotFoundError):  # If a task has failed, some pieces are missing.
            return [(_REPORT_KEY, files.read(self._failure_uri).decode())]
        in_task_order = sorted(json.loads(piece) for piece in pieces)
        tables = (self._read_piece(*piece) for piece in in_task_order)
        return [self._report(key, partial(self.gather, key, tables)).as_element()]

    def _read_piece(self, index: int, start: int, end: int) -> pa.Table:
        return pa.ipc.open_stream(files.read(self._spill_uri(index), start, end)).read_all()

    def _report(self, name: int | str, work: Callable[[], Json]) -> Report:
        """Do the work. Our own errors travel as reports: runners would retry them, and wrap them beyond recognition."""
        if self.requirements is None and self.folder not in _finished_counts:
            raise CancelledError  # Another task has failed, or the user has interrupted.
        try:
            with failures.explained():
                report = Report(name, failed=False, content=work())
        except errors.ShardlineError as error:
            report = Report(name, failed=True, content=errors.as_data(error))

        finished_count = _finished_counts.get(self.folder)
        if finished_count:
            progress.update(self.activity, min(next(finished_count), self.total), self.total)
        return report


def _serialize(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _refuse_table(key: str, table: pa.Table) -> None:
    raise AssertionError("a map has nowhere to emit to")
