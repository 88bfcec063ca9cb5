"""The first, light pass over all splits: it fits the label, checks the weights and measures lists."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute.ahead import NewPart
from shardline.compute.beam import Beam
from shardline.compute.dataset import Chunk, Dataset
from shardline.compute.parts import Part, Parts, SummaryStore, note_of, with_note
from shardline.errors import SettingError
from shardline.spec.features import LabelSettings
from shardline.spec.split import SPLITS
from shardline.store.cache import Attempt
from shardline.tasks import label_fitting
from shardline.tasks.label import Label
from shardline.tasks.label_column import LabelColumn
from shardline.tasks.values import is_labelled
from shardline.tensors import expr, inputs
from shardline.wording import counted

_VERSION = 1
"""Raise it when the same part would be surveyed differently."""

_SURVEY = "survey"


@dataclass(frozen=True)
class Survey:
    label: Label
    chunks: dict[str, list[Chunk]]
    """By split, with `first_row` and `rows` counting only the labelled rows."""
    parts: Parts
    train_parts: list[Part]
    """Counted as `chunks` are."""
    validation_parts: list[Part]
    longest: dict[str, int]
    """For each list column, its longest list in the train split."""
    nullable: set[str]
    """Those of the columns looked at that have a missing value."""
    warnings: list[str]
    """About the label."""
    notices: Sequence[str] = ()

    def rows(self, split: str) -> int:
        """How many of a split's rows have a label."""
        return sum(chunk.rows for chunk in self.chunks[split])

    def with_validation_in_train(self) -> "Survey":
        """For fitting features on both splits. It must not be used to write shards."""
        chunks = self.chunks | {"train": self.chunks["train"] + self.chunks["validation"], "validation": []}
        return replace(self, chunks=chunks, train_parts=self.train_parts + self.validation_parts, validation_parts=[])


@dataclass(frozen=True)
class _Task:
    part: Part
    group_sizes: list[int]
    """The rows of each of the part's row groups."""


class _PartSurvey(TypedDict):
    """Plain data, which Beam can carry."""

    labels: label_fitting.Summary
    labelled_by_group: list[int]
    bad_weights: dict[str, int]
    longest: dict[str, int]
    nullable: list[str]


def survey_dataset(
    dataset: Dataset, parts: Parts, settings: LabelSettings, beam: Beam, check_nulls_in: Sequence[str] = ()
) -> Survey:
    lists = _list_columns(dataset.schema)
    columns = _surveyed_columns(dataset, settings, check_nulls_in)
    by_split = _survey_parts(dataset, parts, settings, columns, beam)
    results = [result for split in SPLITS for result in by_split[split]]
    if settings.weight:
        _check_weights(settings.weight, results)

    label_summaries = {split: [result["labels"] for result in by_split[split]] for split in SPLITS}
    label, warnings = label_fitting.fit(settings, dataset.schema.field(settings.column).type, label_summaries)
    chunks = {}
    for split in SPLITS:
        labelled_by_group = _labelled_by_group(parts.by_split[split], by_split[split])
        chunks[split] = list(_recounted(dataset.chunks(split), labelled_by_group))
    return Survey(
        label=label,
        chunks=chunks,
        parts=parts,
        train_parts=list(_recounted_parts(parts.by_split["train"], by_split["train"])),
        validation_parts=list(_recounted_parts(parts.by_split["validation"], by_split["validation"])),
        longest={name: max(result["longest"][name] for result in by_split["train"]) for name in lists},
        nullable={name for result in results for name in result["nullable"]},
        warnings=warnings,
    )


def survey_ahead(settings: LabelSettings, new: NewPart) -> dict[str, int]:
    """Survey a new part, and keep that. Returns the rows of each of its labels, if those may be classes."""
    columns = _surveyed_columns(new.dataset, settings)
    sizes = new.dataset.group_sizes(new.part.chunk.split)
    task = _Task(new.part, [sizes[group] for group in new.part.chunk.groups])
    result = _survey_and_keep(settings, _store(settings, columns, new.attempt), task, new.rows.select(columns.names))
    labels = result["labels"]
    return dict(labels["classes"]) if labels["listed"] and "sets" not in labels else {}


def labelled_rows(chunk: Chunk, columns: pa.Schema, label: Label) -> pa.Table:
    """Read a chunk without the rows that have no label."""
    return only_labelled(chunk.read(columns), LabelColumn.of(label))


def only_labelled(table: pa.Table, label: LabelColumn) -> pa.Table:
    labelled = is_labelled(label.read(table))
    return table if labelled.all() else table.filter(labelled)


