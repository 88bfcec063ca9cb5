"""Profiling all splits in one pass, on Beam. A part whose summaries were kept is not read."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.beam import Beam, Emit, Json
from shardline.compute.dataset import Dataset, as_tasks
from shardline.compute.parts import Part, Parts, Summaries, note_of, with_note
from shardline.spec.split import SPLITS
from shardline.store.cache import Attempt
from shardline.tasks.label_column import LabelColumn
from shardline.validation import duplicates, sampling, suspects
from shardline.validation.part_profile import PartProfiler
from shardline.validation.periods import Periods
from shardline.validation.profile import Column, Profile
from shardline.validation.summaries import PartialSummary, packed, unpacked

_MERGE_AT = 32
_TEXTS_LISTED = 200
_TEXTS_LISTED_BY_SPLIT = 5
# The keys of the shuffle, besides the number of each block of columns.
_SAMPLE = "sample"
_ROW_HASHES = "row hashes"


@dataclass(frozen=True)
class Profiled:
    profile: Profile
    parts: int
    reused_parts: int
    """Those of which an earlier run had kept all that is needed."""


def profile(
    dataset: Dataset, label: LabelColumn | None, beam: Beam, attempt: Attempt | None, clock: str | None = None
) -> Profiled:
    """Without an attempt, nothing is kept for a later run."""
    parts = Parts(dataset, attempt)
    schema = dataset.schema
    rows_by_split = {split: sum(part.chunk.rows for part in parts.by_split[split]) for split in SPLITS}
    rows = sum(rows_by_split.values())
    profiler = PartProfiler(schema, label, rows, rows_by_split["train"], attempt)
    work = _Pass(profiler, clock)
    tasks = []
    for split in SPLITS:
        tasks += as_tasks(parts.by_split[split])
    new_by_task, merged = beam.shuffle("profiling", tasks, work.summarise, work.merge, keys=len(profiler.blocks) + 2)
    parts.record_new(chain.from_iterable(new_by_task))

    described: dict[str, dict[str, Any]] = {}
    for block, names in profiler.blocks.items():
        described.update(zip(names, merged[block], strict=True))
    columns = {}
    for field in schema:
        from_all_rows = described[field.name]
        from_sample = merged[_SAMPLE]["columns"].get(field.name, {})
        kind = profiler.kinds[field.name]
        columns[field.name] = Column(type=str(field.type), kind=kind, **from_all_rows, **from_sample)
    if profiler.set_label:
        columns[profiler.set_label.name].is_set = True
    whole = Profile(
        rows=rows,
        columns=columns,
        label=profiler.label_name,
        clock=clock,
        periods=merged[_SAMPLE]["periods"],
        repeats=merged[_SAMPLE]["repeats"],
        duplicate_share=merged[_ROW_HASHES]["duplicate_share"],
    )
    return Profiled(whole, parts.count, parts.reused)


@dataclass(frozen=True)
class _Pass:
    """The two halves of the shuffle. `merge` gives plain data, which Beam can carry."""

    profiler: PartProfiler
    clock: str | None

    def summarise(self, parts: list[Part], emit: Emit) -> list[str]:
        """Emit what is known of some parts of one split. Returns the names of those that were not reused."""
        profiler = self.profiler
        split = parts[0].chunk.split
        new = []
        so_far: Summaries = {}
        for part in parts:
            kept, is_reused = profiler.store.load(part)
            if not profiler.is_enough(kept, part):
                kept = profiler.summarise(part, part.chunk.read(profiler.schema))
                is_reused = False
            if not is_reused:
                new.append(part.name)

            emit(_ROW_HASHES, profiler.hashes_in(kept))
            if split == "train":
                emit(_SAMPLE, profiler.sample_in(kept, part))
            for block in profiler.blocks:
                so_far[block] = _merged_blocks(so_far[block], kept[block]) if block in so_far else kept[block]
        for block, table in so_far.items():
            emit(block, with_note(table, [split, note_of(table)]))
        return new

    def merge(self, key: str, tables: Iterator[pa.Table]) -> Json:
        if key == _SAMPLE:
            return self._describe_sample(pa.concat_tables(tables).combine_chunks())
        if key == _ROW_HASHES:
            return {"duplicate_share": duplicates.share_of(tables, self.profiler.rows)}
        return _describe_block(tables)

    def _describe_sample(self, sample: pa.Table) -> dict[str, Any]:
        label_name = self.profiler.label_name
        label = arrays.whole(sample[label_name]) if label_name else pa.nulls(len(sample), pa.float64())
        association = suspects.SetAssociation(label) if self.profiler.set_label else suspects.Association(label)
        correlator = sampling.Correlator(label)
        periods = Periods(arrays.whole(sample[self.clock]) if self.clock else None)
        columns: dict[str, dict[str, Any]] = {}
        keys = []
        for name, column in zip(sample.column_names, sample.columns, strict=True):
            if name == label_name:
                continue
            values = arrays.whole(column)
            is_identifier = suspects.is_identifier(values, self.profiler.rows)
            described = sampling.describe(values, correlator)
            columns[name] = {
                "identifier": is_identifier,
                "tells_label": association.of(values),
                "sample": described.model_dump(),
                "swings": {length: swing.model_dump() for length, swing in periods.swings(values).items()},
            }
            if is_identifier or described.unique:
                keys.append(name)
        without_keys = sample.select(self.profiler.scalars.names).drop_columns(keys)
        _, counts = np.unique(duplicates.row_hashes(without_keys), return_counts=True)
        return {"columns": columns, "repeats": sampling.repeats(counts).model_dump(), "periods": periods.counts()}


def _merged_blocks(first: pa.Table, second: pa.Table) -> pa.Table:
    return packed(_merged_columns([unpacked(first), unpacked(second)]))


def _merged_columns(parts: list[list[PartialSummary]]) -> list[PartialSummary]:
    """One summary of each column, from those of each part."""
    return [PartialSummary.merged(column) for column in zip(*parts, strict=True)]


def _describe_block(tables: Iterator[pa.Table]) -> list[dict[str, Any]]:
    parts: dict[str, list[list[PartialSummary]]] = {split: [] for split in SPLITS}
    for table in tables:
        split, note = note_of(table)
        parts[split].append(unpacked(with_note(table, note)))
        if len(parts[split]) >= _MERGE_AT:
            parts[split] = [_merged_columns(parts[split])]
    columns_by_split = [_merged_columns(parts[split]) for split in SPLITS]
    return [_describe_column(dict(zip(SPLITS, column, strict=True))) for column in zip(*columns_by_split, strict=True)]


def _describe_column(by_split: dict[str, PartialSummary]) -> dict[str, Any]:
    return {
        "whole": PartialSummary.merged(by_split.values()).summary(_TEXTS_LISTED).model_dump(),
        "splits": {
            split: merged.summary(_TEXTS_LISTED_BY_SPLIT, with_bins=False).model_dump()
            for split, merged in by_split.items()
        },
    }
