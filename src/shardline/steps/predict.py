"""predict: score any source with an exported model, on Beam."""

from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.beam import Beam
from shardline.compute.dataset import Chunk, Dataset
from shardline.compute.parquet import TableWriter
from shardline.compute.process import call_if
from shardline.errors import NoRowsError, SettingError
from shardline.export.model import Model, as_array
from shardline.scoring import census, layout, predictions, record
from shardline.scoring.batch import BatchOpener, OpenBatch
from shardline.scoring.census import Census
from shardline.sources import landing
from shardline.sources.landing import Landed
from shardline.sources.reader import ALL
from shardline.spec.beam import BeamSettings
from shardline.spec.params import Params
from shardline.spec.pipeline import Pipeline
from shardline.spec.predict import PredictSettings
from shardline.steps.job import Job, Outcome
from shardline.store import files
from shardline.store.artifact import Artifact, File, digest, part_name
from shardline.store.cache import Attempt, Part
from shardline.store.names import REJECTED
from shardline.wording import counted

PREDICTIONS = "predictions"


class Predict(Job):
    libraries = (*Job.libraries, "onnxruntime", "tensorflow")
    resumable = True

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        if pipeline.predict is None:
            raise SettingError(("predict",), "is required for the predict step")
        # A run's parameters hold its training window, so they do not ask for the batch to be narrowed.
        self._scoring = Scoring(Model.open(inputs["export"].uri), pipeline.predict, pipeline.params, told=())

    def identity(self) -> Any:
        return [landing.VERSION, self._scoring.identity()]

    def run(self, attempt: Attempt) -> Outcome:
        return self._scoring.run(attempt, self.pipeline.beam)


class Scoring:
    """The work of the step and of the command, which has no pipeline file."""

    def __init__(self, model: Model, request: PredictSettings, params: Params, told: Collection[str]) -> None:
        self._model = model
        self._opener = BatchOpener(model, request, params, told)
        self._opened: dict[str, OpenBatch] = {}

    def identity(self) -> Any:
        try:
            reader = layout.borrowing(self._open, self._opener.training_spelling).reader
            return [reader.identity, reader.source.fingerprint()]
        except NoRowsError as empty:
            return str(empty)

    def run(self, attempt: Attempt, settings: BeamSettings) -> Outcome:
        beam = Beam(settings, attempt.scratch)
        try:
            opened, landed = layout.borrowing(partial(self._land, attempt, beam), self._opener.training_spelling)
        except NoRowsError as empty:
            return self._nothing(attempt, str(empty))

        parts = self._score(attempt, beam, opened, landed)
        written = [file for part, _ in parts for file in part.files]
        count = sum(file.rows or 0 for file in written)
        if count != landed.rows[ALL]:
            raise AssertionError(f"{landed.rows[ALL]} rows gave {count} predictions")
        files.remove(files.join(attempt.uri, ALL))
        written += [file for file in landed.files if file.path == REJECTED]

        censuses = {
            name: Census.total(Census.model_validate(part.details[name]) for part, _ in parts)
            for name in self._opener.needs.inputs
        }
        notices, warnings = census.remarks(censuses, self._opener.needs.trained)
        if record.categories_of(self._model) is None:
            notices.append("unknown categories were not counted: the model lists none, and its transform is gone")
        details: dict[str, Any] = {
            "reused_partitions": landed.reused,
            "reused_files": sum(reused for _, reused in parts),
            "columns": {
                name: one.model_dump(include={"missing", "unknown", "respelled"}) for name, one in censuses.items()
            },
        }
        summary = counted(count, "prediction")
        version = landed.reader.source.version
        if version:
            details["table"] = asdict(version)
            summary += f", from {version}"
        return Outcome(
            written,
            summary,
            {PREDICTIONS: count},
            landed.dropped,
            details,
            notices=[*self._opener.window.notices, *opened.notices, *landed.notices, *notices],
            warnings=[*opened.warnings, *self._unscored(landed), *warnings],
        )

    def _open(self, borrowed: dict[str, Any]) -> OpenBatch:
        """Opened once, so that the rows which are read are those that the cache key was made of."""
        key = digest(borrowed)
        if key not in self._opened:
            self._opened[key] = self._opener.open(borrowed)
        return self._opened[key]

    def _land(self, attempt: Attempt, beam: Beam, borrowed: dict[str, Any]) -> tuple[OpenBatch, Landed]:
        opened = self._open(borrowed)
        return opened, landing.land(opened.reader, attempt, beam)

    def _score(self, attempt: Attempt, beam: Beam, opened: OpenBatch, landed: Landed) -> list[tuple[Part, bool]]:
        """Each file of predictions, and whether an earlier attempt had written it."""
        needs = self._opener.needs
        dataset = Dataset(attempt.uri, landed.files)
        checksums = {file.path: file.xxh128 for file in landed.files}
        chunks = dataset.chunks(ALL)
        tasks = []
        for index, chunk in enumerate(chunks):
            path = f"{PREDICTIONS}/{part_name(index, len(chunks))}"
            tasks.append(_Task(chunk, path, digest([path, [(checksums[file], group) for file, group in chunk.groups]])))
        columns = dataset.columns([*opened.kept.values(), *needs.inputs])
        work = _Work(self._model, columns, opened.kept, needs.given.literal, attempt)
        results = call_if(self._model.needs_tensorflow, score_all, beam, tasks, work)
        return [(Part.model_validate(part), reused) for part, reused in results]

    def _unscored(self, landed: Landed) -> list[str]:
        """Warnings of rows that the caller may expect a prediction for."""
        warnings = list(self._opener.window.warnings)
        filtered = landed.dropped["filtered"]
        rejected = landed.dropped["rejected"]
        read = landed.rows[ALL] + filtered + rejected
        if filtered and self._opener.window.unasked_where:
            cause = f"the `where` of training left out {filtered:,} of {counted(read, 'row')}"
            warnings.append(f"{cause}: {self._opener.needs.where}; `--set where=null` scores them all")
        if rejected:
            warnings.append(f"{rejected:,} of {counted(read, 'row')} could not be read, and got no prediction")
        if not read:
            warnings.append(f"{self._opener.location} has no rows")
        return warnings

    def _nothing(self, attempt: Attempt, cause: str) -> Outcome:
        """For a source that has no rows, and so may not tell its columns either."""
        kept = {name: pa.array([], pa.string()) for name in self._opener.needs.keep}
        empty = predictions.table(kept, [], self._model.description.classes)
        return Outcome(
            [_write(attempt, f"{PREDICTIONS}/{part_name(0, 1)}", empty)],
            counted(0, "prediction"),
            {PREDICTIONS: 0},
            {"filtered": 0, "rejected": 0},
            warnings=[*self._opener.window.warnings, cause],
        )


