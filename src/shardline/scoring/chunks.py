"""Scoring the landed rows of a batch on Beam, a chunk to a file of predictions."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from shardline.compute.beam import Beam
from shardline.compute.dataset import Chunk, Dataset
from shardline.compute.parquet import TableWriter
from shardline.compute.process import call_isolated_if
from shardline.export.model import as_array
from shardline.scoring import predictions
from shardline.scoring.census import Census
from shardline.scoring.explaining import Explainer
from shardline.scoring.tables import PREDICTIONS, TableScorer
from shardline.store import files
from shardline.store.artifact import File, digest, part_name
from shardline.store.cache import Attempt
from shardline.store.partitions import Marker, Result

_EXPLAINED_ROWS_PER_FILE = 2048
"""To explain a whole chunk would take hours, which no other worker could share and a retry would spend again."""


class ScoredChunk(Result):
    censuses: dict[str, Census]
    """By input column."""
    contributions: dict[str, float] = {}
    """By input column, the sum of their absolute values."""


@dataclass(frozen=True)
class ChunkScorer:
    """All that scoring a chunk takes. It travels to the workers."""

    tables: TableScorer
    columns: pa.Schema
    """The columns to read."""
    attempt: Attempt
    explainer: Explainer | None

    def score(self, chunk: Chunk, rows: range, path: str) -> ScoredChunk:
        table = chunk.read(self.columns).slice(rows.start, len(rows))
        if self.explainer:
            return self._explain(self.explainer, table, path)
        pending = self.tables.start(table)
        file = write_predictions(self.attempt, path, pending.table())
        return ScoredChunk(files=[file], censuses=pending.censuses)

    def _explain(self, explainer: Explainer, table: pa.Table, path: str) -> ScoredChunk:
        """The rows are scored by the runtime that scores their mixtures, so that the model is loaded once."""
        scorer = self.tables
        encoded, censuses = scorer.tensors(table)
        tensors = {name: as_array(tensor) for name, tensor in encoded.items()}
        outputs = list(scorer.model.score_tensors(tensors, len(table)))
        explanations = explainer.explain(tensors, predictions.joined(outputs, scorer.task.predictions_name))
        explained = scorer.layout(scorer.kept_columns(table), outputs, scorer.task, explanations)
        file = write_predictions(self.attempt, path, explained)
        return ScoredChunk(files=[file], censuses=censuses, contributions=explanations.absolute_sums())

    def rows_by_file(self, chunk: Chunk) -> list[range]:
        """The chunk's rows, as they are shared out among files of predictions. An empty chunk has one file too."""
        rows = range(chunk.rows)
        if not self.explainer or not rows:
            return [rows]
        return [rows[start : start + _EXPLAINED_ROWS_PER_FILE] for start in rows[::_EXPLAINED_ROWS_PER_FILE]]

    def identity(self) -> Any:
        """All that decides a chunk's file, apart from its rows."""
        columns = [(field.name, str(field.type)) for field in self.columns]
        explaining = self.explainer.identity() if self.explainer else None
        return [self.tables.identity(), columns, explaining]


@dataclass(frozen=True)
class _ChunkTask:
    chunk: Chunk
    rows: range
    path: str
    marker: Marker[ScoredChunk]


def score_chunks(scorer: ChunkScorer, dataset: Dataset, split: str, beam: Beam) -> tuple[list[ScoredChunk], int]:
    """The result for each file in order, and how many of them an earlier attempt had made."""
    parts = [(chunk, rows) for chunk in dataset.chunks(split) for rows in scorer.rows_by_file(chunk)]
    identity = digest(scorer.identity())
    tasks = []
    for index, (chunk, rows) in enumerate(parts):
        # By the chunk's content, since a database may give a second attempt its rows in another order.
        marker = Marker.of(scorer.attempt, ScoredChunk, identity, dataset.identity_of(chunk), rows.start)
        tasks.append(_ChunkTask(chunk, rows, predictions_path(index, len(parts)), marker))

    finished = call_isolated_if(scorer.tables.model.needs_tensorflow, finish_all, beam, tasks, scorer)
    results = [ScoredChunk.model_validate(result) for result, _ in finished]
    return results, sum(reused for _, reused in finished)


def finish_all(beam: Beam, tasks: Sequence[_ChunkTask], scorer: ChunkScorer) -> list[tuple[dict[str, Any], bool]]:
    """It may run in a process of its own, so it takes and gives what can be pickled."""
    return beam.map("explaining" if scorer.explainer else "scoring", tasks, partial(_finish, scorer))


def _finish(scorer: ChunkScorer, task: _ChunkTask) -> tuple[dict[str, Any], bool]:
    score = partial(scorer.score, task.chunk, task.rows, task.path)
    result, reused = task.marker.resume_or_make(score, paths=[task.path])
    return result.model_dump(mode="json"), reused


def predictions_path(index: int, count: int) -> str:
    return f"{PREDICTIONS}/{part_name(index, count)}"


def write_predictions(attempt: Attempt, path: str, table: pa.Table) -> File:
    with files.open_to_write(files.join(attempt.uri, path)) as sink, closing(TableWriter(sink, table.schema)) as writer:
        writer.write(table)
    return writer.as_file(path, sink.written)
