"""Drawing train rows at random, and a rare class's rows more often."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.parts import HEADROOM, Part, note_of, with_note
from shardline.features.plan import Plan
from shardline.store.artifact import digest
from shardline.tasks.values import as_places
from shardline.tensors.backends.arrow import Array
from shardline.tensors.inputs import cells_per_row

_MOST_ROWS = 10_000
_FEWEST_ROWS = 200
_MOST_CELLS = 2_000_000
# A rare class is drawn more often, or nothing could be said of what gives it away.
_ROWS_OF_RARE_CLASS = 200
_MOST_CLASSES_FAVOURED = 10


@dataclass(frozen=True)
class Sampler:
    """Draws in two steps: a part's candidates, which are kept for other nights, and from those tonight's rows."""

    columns: pa.Schema
    label: str
    rows: int
    """About how many are wanted."""
    share: float
    """Each row's chance of being drawn."""
    least_shares: Mapping[str, float]
    """The least chance for the rows of each class. Empty if the label has no classes, or too many to favour any."""

    @classmethod
    def of(cls, plan: Plan, columns: pa.Schema, train_rows: float, rows_by_class: Mapping[str, float]) -> "Sampler":
        cells_with_label = 1 + cells_per_row(plan.inputs)
        rows = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // cells_with_label))
        share = min(1, rows / train_rows)
        if len(rows_by_class) > _MOST_CLASSES_FAVOURED:
            return cls(columns, plan.label.column, rows, share, {})
        fewest_per_class = min(_ROWS_OF_RARE_CLASS, rows / _MOST_CLASSES_FAVOURED)
        least_shares = {name: min(1, fewest_per_class / max(1, count)) for name, count in rows_by_class.items()}
        return cls(columns, plan.label.column, rows, share, least_shares)

    @property
    def name(self) -> str:
        """That under which a part's candidates are kept."""
        return digest(["candidates", self.columns.names])

    def candidates(self, part: Part, table: pa.Table) -> pa.Table:
        """More of a part's labelled rows than are needed tonight, with each row's draw in a last column."""
        wider = replace(
            self,
            share=min(HEADROOM * self.share, self.rows / max(1, len(table))),
            least_shares={name: HEADROOM * share for name, share in self.least_shares.items()},
        )
        draws = part.draws(len(table))
        is_drawn = draws < wider._shares_of_rows(table)
        # The cast drops the text's dictionaries, which hold the values of the whole part.
        drawn = table.filter(is_drawn).select(self.columns.names).cast(self.columns)
        return with_note(drawn.append_column("", [draws[is_drawn]]), [wider.share, wider.least_shares])

    def can_draw_from(self, candidates: pa.Table) -> bool:
        """Whether they hold every row that is drawn tonight. If they name any classes, they name all of their part."""
        kept_share, kept_by_class = note_of(candidates)
        if not kept_by_class:
            return bool(kept_share >= max([self.share, *self.least_shares.values()]))
        needed_by_class = {name: self.least_shares.get(name, 0) for name in kept_by_class}
        has_classes = all(max(kept_share, kept_by_class[name]) >= share for name, share in needed_by_class.items())
        return bool(kept_share >= self.share and has_classes)

    def draw(self, candidates: pa.Table) -> pa.Table:
        last = candidates.num_columns - 1
        draws = candidates.column(last).to_numpy()
        table = candidates.remove_column(last).replace_schema_metadata()
        return table.filter(draws < self._shares_of_rows(table))

    def _shares_of_rows(self, table: pa.Table) -> Array | float:
        if max(self.least_shares.values(), default=0) <= self.share:
            return self.share
        places = as_places(arrays.whole(table[self.label]), list(self.least_shares)).astype(int)
        return np.maximum(self.share, np.take([*self.least_shares.values(), 0], places))  # -1 is no class.
