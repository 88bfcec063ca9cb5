"""Scoring a split with a model, and with the published one beside it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardline import progress
from shardline.compute.dataset import Dataset
from shardline.evaluation.labels import TruthColumns
from shardline.export.model import Model
from shardline.tables import row_hash
from shardline.tasks import groups
from shardline.tasks.base import Task, task_of
from shardline.tasks.truth import Truth
from shardline.tensors.backends.arrow import Array
from shardline.tensors.inputs import cells_per_row

# Exact metrics need all predictions in one place, so a split with more than this many is sampled evenly.
_MOST_PREDICTIONS = 20_000_000
_SAMPLE_ROWS = 100_000
_SAMPLE_CELLS = 5_000_000
# They differ, so that the sample is a fair one of the groups that a stride has kept.
_STRIDE_SEED = 0
_SAMPLE_SEED = 1


@dataclass(frozen=True)
class Sample:
    """Raw rows drawn at random, with their encoded labels and their predictions."""

    table: pa.Table
    truth: Truth
    predicted: Array


@dataclass(frozen=True)
class ScoredSplit:
    truth: Truth
    predicted: Array
    published: Array
    """The published model's predictions, aligned with this one's. Empty if there is none."""
    hashes: Array
    """Of each row's `hashed_columns`. Empty if there are none."""
    sample: Sample
    dropped: dict[str, int]
    """The rows that were not scored, by cause."""


def predictions(model: Model, table: pa.Table) -> Array:
    return joined_predictions(model, model.score(table))


def joined_predictions(model: Model, slices: Iterable[Mapping[str, Array]]) -> Array:
    """From the model's outputs for each slice of some rows."""
    task = task_of(model.description.label)
    parts = [outputs[task.predictions_name] for outputs in slices]
    if not parts:
        return np.empty((0, *prediction_shape(task)), np.float32)
    return np.concatenate(parts)


def score(
    dataset: Dataset,
    split: str,
    model: Model,
    published_model: Model | None,
    sliced_columns: Sequence[str],
    hashed_columns: Sequence[str],
) -> ScoredSplit:
    """The sample has the model's columns, and `sliced_columns`."""
    truth_columns = TruthColumns.of(model.description, dataset.schema)
    task = truth_columns.task
    sampled_schema = dataset.columns([*model.description.input_columns, *sliced_columns])
    published_columns = published_model.description.input_columns if published_model else []
    read_schema = dataset.columns([*truth_columns.names, *sampled_schema.names, *published_columns, *hashed_columns])

    chunks = dataset.chunks(split)
    rows = sum(chunk.rows for chunk in chunks)
    stride = stride_for(rows, task)
    sampled_cells = len(sliced_columns) + cells_per_row(model.description.inputs)
    sample_rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // sampled_cells + 1)
    sampled_share = sample_rows * stride / rows
    random = np.random.default_rng(0)

    parts = []
    for done, chunk in enumerate(chunks):
        progress.update("scoring", done, len(chunks))
        table, truth, dropped = usable_rows(chunk.read(read_schema), truth_columns, stride)
        published = np.empty(0)
        if published_model:
            published = task.align(predictions(published_model, table), published_model.description.label)
        hashes = row_hash.of_row(table.select(hashed_columns)) if hashed_columns else np.empty(0, np.uint64)
        predicted = predictions(model, table)

        draws = random.random(len(truth)) if truth.groups is None else groups.draws(truth.groups, _SAMPLE_SEED)
        is_drawn = draws < sampled_share
        drawn_rows = table.select(sampled_schema.names).filter(is_drawn).cast(sampled_schema)
        sample = Sample(drawn_rows, truth[is_drawn], predicted[is_drawn])
        parts.append(ScoredSplit(truth, predicted, published, hashes, sample, dropped))
    scored = _joined(parts)
    return _with_measurable_groups(scored, task) if task.grouped_by else scored


def prediction_shape(task: Task) -> tuple[int, ...]:
    return next(output.shape for output in task.outputs if output.name == task.predictions_name)


def stride_for(rows: int, task: Task) -> int:
    """One in how many of these rows is measured."""
    return math.ceil(rows * math.prod(prediction_shape(task)) / _MOST_PREDICTIONS)


def usable_rows(table: pa.Table, columns: TruthColumns, stride: int) -> tuple[pa.Table, Truth, dict[str, int]]:
    """Every `stride`th of the rows that can be measured, their truth, and the others' count by cause.

    Of rows that have groups, it takes that share of the groups.
    """
    truth = columns.read(table)
    usable = np.flatnonzero(columns.is_usable(truth))
    if truth.groups is None:
        chosen = usable[::stride]
    else:
        chosen = usable[groups.draws(truth.groups[usable], _STRIDE_SEED) < 1 / stride]
    dropped = {cause: int(rows.sum()) for cause, rows in columns.unusable(truth).items()}
    dropped["unsampled"] = len(usable) - len(chosen)
    return table.take(chosen), truth[chosen], dropped


def _with_measurable_groups(scored: ScoredSplit, task: Task) -> ScoredSplit:
    """Without the groups that the task cannot measure. That shows only once a group's rows are all together."""
    kept = np.flatnonzero(task.is_measurable(scored.truth))
    sample = scored.sample
    sampled = np.flatnonzero(task.is_measurable(sample.truth))
    return ScoredSplit(
        truth=scored.truth[kept],
        predicted=scored.predicted[kept],
        published=scored.published[kept] if len(scored.published) else scored.published,
        hashes=scored.hashes[kept] if len(scored.hashes) else scored.hashes,
        sample=Sample(sample.table.take(sampled), sample.truth[sampled], sample.predicted[sampled]),
        dropped=scored.dropped | {"unmeasurable_group": len(scored.truth) - len(kept)},
    )


def _joined(parts: Sequence[ScoredSplit]) -> ScoredSplit:
    sample = Sample(
        table=pa.concat_tables(part.sample.table for part in parts).combine_chunks(),
        truth=Truth.concatenate([part.sample.truth for part in parts]),
        predicted=np.concatenate([part.sample.predicted for part in parts]),
    )
    return ScoredSplit(
        truth=Truth.concatenate([part.truth for part in parts]),
        predicted=np.concatenate([part.predicted for part in parts]),
        published=np.concatenate([part.published for part in parts]),
        hashes=np.concatenate([part.hashes for part in parts]),
        sample=sample,
        dropped={cause: sum(part.dropped[cause] for part in parts) for cause in parts[0].dropped},
    )