def _surveyed_columns(dataset: Dataset, settings: LabelSettings, check_nulls_in: Sequence[str] = ()) -> pa.Schema:
    weight = [settings.weight] if settings.weight else []
    return dataset.columns([settings.column, *weight, *_list_columns(dataset.schema), *check_nulls_in])


def _store(settings: LabelSettings, columns: pa.Schema, attempt: Attempt | None) -> SummaryStore:
    return SummaryStore(attempt, ("survey", _VERSION, settings.model_dump(mode="json"), columns.names))


def _survey_parts(
    dataset: Dataset, parts: Parts, settings: LabelSettings, columns: pa.Schema, beam: Beam
) -> dict[str, list[_PartSurvey]]:
    """The survey of each part, by split."""
    tasks = []
    for split in SPLITS:
        sizes = dataset.group_sizes(split)
        tasks += [_Task(part, [sizes[group] for group in part.chunk.groups]) for part in parts.by_split[split]]
    store = _store(settings, columns, parts.attempt)
    results = beam.map("reading labels", tasks, partial(_resume_or_survey, settings, columns, store))

    by_split: dict[str, list[_PartSurvey]] = {split: [] for split in SPLITS}
    for task, (result, is_reused) in zip(tasks, results, strict=True):
        by_split[task.part.chunk.split].append(result)
        if not is_reused:
            parts.record_new([task.part.name])
    return by_split


def _resume_or_survey(
    settings: LabelSettings, columns: pa.Schema, store: SummaryStore, task: _Task
) -> tuple[_PartSurvey, bool]:
    """A part's survey, and whether that is an earlier run's."""
    kept, is_reused = store.load(task.part)
    if kept:
        return note_of(kept[_SURVEY]), is_reused
    return _survey_and_keep(settings, store, task, task.part.chunk.read(columns)), False


def _survey_and_keep(settings: LabelSettings, store: SummaryStore, task: _Task, table: pa.Table) -> _PartSurvey:
    label_values = LabelColumn.of(settings).read(table)
    labelled = is_labelled(label_values)
    bounds = pairwise(accumulate(task.group_sizes, initial=0))
    lists = _list_columns(table.schema)
    result: _PartSurvey = {
        "labels": label_fitting.summarise(label_values, settings),
        "labelled_by_group": [int(labelled[start:end].sum()) for start, end in bounds],
        "bad_weights": _count_bad_weights(table[settings.weight], label_values) if settings.weight else {},
        "longest": {name: pc.max(pc.list_value_length(table[name])).as_py() or 0 for name in lists},
        "nullable": [name for name in table.column_names if name != settings.column and table[name].null_count],
    }
    store.save(task.part, {_SURVEY: with_note(pa.table({}), result)})
    return result


def _list_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if pa.types.is_list(field.type)]


def _count_bad_weights(column: pa.ChunkedArray, label_values: pa.Array) -> dict[str, int]:
    """How many labelled rows have a weight that is missing, and how many a negative one."""
    weights = inputs.as_numbers(column)[is_labelled(label_values)]
    is_present = np.abs(weights) < expr.LARGEST
    return {"missing": int((~is_present).sum()), "negative": int((weights < 0).sum())}


def _check_weights(column: str, results: Sequence[_PartSurvey]) -> None:
    for fault in ("missing", "negative"):
        rows = sum(result["bad_weights"][fault] for result in results)
        if rows:
            problem = f"{column!r} is {fault} in {counted(rows, 'labelled row')}"
            remedy = "mend it with `source.derive`, or leave those rows out with `source.where`"
            raise SettingError(("label", "weight"), f"{problem}; {remedy}")


def _labelled_by_group(parts: Sequence[Part], results: Sequence[_PartSurvey]) -> dict[tuple[str, int], int]:
    labelled: dict[tuple[str, int], int] = {}
    for part, result in zip(parts, results, strict=True):
        labelled.update(zip(part.chunk.groups, result["labelled_by_group"], strict=True))
    return labelled


def _recounted(chunks: Sequence[Chunk], labelled_by_group: Mapping[tuple[str, int], int]) -> Iterator[Chunk]:
    """The chunks of a split, numbered as if the rows without a label were not there."""
    first_row = 0
    for chunk in chunks:
        rows = sum(labelled_by_group[group] for group in chunk.groups)
        yield replace(chunk, first_row=first_row, rows=rows)
        first_row += rows


def _recounted_parts(parts: Sequence[Part], results: Sequence[_PartSurvey]) -> Iterator[Part]:
    chunks = _recounted([part.chunk for part in parts], _labelled_by_group(parts, results))
    return (replace(part, chunk=chunk) for part, chunk in zip(parts, chunks, strict=True))
