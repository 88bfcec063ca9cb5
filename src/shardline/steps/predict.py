"""predict: score any source with an exported model, on Beam."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute.beam import Beam
from shardline.compute.dataset import Chunk, Dataset
from shardline.compute.parquet import TableWriter
from shardline.compute.process import call_if
from shardline.errors import SettingError, unknown
from shardline.export.model import Model
from shardline.sources import landing
from shardline.sources.reader import ALL
from shardline.sources.replay import replay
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
        self._scoring = Scoring(Model.open(inputs["export"].uri), pipeline.predict, pipeline.params)

    def identity(self) -> Any:
        return [self._scoring.reader.identity, self._scoring.reader.source.fingerprint()]

    def run(self, attempt: Attempt) -> Outcome:
        return self._scoring.run(attempt, self.pipeline.beam)


class Scoring:
    """The work of the step and of the command, which has no pipeline file."""

    def __init__(self, model: Model, settings: PredictSettings, params: Params) -> None:
        described, self._model, self._keep = model.description, model, settings.keep
        numbers = [input.column for input in described.inputs if input.dtype == "float64"]
        needed = [input.column for input in described.inputs]
        # The version that a model was trained on says nothing of the rows to score.
        recorded = {key: value for key, value in described.source.items() if key != "version"}
        self.reader, self._notices = replay(
            recorded, settings, {**described.params, **params}, needed, numbers, described.label.column
        )
        for index, name in enumerate(settings.keep):
            if name not in self.reader.schema.names:
                raise SettingError(("predict", "keep", index), unknown("column", name, self.reader.schema.names))

    def run(self, attempt: Attempt, settings: BeamSettings) -> Outcome:
        beam = Beam(settings, attempt.scratch)
        landed = landing.land(self.reader, attempt, beam)
        dataset, checksums = Dataset(attempt.uri, landed.files), {file.path: file.xxh128 for file in landed.files}
        columns = dataset.columns([*self._keep, *(input.column for input in self._model.description.inputs)])
        chunks, tasks = dataset.chunks(ALL), []
        for index, chunk in enumerate(chunks):
            path = f"{PREDICTIONS}/{part_name(index, len(chunks))}"
            tasks.append(_Task(chunk, path, digest([path, [(checksums[file], group) for file, group in chunk.groups]])))
        work = _Work(self._model, columns, self._keep, attempt)
        results = call_if(self._model.needs_tensorflow, score_all, beam, tasks, work)
        written = [File(**file) for file, _ in results]
        count = sum(file.rows or 0 for file in written)
        if count != landed.rows[ALL]:
            raise AssertionError(f"{landed.rows[ALL]} rows gave {count} predictions")
        files.remove(files.join(attempt.uri, ALL))
        written += [file for file in landed.files if file.path == REJECTED]
        details: dict[str, Any] = {
            "reused_partitions": landed.reused,
            "reused_files": sum(reused for _, reused in results),
        }
        notices = self._notices + landed.notices
        summary = counted(count, "prediction")
        if self.reader.source.version:
            details["table"] = asdict(self.reader.source.version)
            summary += f", from {self.reader.source.version}"
        return Outcome(written, summary, {PREDICTIONS: count}, landed.dropped, details, notices)


@dataclass(frozen=True)
class _Work:
    model: Model
    columns: pa.Schema
    keep: Sequence[str]
    attempt: Attempt


@dataclass(frozen=True)
class _Task:
    chunk: Chunk
    path: str
    marker: str
    """Made from the chunk's checksums, since a database may give a second attempt its rows in another order."""


def score_all(beam: Beam, tasks: list[_Task], work: _Work) -> list[tuple[dict[str, Any], bool]]:
    """Each task's file, and whether an earlier attempt had written it."""
    return beam.map("scoring", tasks, partial(_finish, work))


def _finish(work: _Work, task: _Task) -> tuple[dict[str, Any], bool]:
    if earlier := work.attempt.resume(task.marker):
        return earlier.files[0].model_dump(), True
    file = _score(work, task.chunk, task.path)
    work.attempt.mark(task.marker, Part(files=[file]))
    return file.model_dump(), False


def _score(work: _Work, chunk: Chunk, path: str) -> File:
    classes = work.model.description.classes
    table = chunk.read(work.columns)
    types = {"label": pa.string(), "probabilities": pa.list_(pa.float32())} if classes else {"value": pa.float64()}
    slices, columns = list(work.model.score(table)), {}
    for name, kind in types.items():
        values = np.concatenate([outputs[name] for outputs in slices] or [np.empty(0)])
        if name == "probabilities":
            values = pa.FixedSizeListArray.from_arrays(pa.array(values.ravel(), pa.float32()), len(classes)).cast(kind)
        columns[name] = pa.array(values, kind)
    kept = {f"source_{name}" if name in types else name: name for name in work.keep}
    schema = pa.schema([*((new, work.columns.field(old).type) for new, old in kept.items()), *types.items()])
    with files.open_to_write(files.join(work.attempt.uri, path)) as sink, closing(TableWriter(sink, schema)) as writer:
        writer.write(pa.table({new: table[old] for new, old in kept.items()} | columns))
    return File.of(path, sink.written, len(table))
