"""Profiling all splits in one pass, on Beam."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.beam import Beam, Emit
from shardline.compute.dataset import Chunk, Dataset, as_tasks
from shardline.features import inputs
from shardline.spec.split import SPLITS
from shardline.validation import suspects
from shardline.validation.profile import Column, Profile
from shardline.validation.summaries import Gathered, kind_of

_MERGE_AT = 32
_TOP, _TOP_OF_SPLIT = 200, 5
# Identifiers and leaks are looked for in rows of the train split that are drawn at random.
_SAMPLE, _SAMPLE_ROWS, _SAMPLE_CELLS = "sample", 10_000, 2_000_000


def profile(dataset: Dataset, label: str, beam: Beam) -> Profile:
    tasks = [task for split in SPLITS for task in as_tasks(dataset.chunks(split))]
    schema, rows = dataset.schema, sum(chunk.rows for task in tasks for chunk in task)
    train = sum(chunk.rows for chunk in dataset.chunks("train"))
    one_pass = _Pass(schema, label, rows, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(schema)) / train)
    _, merged = beam.shuffle("profiling", tasks, one_pass.summarise, one_pass.merge, keys=len(schema) + 1)
    columns = {
        field.name: Column(
            type=str(field.type), kind=kind_of(field.type), **merged[str(index)], **merged[_SAMPLE].get(field.name, {})
        )
        for index, field in enumerate(schema)
    }
    return Profile(rows=rows, columns=columns)


@dataclass(frozen=True)
class _Pass:
    schema: pa.Schema
    label: str
    rows: int
    sampled_share: float

    def summarise(self, task: list[Chunk], emit: Emit) -> None:
        held: list[list[Gathered]] = [[] for _ in self.schema]
        for chunk in task:
            table = chunk.read(self.schema)
            for parts, column in zip(held, table.columns, strict=True):
                parts[:] = [Gathered.merged([*parts, Gathered.of(column)])]
            if chunk.split == "train":
                emit(_SAMPLE, self._sample(table, chunk))
        for index, (gathered,) in enumerate(held):
            emit(str(index), gathered.packed(task[0].split))

    def merge(self, key: str, tables: Iterator[pa.Table]) -> dict[str, Any]:
        if key == _SAMPLE:
            return self._suspects(pa.concat_tables(tables))
        held: dict[str, list[Gathered]] = {split: [] for split in SPLITS}
        for split, gathered in map(Gathered.unpacked, tables):
            held[split].append(gathered)
            if len(held[split]) >= _MERGE_AT:
                held[split] = [Gathered.merged(held[split])]
        splits = {split: Gathered.merged(parts) for split, parts in held.items()}
        return {
            "whole": Gathered.merged(splits.values()).summary(_TOP).model_dump(),
            "splits": {split: one.summary(_TOP_OF_SPLIT).model_dump(exclude={"bins"}) for split, one in splits.items()},
        }

    def _sample(self, table: pa.Table, chunk: Chunk) -> pa.Table:
        drawn = np.random.default_rng(chunk.first_row).random(len(table)) < self.sampled_share
        plain = [field for field in self.schema if inputs.is_scalar(field.type)]
        return table.select([field.name for field in plain]).filter(drawn).cast(pa.schema(plain))

    def _suspects(self, sample: pa.Table) -> dict[str, Any]:
        association = suspects.Association(arrays.whole(sample[self.label]))
        columns = {name: arrays.whole(sample[name]) for name in sample.column_names if name != self.label}
        return {
            name: {"identifier": suspects.is_identifier(values, self.rows), "tells_label": association.of(values)}
            for name, values in columns.items()
        }
