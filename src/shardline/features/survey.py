"""The first, light pass over all splits: it fits the label, checks the weights and measures lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.compute.beam import Beam
from shardline.compute.dataset import Chunk, Dataset
from shardline.errors import SettingError
from shardline.spec.features import LabelSettings
from shardline.spec.split import SPLITS
from shardline.tasks import label_fitting
from shardline.tasks.label import Label
from shardline.tasks.values import is_labelled
from shardline.tensors import expr, inputs
from shardline.wording import counted


@dataclass(frozen=True)
class Survey:
    label: Label
    chunks: dict[str, list[Chunk]]
    """By split, with `first_row` and `rows` counting only the labelled rows."""
    longest: dict[str, int]
    """For each list column, its longest list in the train split."""
    nullable: set[str]
    """Those of the columns looked at that have a missing value."""
    warnings: list[str]
    """About the label."""

    def rows(self, split: str) -> int:
        """How many of a split's rows have a label."""
        return sum(chunk.rows for chunk in self.chunks[split])


class _ChunkSurvey(TypedDict):
    """Plain data, which Beam can carry."""

    labels: label_fitting.Summary
    bad_weights: dict[str, int]
    longest: dict[str, int]
    nullable: list[str]


def survey_dataset(dataset: Dataset, settings: LabelSettings, beam: Beam, check_nulls_in: Sequence[str] = ()) -> Survey:
    lists = _list_columns(dataset.schema)
    weight = [settings.weight] if settings.weight else []
    columns = dataset.columns([settings.column, *weight, *lists, *check_nulls_in])
    chunks = [chunk for split in SPLITS for chunk in dataset.chunks(split)]
    results: list[_ChunkSurvey] = beam.map("reading labels", chunks, partial(_survey_chunk, settings, columns))
    if settings.weight:
        _check_weights(settings.weight, results)

    by_split: dict[str, list[_ChunkSurvey]] = {split: [] for split in SPLITS}
    for chunk, result in zip(chunks, results, strict=True):
        by_split[chunk.split].append(result)
    label_summaries = {split: [result["labels"] for result in by_split[split]] for split in SPLITS}
    label, warnings = label_fitting.fit(settings, dataset.schema.field(settings.column).type, label_summaries)
    return Survey(
        label=label,
        chunks={split: list(_recounted(dataset.chunks(split), label_summaries[split])) for split in SPLITS},
        longest={name: max(result["longest"][name] for result in by_split["train"]) for name in lists},
        nullable={name for result in results for name in result["nullable"]},
        warnings=warnings,
    )


def labelled_rows(chunk: Chunk, columns: pa.Schema, label: str) -> pa.Table:
    """Read a chunk without the rows that have no label."""
    table = chunk.read(columns)
    labelled = is_labelled(arrays.whole(table[label]))
    return table if labelled.all() else table.filter(labelled)


def _survey_chunk(settings: LabelSettings, columns: pa.Schema, chunk: Chunk) -> _ChunkSurvey:
    table = chunk.read(columns)
    label_values = arrays.whole(table[settings.column])
    return {
        "labels": label_fitting.summarise(label_values, settings),
        "bad_weights": _count_bad_weights(table[settings.weight], label_values) if settings.weight else {},
        "longest": {name: pc.max(pc.list_value_length(table[name])).as_py() or 0 for name in _list_columns(columns)},
        "nullable": [name for name in columns.names if name != settings.column and table[name].null_count],
    }


def _list_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if pa.types.is_list(field.type)]


def _count_bad_weights(column: pa.ChunkedArray, label_values: pa.Array) -> dict[str, int]:
    """How many labelled rows have a weight that is missing, and how many a negative one."""
    weights = inputs.as_numbers(column)[is_labelled(label_values)]
    is_present = np.abs(weights) < expr.LARGEST
    return {"missing": int((~is_present).sum()), "negative": int((weights < 0).sum())}


def _check_weights(column: str, results: Sequence[_ChunkSurvey]) -> None:
    for fault in ("missing", "negative"):
        rows = sum(result["bad_weights"][fault] for result in results)
        if rows:
            problem = f"{column!r} is {fault} in {counted(rows, 'labelled row')}"
            remedy = "mend it with `source.derive`, or leave those rows out with `source.where`"
            raise SettingError(("label", "weight"), f"{problem}; {remedy}")


def _recounted(chunks: Sequence[Chunk], summaries: Sequence[label_fitting.Summary]) -> Iterator[Chunk]:
    """The chunks of a split, numbered as if the rows without a label were not there."""
    first_row = 0
    for chunk, summary in zip(chunks, summaries, strict=True):
        yield replace(chunk, first_row=first_row, rows=summary["rows"])
        first_row += summary["rows"]