@dataclass(frozen=True)
class _Work:
    model: Model
    columns: pa.Schema
    kept: Mapping[str, str]
    literal: Collection[str]
    """The columns whose categories are taken as the batch spells them."""
    attempt: Attempt


@dataclass(frozen=True)
class _Task:
    chunk: Chunk
    path: str
    marker: str
    """Made from the chunk's checksums, since a database may give a second attempt its rows in another order."""


def score_all(beam: Beam, tasks: list[_Task], work: _Work) -> list[tuple[dict[str, Any], bool]]:
    return beam.map("scoring", tasks, partial(_finish, work))


def _finish(work: _Work, task: _Task) -> tuple[dict[str, Any], bool]:
    earlier = work.attempt.resume(task.marker)
    if earlier:
        return earlier.model_dump(), True
    part = _score(work, task.chunk, task.path)
    work.attempt.mark(task.marker, part)
    return part.model_dump(), False


def _score(work: _Work, chunk: Chunk, path: str) -> Part:
    described = work.model.description
    categories = record.categories_of(work.model) or {}
    table = chunk.read(work.columns)
    tensors = {}
    censuses = {}
    for input in described.inputs:
        respell = input.column not in work.literal
        tensor, counts = census.take(table, input, categories.get(input.column), respell)
        tensors[input.name] = as_array(tensor)
        censuses[input.column] = counts.model_dump()
    outputs = list(work.model.score_tensors(tensors, len(table)))
    kept = {name: arrays.decoded(table[column]) for name, column in work.kept.items()}
    file = _write(work.attempt, path, predictions.table(kept, outputs, described.classes))
    return Part(files=[file], details=censuses)


def _write(attempt: Attempt, path: str, table: pa.Table) -> File:
    with files.open_to_write(files.join(attempt.uri, path)) as sink, closing(TableWriter(sink, table.schema)) as writer:
        writer.write(table)
    return File.of(path, sink.written, len(table))
