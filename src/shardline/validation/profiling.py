"""Profiling all splits in one pass, on Beam. A part that an earlier run has summarised is not read again."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.beam import Beam, Emit, Json
from shardline.compute.dataset import Dataset, as_tasks
from shardline.compute.parts import HEADROOM, Part, Parts, Summaries, SummaryStore, is_worth_keeping, note_of, with_note
from shardline.spec.split import SPLITS
from shardline.store.cache import Attempt
from shardline.tasks import sets
from shardline.tasks.label_column import LabelColumn
from shardline.tensors import inputs
from shardline.validation import duplicates, sampling, suspects
from shardline.validation.periods import Periods
from shardline.validation.profile import Column, Kind, Profile
from shardline.validation.summaries import PartialSummary, kind_of, packed, unpacked

_VERSION = 2
"""Raise it when the same part would be summarised differently."""

_MERGE_AT = 32
# A table for each column of each part would cost more to pass around than to merge.
_COLUMNS_PER_BLOCK = 16
_TEXTS_LISTED = 200
_TEXTS_LISTED_BY_SPLIT = 5
# Identifiers, leaks and relations to the label are looked for in rows of the train split that are drawn at random.
_SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 2_000_000
# The names of what is kept of a part, and the keys of the shuffle, besides the number of each block of columns.
_SAMPLE = "sample"
_ROW_HASHES = "row hashes"
_DRAWS = "draws"


@dataclass(frozen=True)
class Profiled:
    profile: Profile
    parts: int
    reused_parts: int
    """Those that were not read, since an earlier run had kept all that is needed of them."""


def profile(
    dataset: Dataset, label: LabelColumn | None, beam: Beam, attempt: Attempt | None, clock: str | None = None
) -> Profiled:
    """Without an attempt, nothing is kept for a later run."""
    parts = Parts(dataset, attempt)
    schema = dataset.schema
    rows_by_split = {split: sum(part.chunk.rows for part in parts.by_split[split]) for split in SPLITS}
    rows = sum(rows_by_split.values())
    label_name = label.name if label else None
    set_label = label if label and arrays.is_list(label.read(schema.empty_table()).type) else None
    store = parts.store("profile", _VERSION, *([set_label.name, *set_label.reading] if set_label else []))
    work = _Pass(schema, label_name, set_label, clock, rows, rows_by_split["train"], store)
    tasks = []
    for split in SPLITS:
        tasks += as_tasks(parts.by_split[split])
    read_by_task, merged = beam.shuffle("profiling", tasks, work.summarise, work.merge, keys=len(work.blocks) + 2)
    parts.record_reads(chain.from_iterable(read_by_task))

    described: dict[str, dict[str, Any]] = {}
    for block, names in work.blocks.items():
        described.update(zip(names, merged[block], strict=True))
    columns = {}
    for field in schema:
        from_all_rows = described[field.name]
        from_sample = merged[_SAMPLE]["columns"].get(field.name, {})
        columns[field.name] = Column(type=str(field.type), kind=work.kinds[field.name], **from_all_rows, **from_sample)
    if set_label:
        columns[set_label.name].is_set = True
    whole = Profile(
        rows=rows,
        columns=columns,
        label=label_name,
        clock=clock,
        periods=merged[_SAMPLE]["periods"],
        repeats=merged[_SAMPLE]["repeats"],
        duplicate_share=merged[_ROW_HASHES]["duplicate_share"],
    )
    return Profiled(whole, parts.count, parts.reused)


@dataclass(frozen=True)
class _Pass:
    """The two halves of the shuffle. `merge` gives plain data, which Beam can carry."""

    schema: pa.Schema
    label: str | None
    set_label: LabelColumn | None
    """The label, if it holds sets. It is then profiled as lists of texts, however the source spells them."""
    clock: str | None
    rows: int
    train_rows: int
    store: SummaryStore

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        kinds = {field.name: kind_of(field.type) for field in self.schema}
        if self.set_label:
            kinds[self.set_label.name] = "text"
        return kinds

    @cached_property
    def blocks(self) -> dict[str, list[str]]:
        """The columns whose summaries travel together, by a key. Text has summaries of another form than all else."""
        texts = [name for name, kind in self.kinds.items() if kind == "text"]
        others = [name for name, kind in self.kinds.items() if kind != "text"]
        blocks = []
        for names in (texts, others):
            blocks += [names[start : start + _COLUMNS_PER_BLOCK] for start in range(0, len(names), _COLUMNS_PER_BLOCK)]
        return {str(number): names for number, names in enumerate(blocks)}

    def summarise(self, parts: list[Part], emit: Emit) -> list[str]:
        """Emit what is known of some parts of one split. Returns the names of those that had to be read."""
        split = parts[0].chunk.split
        read = []
        so_far: Summaries = {}
        for part in parts:
            kept = self.store.load(part)
            if not self._is_enough(kept, part):
                kept = self._read(part)
                read.append(part.name)

            hashes = kept[_ROW_HASHES]["hash"].to_numpy()
            emit(_ROW_HASHES, duplicates.kept_hashes(hashes, duplicates.kept_share(self.rows)))
            if split == "train":
                is_drawn = kept[_DRAWS]["draw"].to_numpy() < self._sampled_share(part)
                emit(_SAMPLE, kept[_SAMPLE].filter(is_drawn))
            for block in self.blocks:
                so_far[block] = _merged_blocks(so_far[block], kept[block]) if block in so_far else kept[block]
        for block, table in so_far.items():
            emit(block, with_note(table, [split, note_of(table)]))
        return read

    def _is_enough(self, kept: Summaries, part: Part) -> bool:
        """Whether as large a share of the part's rows and hashes was kept as this dataset needs."""
        if not kept:
            return False
        has_rows = part.chunk.split != "train" or note_of(kept[_DRAWS]) >= self._sampled_share(part)
        has_hashes = note_of(kept[_ROW_HASHES]) >= duplicates.kept_share(self.rows)
        return bool(has_rows and has_hashes)

    def _read(self, part: Part) -> Summaries:
        """Summarise a part, and keep that. Rows are drawn from every split, since a day moves on into train."""
        table = part.chunk.read(self.schema)
        if self.set_label:
            lists = sets.canonical(self.set_label.read(table))
            table = table.set_column(table.schema.get_field_index(self.label), self.label, lists)
        kept = {}
        for block, names in self.blocks.items():
            kept[block] = packed([PartialSummary.of(table[name], name == self.label) for name in names])

        scalars = table.select(self._scalars.names)
        hashed_share = HEADROOM * duplicates.kept_share(self.rows)
        kept[_ROW_HASHES] = with_note(
            duplicates.kept_hashes(duplicates.row_hashes(scalars), hashed_share), hashed_share
        )

        drawn_share = min(HEADROOM * self._sampled_share(part), self._sample_rows / max(1, len(table)))
        draws = part.draws(len(table))
        is_drawn = draws < drawn_share
        kept[_DRAWS] = with_note(pa.table({"draw": draws[is_drawn]}), drawn_share)
        # The cast drops the text's dictionaries, which hold the values of the whole part.
        kept[_SAMPLE] = scalars.filter(is_drawn).cast(self._scalars)
        if self.set_label:
            kept[_SAMPLE] = kept[_SAMPLE].append_column(self.label, table[self.label].filter(is_drawn))
        if is_worth_keeping(kept, table):
            self.store.save(part, kept)
        return kept

    def _sampled_share(self, part: Part) -> float:
        """Each train row's chance of being drawn. A part that is larger than the train split is not of it."""
        return min(1, self._sample_rows / max(self.train_rows, part.chunk.rows))

    @property
    def _sample_rows(self) -> int:
        return min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(self.schema))

    def merge(self, key: str, tables: Iterator[pa.Table]) -> Json:
        if key == _SAMPLE:
            return self._describe_sample(pa.concat_tables(tables))
        if key == _ROW_HASHES:
            return {"duplicate_share": duplicates.share_of(tables, self.rows)}
        return _describe_block(tables)

    @cached_property
    def _scalars(self) -> pa.Schema:
        scalars = [field for field in self.schema if inputs.is_scalar(field.type)]
        return pa.schema(field for field in scalars if not (self.set_label and field.name == self.label))

    def _describe_sample(self, sample: pa.Table) -> dict[str, Any]:
        label = arrays.whole(sample[self.label]) if self.label else pa.nulls(len(sample), pa.float64())
        association = suspects.SetAssociation(label) if self.set_label else suspects.Association(label)
        correlator = sampling.Correlator(label)
        periods = Periods(arrays.whole(sample[self.clock]) if self.clock else None)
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
                "swings": {length: swing.model_dump() for length, swing in periods.swings(values).items()},
            }
            if is_identifier or described.unique:
                keys.append(name)
        _, counts = np.unique(
            duplicates.row_hashes(sample.select(self._scalars.names).drop_columns(keys)), return_counts=True
        )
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
