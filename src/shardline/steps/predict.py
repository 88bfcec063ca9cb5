"""predict: score any source with an exported model, on Beam."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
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
from shardline.store.artifact import Artifact, File, part_name
from shardline.store.cache import Attempt
from shardline.store.names import REJECTED
from shardline.wording import counted

PREDICTIONS = "predictions"


class Predict(Job):
    libraries = (*Job.libraries, "onnxruntime", "tensorflow")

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
        self.reader, self._notices = replay(
            described.source, settings, {**described.params, **params}, needed, numbers, described.label.column
        )
        for index, name in enumerate(settings.keep):
            if name not in self.reader.schema.names:
                raise SettingError(("predict", "keep", index), unknown("column", name, self.reader.schema.names))

    def run(self, attempt: Attempt, settings: BeamSettings) -> Outcome:
        beam, typed = Beam(settings, attempt.scratch), replace(attempt, root=attempt.scratch)
        landed = landing.land(self.reader, typed, beam)
        dataset = Dataset(typed.uri, landed.files)
        columns = dataset.columns([*self._keep, *(input.column for input in self._model.description.inputs)])
        chunks = dataset.chunks(ALL)
        tasks = [(f"{PREDICTIONS}/{part_name(index, len(chunks))}", chunk) for index, chunk in enumerate(chunks)]
        work = _Work(self._model, columns, self._keep, attempt.uri)
        written = [File(**file) for file in call_if(self._model.needs_tensorflow, score_all, beam, tasks, work)]
        rows = sum(file.rows or 0 for file in written)
        if rows != landed.rows[ALL]:
            raise AssertionError(f"{landed.rows[ALL]} rows gave {rows} predictions")
        for file in landed.files:
            if file.path == REJECTED:
                files.copy(files.join(typed.uri, file.path), files.join(attempt.uri, file.path))
                written.append(file)
        notices = self._notices + landed.notices
        return Outcome(written, counted(rows, "prediction"), {PREDICTIONS: rows}, landed.dropped, notices=notices)


@dataclass(frozen=True)
class _Work:
    model: Model
    columns: pa.Schema
    keep: Sequence[str]
    output: str


def score_all(beam: Beam, tasks: list[tuple[str, Chunk]], work: _Work) -> list[dict[str, Any]]:
    return beam.map("scoring", tasks, partial(_score, work))


def _score(work: _Work, task: tuple[str, Chunk]) -> dict[str, Any]:
    (path, chunk), classes = task, work.model.description.classes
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
    with files.open_to_write(files.join(work.output, path)) as sink, closing(TableWriter(sink, schema)) as writer:
        writer.write(pa.table({new: table[old] for new, old in kept.items()} | columns))
    return File.of(path, sink.written, len(table)).model_dump()
