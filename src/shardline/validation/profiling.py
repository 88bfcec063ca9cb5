"""Profiling all splits in one pass, on Beam. A part that an earlier run has summarised is not read again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.beam import Beam, Emit
from shardline.compute.dataset import Dataset, as_tasks
from shardline.compute.parts import HEADROOM, Part, Summaries, SummaryStore, note_of, parts_by_split, with_note
from shardline.spec.split import SPLITS
from shardline.store.cache import Attempt
from shardline.tensors import inputs
from shardline.validation import duplicates, sampling, suspects
from shardline.validation.profile import Column, Profile
from shardline.validation.summaries import PartialSummary, kind_of

_VERSION = 1
"""Raise it when the same part would be summarised differently."""

_MERGE_AT = 32
_TEXTS_LISTED = 200
_TEXTS_LISTED_BY_SPLIT = 5
# Identifiers, leaks and relations to the label are looked for in rows of the train split that are drawn at random.
_SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 2_000_000
# The names of what is kept of a part, and the keys of the shuffle, besides each column's number.
_SAMPLE = "sample"
_ROW_HASHES = "row hashes"
_DRAWS = "draws"


@dataclass(frozen=True)
class Profiled:
    profile: Profile
    parts: int
    reused_parts: int
    """Those that were not read, since an earlier run had kept all that is needed of them."""


def profile(dataset: Dataset, label: str, beam: Beam, attempt: Attempt) -> Profiled:
    schema = dataset.schema
    parts = parts_by_split(dataset)
    rows_by_split = {split: sum(part.chunk.rows for part in parts[split]) for split in SPLITS}
    store = SummaryStore(attempt, ["profile", _VERSION])
    work = _Pass(schema, label, sum(rows_by_split.values()), rows_by_split["train"], store)
    tasks = []
    for split in SPLITS:
        tasks += as_tasks(parts[split])
    reused, merged = beam.shuffle("profiling", tasks, work.summarise, work.merge, keys=len(schema) + 2)

    columns = {}
    for index, field in enumerate(schema):
        from_all_rows = merged[str(index)]
        from_sample = merged[_SAMPLE]["columns"].get(field.name, {})
        columns[field.name] = Column(type=str(field.type), kind=kind_of(field.type), **from_all_rows, **from_sample)
    whole = Profile(
        rows=work.rows,
        columns=columns,
        label=label,
        repeats=merged[_SAMPLE]["repeats"],
        duplicate_share=merged[_ROW_HASHES]["duplicate_share"],
    )
    parts_with_rows = [part for split in SPLITS for part in parts[split] if part.chunk.rows]
    return Profiled(whole, len(parts_with_rows), sum(reused))


@dataclass(frozen=True)
class _Pass:
    """The two halves of the shuffle. `merge` gives plain data, which Beam can carry."""

    schema: pa.Schema
    label: str
    rows: int
    train_rows: int
    store: SummaryStore

    def summarise(self, parts: list[Part], emit: Emit) -> int:
        """Emit what is known of some parts of one split. Returns how many of them did not have to be read."""
        split = parts[0].chunk.split
        reused = 0
        so_far: list[pa.Table] = []
        for part in parts:
            kept = self.store.load(part)
            if self._is_enough(kept, part):
                reused += 1
            else:
                kept = self._read(part)

            hashes = kept[_ROW_HASHES]["hash"].to_numpy()
            emit(_ROW_HASHES, duplicates.kept_hashes(hashes, duplicates.kept_share(self.rows)))
            if split == "train":
                is_drawn = kept[_DRAWS]["draw"].to_numpy() < self._sampled_share(part)
                emit(_SAMPLE, kept[_SAMPLE].filter(is_drawn))
            summaries = [kept[str(index)] for index in range(len(self.schema))]
            if so_far:
                summaries = [_merged(pair) for pair in zip(so_far, summaries, strict=True)]
            so_far = summaries
        for index, summary in enumerate(so_far):
            emit(str(index), with_note(summary, [split, note_of(summary)]))
        return reused

    def _is_enough(self, kept: Summaries, part: Part) -> bool:
        """Whether as large a share of the part's rows and hashes was kept as this dataset needs."""
        if not kept:
            return False
        has_rows = note_of(kept[_DRAWS]) >= self._sampled_share(part)
        has_hashes = note_of(kept[_ROW_HASHES]) >= duplicates.kept_share(self.rows)
        return bool(has_rows and has_hashes)

    def _read(self, part: Part) -> Summaries:
        """Summarise a part, and keep that. Rows are drawn from every split, since a day moves on into train."""
        table = part.chunk.read(self.schema)
        kept = {str(index): PartialSummary.of(column).packed() for index, column in enumerate(table.columns)}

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
        self.store.save(part, kept, table.get_total_buffer_size())
        return kept

    def _sampled_share(self, part: Part) -> float:
        """Each train row's chance of being drawn. A part that is larger than the train split is not of it."""
        return min(1, self._sample_rows / max(self.train_rows, part.chunk.rows))

    @property
    def _sample_rows(self) -> int:
        return min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(self.schema))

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


def _merged(packed_summaries: Iterable[pa.Table]) -> pa.Table:
    return PartialSummary.merged(map(PartialSummary.unpacked, packed_summaries)).packed()


def _describe_column(packed_summaries: Iterator[pa.Table]) -> dict[str, Any]:
    parts: dict[str, list[PartialSummary]] = {split: [] for split in SPLITS}
    for packed in packed_summaries:
        split, note = note_of(packed)
        parts[split].append(PartialSummary.unpacked(with_note(packed, note)))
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
