"""Converting a table of text cells to given types, and reporting the values that disprove one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.store.artifact import digest
from shardline.tables import cells
from shardline.tables.cells import Column, Typed
from shardline.tables.column_names import UNNAMED
from shardline.tables.source import Observations, ReadLog

# The observations that are made here. Each holds an entry for each column of which there is something to say.
MISFITS = "misfits"
"""The kinds in `Typed.misfits`."""
DATE_ORDERS = "date_orders"
"""The first `Typed.order` that is settled, or else `unsettled`."""
DOUBTS = "doubts"
"""The first example of each cause in `Typed.doubts`."""


class BadCell(NamedTuple):
    row: int
    column: str
    reason: str
    remedy: str


@dataclass(frozen=True)
class Converted:
    values: dict[str, pa.Array]
    good: NDArray[np.bool_]
    """The rows that have no bad cell."""
    bad_cells: list[BadCell]
    """The first of each bad row, in order. Beyond the limit on bad rows, some are left out."""


@dataclass(frozen=True)
class TextColumns:
    columns: tuple[Column, ...]

    @cached_property
    def identity(self) -> str:
        return digest([vars(column) for column in self.columns])

    @cached_property
    def schema(self) -> pa.Schema:
        """Without the columns that have neither a name nor a value."""
        real = [column for column in self.columns if column.kind != "empty" or not column.name.startswith(UNNAMED)]
        return pa.schema((column.name, column.type) for column in real)

    @property
    def unseen(self) -> list[str]:
        """The columns that have a name and no value."""
        empty = [column.name for column in self.columns if column.kind == "empty"]
        return [name for name in empty if not name.startswith(UNNAMED)]

    def convert(self, table: pa.Table, log: ReadLog) -> Converted | None:
        """None from the first table of a partition that these types cannot read. Later ones add to the observations."""
        values = {}
        good = np.ones(len(table), bool)
        bad_cells = []
        for column, typed in convert_columns(table, self.columns):
            values[column.name] = typed.values
            _observe(column.name, typed, log.observations)
            if typed.bad is None or typed.order:
                continue
            for row in np.flatnonzero(typed.bad & good)[: log.limit + 1]:
                reason, remedy = column.complaint(table[column.name][row])
                bad_cells.append(BadCell(int(row), column.name, reason, remedy))
            good &= ~typed.bad
        if MISFITS in log.observations or DATE_ORDERS in log.observations:
            return None
        return Converted(values, good, sorted(bad_cells))


def _observe(name: str, typed: Typed, observations: Observations) -> None:
    for cause, example in typed.doubts.items():
        examples = observations.setdefault(DOUBTS, {}).setdefault(name, {})
        examples.setdefault(cause, example)
    if typed.order:
        orders = observations.setdefault(DATE_ORDERS, {})
        if orders.get(name, "unsettled") == "unsettled":
            orders[name] = typed.order
    elif typed.misfits:
        misfits = observations.setdefault(MISFITS, {})
        misfits[name] = sorted({*misfits.get(name, ()), *typed.misfits})


def convert_columns(table: pa.Table, columns: Sequence[Column]) -> list[tuple[Column, Typed]]:
    """Each column with its converted cells. Short columns that are read alike are converted together."""
    alike = defaultdict(list)
    for column in columns:
        alike[replace(column, name="")].append(column)
    converted: dict[str, Typed] = {}
    for members in alike.values():
        for group in arrays.short_groups(members, len(table)):
            names = [column.name for column in group]
            converted.update(zip(names, _convert_group(table, group), strict=True))
    return [(column, converted[column.name]) for column in columns]


def _convert_group(table: pa.Table, group: Sequence[Column]) -> Iterator[Typed]:
    """At once if there is nothing to report, and otherwise one by one."""
    texts = [arrays.whole(table[column.name]) for column in group]
    # Text stays encoded, and each column needs a dictionary of its own.
    if len(group) > 1 and group[0].kind not in ("string", "padded"):
        together = cells.convert(pa.concat_arrays(map(arrays.decoded, texts)), group[0])
        if together.bad is None and not (together.misfits or together.order or together.doubts):
            rows = len(table)
            return (Typed(together.values.slice(place * rows, rows)) for place in range(len(group)))
    return map(cells.convert, texts, group)
