"""The first cells of some text columns, arranged for guessing their types.

The distinct values of all columns lie end to end in one array, so each rule runs once however many columns there are.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.spec.source import SourceSettings
from shardline.tables import cells, spelling
from shardline.tables.cells import Column

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Sample:
    """The distinct values of each column, trimmed, column after column and each in the order of its rows."""

    names: Sequence[str]
    values: pa.Array
    owners: NDArray[np.int64]
    """For each value, the place of its column in `names`."""
    counts: NDArray[np.int64]
    """For each value, the cells that have it."""
    present: Mask
    """For each value, whether it is one even in a column that is not text, as NA is not."""

    @classmethod
    def of(cls, table: pa.Table, settings: SourceSettings) -> "Sample":
        """`table` has text cells."""
        counted = [pc.value_counts(column) for column in table.columns]
        pairs = pa.chunked_array(counted, pa.struct({"values": pa.string(), "counts": pa.int64()})).combine_chunks()
        owners = np.repeat(np.arange(len(counted)), [len(values) for values in counted])
        filled = arrays.is_valid(pairs.field("values"))
        pairs = pairs.filter(filled)
        values = pc.utf8_trim_whitespace(pairs.field("values"))
        present = ~arrays.is_among(values, ("", *cells.MISSING_OTHERWISE, *settings.null_values))
        return cls(table.column_names, values, owners[filled], pairs.field("counts").to_numpy(), present)

    def matches(self, pattern: str) -> Mask:
        return arrays.contains(self.values, f"^(?:{pattern})$")

    def count_values(self, chosen: Mask) -> NDArray[np.int64]:
        """For each column, how many of its values are chosen."""
        return np.bincount(self.owners[chosen], minlength=len(self.names))

    def count_cells(self, chosen: Mask) -> NDArray[np.float64]:
        """For each column, how many of its cells have a chosen value."""
        return np.bincount(self.owners[chosen], self.counts[chosen], len(self.names)).astype(np.float64)

    def examples(self, chosen: Mask) -> dict[int, str]:
        """The first chosen value of each column that has one, by the column's place."""
        places = np.flatnonzero(chosen)
        owners, firsts = np.unique(self.owners[places], return_index=True)
        return dict(zip(owners.tolist(), self.values.take(places[firsts]).to_pylist(), strict=True))

    def of_columns(self, chosen: Iterable[bool]) -> Mask:
        """The values that are present in the chosen columns."""
        return np.fromiter(chosen, bool, len(self.names))[self.owners] & self.present

    def kinds(self, columns: Sequence[Column], chosen: Mask) -> NDArray[np.str_]:
        """The narrowest kind of each chosen value under its column's decimal mark, and blank for the others."""
        kinds = np.full(len(self.values), "", "<U11")
        for mark in {column.decimal for column in columns}:
            marked = chosen & self.of_columns(column.decimal == mark for column in columns)
            kinds[marked] = cells.classify(spelling.plain(self.values.filter(marked), mark))
        return kinds
