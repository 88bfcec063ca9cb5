"""Profiling all splits in one pass, on Beam."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.beam import Beam, Emit
from shardline.compute.dataset import Chunk, Dataset, as_tasks
from shardline.spec.split import SPLITS
from shardline.tensors import inputs
from shardline.validation import duplicates, sampling, suspects
from shardline.validation.profile import Column, Profile
from shardline.validation.summaries import PartialSummary, kind_of

_MERGE_AT = 32
_TEXTS_LISTED = 200
_TEXTS_LISTED_BY_SPLIT = 5
# Identifiers, leaks and relations to the label are looked for in rows of the train split that are drawn at random.
_SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 2_000_000
# The keys of the shuffle, besides each column's number.
_SAMPLE = "sample"
_ROW_HASHES = "row hashes"


def profile(dataset: Dataset, label: str, beam: Beam) -> Profile:
    schema = dataset.schema
    rows_by_split = {split: sum(chunk.rows for chunk in dataset.chunks(split)) for split in SPLITS}
    rows = sum(rows_by_split.values())
    sample_rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(schema))
    work = _Pass(schema, label, rows, sampled_share=sample_rows / rows_by_split["train"])
    tasks = []
    for split in SPLITS:
        tasks += as_tasks(dataset.chunks(split))
    _, merged = beam.shuffle("profiling", tasks, work.summarise, work.merge, keys=len(schema) + 2)

    columns = {}
    for index, field in enumerate(schema):
        from_all_rows = merged[str(index)]
        from_sample = merged[_SAMPLE]["columns"].get(field.name, {})
        columns[field.name] = Column(type=str(field.type), kind=kind_of(field.type), **from_all_rows, **from_sample)
    return Profile(
        rows=rows,
        columns=columns,
        label=label,
        repeats=merged[_SAMPLE]["repeats"],
        duplicate_share=merged[_ROW_HASHES]["duplicate_share"],
    )


@dataclass(frozen=True)
class _Pass:
    """The two halves of the shuffle. `merge` gives plain data, which Beam can carry."""

    schema: pa.Schema
    label: str
    rows: int
    sampled_share: float

    def summarise(self, chunks: list[Chunk], emit: Emit) -> None:
        """`chunks` are of one split."""
        so_far: list[PartialSummary] = []
        for chunk in chunks:
            table = chunk.read(self.schema)
            summaries = [PartialSummary.of(column) for column in table.columns]
            if so_far:
                summaries = [PartialSummary.merged(pair) for pair in zip(so_far, summaries, strict=True)]
            so_far = summaries

            scalars = table.select(self._scalars.names)
            emit(_ROW_HASHES, duplicates.kept_hashes(scalars, self.rows))
            if chunk.split == "train":
                is_drawn = np.random.default_rng(chunk.first_row).random(len(table)) < self.sampled_share
                emit(_SAMPLE, scalars.filter(is_drawn).cast(self._scalars))
        for index, summary in enumerate(so_far):
            emit(str(index), summary.packed(chunks[0].split))

    def merge(self, key: str, tables: Iterator[pa.Table]) -> dict[str, Any]:
        if key == _SAMPLE:
            return self._describe_sample(pa.concat_tables(tables))
        if key == _ROW_HASHES:
            return {"duplicate_share": duplicates.share_of(tables, self.rows)}
        return _describe_column(tables)

    @cached_property
    def _scalars(self) -> pa.Schema:
        return pa.schema(field for field in self.schema if inputs.is_scalar(field.type))

    def _describe_sample(self, sample: pa.Table) -> dict[str, Any]:
        label = arrays.whole(sample[self.label])
        association = suspects.Association(label)
        correlator = sampling.Correlator(label)
        columns: dict[str, dict[str, Any]] = {}
        keys = []
        for name, column in zip(sample.column_names, sample.columns, strict=True):
            if name == self.label:
                continue
            values = arrays.whole(column)
            is_identifier = suspects.is_identifier(values, self.rows)
            described = sampling.describe(values, correlator)
            columns[name] = {
                "identifier": is_identifier,
                "tells_label": association.of(values),
                "sample": described.model_dump(),
            }
            if is_identifier or described.unique:
                keys.append(name)
        _, counts = np.unique(duplicates.row_hashes(sample.drop_columns(keys)), return_counts=True)
        return {"columns": columns, "repeats": sampling.repeats(counts).model_dump()}


def _describe_column(packed_summaries: Iterator[pa.Table]) -> dict[str, Any]:
    parts: dict[str, list[PartialSummary]] = {split: [] for split in SPLITS}
    for packed in packed_summaries:
        split, part = PartialSummary.unpacked(packed)
        parts[split].append(part)
        if len(parts[split]) >= _MERGE_AT:
            parts[split] = [PartialSummary.merged(parts[split])]
    by_split = {split: PartialSummary.merged(parts[split]) for split in SPLITS}
    return {
        "whole": PartialSummary.merged(by_split.values()).summary(_TEXTS_LISTED).model_dump(),
        "splits": {
            split: merged.summary(_TEXTS_LISTED_BY_SPLIT, with_bins=False).model_dump()
            for split, merged in by_split.items()
        },
    }
