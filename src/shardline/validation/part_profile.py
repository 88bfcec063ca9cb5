"""What a profile needs of one part: a summary of each column, some of its rows, and some of their hashes."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.ahead import NewPart
from shardline.compute.parts import HEADROOM, Part, Summaries, SummaryStore, is_worth_keeping, note_of, with_note
from shardline.store.cache import Attempt
from shardline.tasks import sets
from shardline.tasks.label_column import LabelColumn
from shardline.tensors import inputs
from shardline.validation import duplicates
from shardline.validation.profile import Kind
from shardline.validation.summaries import PartialSummary, kind_of, packed

VERSION = 3
"""Raise it when the same part would be summarised differently."""

# A table for each column of each part would cost more to pass around than to merge.
_COLUMNS_PER_BLOCK = 16
# Identifiers, leaks and relations to the label are looked for in rows of the train split that are drawn at random.
_SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 2_000_000
# The names of what is kept of a part, besides the number of each block of columns.
_SAMPLE = "sample"
_ROW_HASHES = "row hashes"
_DRAWS = "draws"


@dataclass(frozen=True)
class PartProfiler:
    """Summarises the parts of one dataset. It travels to the workers."""

    schema: pa.Schema
    label: LabelColumn | None
    rows: int
    train_rows: int
    attempt: Attempt | None
    """Without one, nothing is kept."""

    @property
    def label_name(self) -> str | None:
        return self.label.name if self.label else None

    @cached_property
    def set_label(self) -> LabelColumn | None:
        """The label, if it holds sets. It is then profiled as lists of texts, however the source spells them."""
        if self.label is None:
            return None
        no_labels = self.label.read(pa.schema([self.schema.field(self.label.name)]).empty_table())
        return self.label if arrays.is_list(no_labels.type) else None

    @cached_property
    def store(self) -> SummaryStore:
        of_sets = [self.set_label.name, *self.set_label.reading] if self.set_label else []
        return SummaryStore(self.attempt, ("profile", VERSION, *of_sets))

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

    @cached_property
    def scalars(self) -> pa.Schema:
        """The columns by which rows are told apart."""
        scalars = [field for field in self.schema if inputs.is_scalar(field.type)]
        return pa.schema(field for field in scalars if not (self.set_label and field.name == self.set_label.name))

    def summarise(self, part: Part, table: pa.Table) -> Summaries:
        """Summarise a part, and keep that. Rows are drawn from every split, since a day moves on into train."""
        if self.set_label:
            lists = sets.canonical(self.set_label.read(table))
            table = table.set_column(table.schema.get_field_index(self.label_name), self.label_name, lists)
        kept = {}
        for block, names in self.blocks.items():
            kept[block] = packed([PartialSummary.of(table[name], name == self.label_name) for name in names])

        scalars = table.select(self.scalars.names)
        hashed_share = HEADROOM * duplicates.kept_share(self.rows)
        hashes = duplicates.kept_hashes(duplicates.row_hashes(scalars), hashed_share)
        kept[_ROW_HASHES] = with_note(hashes, hashed_share)

        drawn_share = min(HEADROOM * self._sampled_share(part), self._sample_rows / max(1, len(table)))
        draws = part.draws(len(table))
        is_drawn = draws < drawn_share
        kept[_DRAWS] = with_note(pa.table({"draw": draws[is_drawn]}), drawn_share)
        # The cast drops the text's dictionaries, which hold the values of the whole part.
        kept[_SAMPLE] = scalars.filter(is_drawn).cast(self.scalars)
        if self.set_label:
            kept[_SAMPLE] = kept[_SAMPLE].append_column(self.label_name, table[self.label_name].filter(is_drawn))
        if is_worth_keeping(kept, table):
            self.store.save(part, kept)
        return kept

    def is_enough(self, kept: Summaries, part: Part) -> bool:
        """Whether as large a share of the part's rows and hashes was kept as this dataset needs."""
        if not kept:
            return False
        has_rows = part.chunk.split != "train" or note_of(kept[_DRAWS]) >= self._sampled_share(part)
        has_hashes = note_of(kept[_ROW_HASHES]) >= duplicates.kept_share(self.rows)
        return bool(has_rows and has_hashes)

    def hashes_in(self, kept: Summaries) -> pa.Table:
        """Those from which this dataset's copies are counted."""
        return duplicates.kept_hashes(kept[_ROW_HASHES]["hash"].to_numpy(), duplicates.kept_share(self.rows))

    def sample_in(self, kept: Summaries, part: Part) -> pa.Table:
        """The rows that a part of the train split gives to this dataset's sample."""
        return kept[_SAMPLE].filter(kept[_DRAWS]["draw"].to_numpy() < self._sampled_share(part))

    def _sampled_share(self, part: Part) -> float:
        """Each train row's chance of being drawn. A part that is larger than the train split is not of it."""
        return min(1, self._sample_rows / max(self.train_rows, part.chunk.rows))

    @property
    def _sample_rows(self) -> int:
        return min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(self.schema))


def profile_ahead(label: LabelColumn, new: NewPart) -> None:
    profiler = PartProfiler(new.dataset.schema, label, new.expected_rows, new.expected_rows, new.attempt)
    profiler.summarise(new.part, new.rows)
