"""The rows of a request as columns."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any

from shardline.serving.rows.errors import RowError, unexpected
from shardline.serving.rows.parts import Rows, rows_by
from shardline.tables import limits

Columns = dict[str, Sequence[Any]]
"""Each key's value in each row."""


class Records:
    """Reads rows as the JSON format does: a field of an object within a row is the column `outer.inner`."""

    def __init__(self, trained: Collection[str]) -> None:
        self._trained = frozenset(trained)
        self._fields: dict[str, list[str]] = {}
        """For each object in which training had columns, those columns."""
        for name in trained:
            outer = name.rpartition(".")[0]
            while outer:
                self._fields.setdefault(outer, []).append(name)
                outer = outer.rpartition(".")[0]

    def groups(self, rows: Sequence[Any]) -> Iterator[tuple[Rows, Columns]]:
        """The columns of each group of rows that have the same keys."""
        for number, row in enumerate(rows):
            if not isinstance(row, dict):
                raise unexpected(number, None, row, "an object with a key for each column")
        if self._fields or dict in set(map(type, chain.from_iterable(map(dict.values, rows)))):
            rows = [dict(self._flattened(number, row, "", 0)) for number, row in enumerate(rows)]

        for keys, numbers in rows_by(map(tuple, rows)).items():
            values = list(chain.from_iterable(rows[number].values() for number in numbers))
            yield numbers, {key: values[place :: len(keys)] for place, key in enumerate(keys)}

    def _flattened(self, number: int, record: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
        if depth > limits.NESTING:
            raise RowError(number, None, str(limits.too_deep("it")))
        for key, value in record.items():
            name = prefix + key
            if name in self._trained:
                yield name, value
            elif isinstance(value, dict):
                yield from self._flattened(number, value, f"{name}.", depth + 1)
            elif value is None and name in self._fields:
                yield from ((field, None) for field in self._fields[name])
            else:
                yield name, value
