"""Sorting the rows of a request into groups that are handled alike, and putting the results back in order.

An Arrow column has one type, but each JSON value has its own. If all were given a common type, a row's result would
depend on the other rows.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from shardline.tensors.backends.arrow import Array

K = TypeVar("K", bound=Hashable)

Rows = Sequence[int]
"""The numbers of some rows."""


class Part(NamedTuple):
    """A column's values in some rows."""

    rows: Rows
    values: pa.Array


def rows_by(keys: Iterable[K]) -> dict[K, list[int]]:
    """The rows that have each key, given each row's key."""
    groups = defaultdict(list)
    for row, key in enumerate(keys):
        groups[key].append(row)
    return groups


def merged_by_type(parts: Sequence[Part], count: int) -> list[Part]:
    """One part for each type. If there is only one, it has all `count` rows in order."""
    merged = []
    for places in rows_by(part.values.type for part in parts).values():
        rows = [row for place in places for row in parts[place].rows]
        merged.append(Part(rows, pa.concat_arrays([parts[place].values for place in places])))
    if len(merged) > 1:
        return merged
    (whole,) = merged
    return [Part(range(count), whole.values.take(np.argsort(whole.rows)))]


def uniform_tables(columns: Mapping[str, Sequence[Part]], count: int) -> Iterator[tuple[Rows, pa.Table]]:
    """The fewest tables in which each column has one type, each with the numbers of its rows."""
    if all(len(parts) == 1 for parts in columns.values()):
        yield range(count), _table({name: parts[0].values for name, parts in columns.items()}, count)
        return

    part_of_row = np.empty((len(columns), count), int)
    place_in_part = np.empty((len(columns), count), int)
    for index, parts in enumerate(columns.values()):
        for number, part in enumerate(parts):
            part_of_row[index, part.rows] = number
            place_in_part[index, part.rows] = range(len(part.rows))

    for numbers, rows in rows_by(map(tuple, part_of_row.T.tolist())).items():
        taken = {}
        for index, (name, parts) in enumerate(columns.items()):
            taken[name] = parts[numbers[index]].values.take(place_in_part[index, rows])
        yield rows, _table(taken, len(rows))


def _table(columns: Mapping[str, pa.Array], count: int) -> pa.Table:
    """With no columns it still has its rows, for an expression that reads none."""
    if not columns:
        return pa.table({"": pa.nulls(count)}).select([])
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def in_order(pieces: Sequence[tuple[Rows, Array]]) -> Array:
    """One tensor of all rows, from a piece for each group."""
    if len(pieces) == 1:
        return pieces[0][1]
    rows = np.concatenate([rows for rows, _ in pieces])
    return np.concatenate([tensor for _, tensor in pieces])[np.argsort(rows)]
