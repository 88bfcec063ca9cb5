"""The rows of a request as columns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

from shardline.scoring.name_matching import letters
from shardline.serving.rows.errors import RowError, unexpected
from shardline.serving.rows.parts import Rows, rows_by
from shardline.tables import limits

Columns = dict[str, Sequence[Any]]
"""Each key's value in each row."""


class Records:
    """Reads rows as the JSON format does: a field of an object within a row is the column `outer.inner`."""

    def __init__(self, names: Iterable[str]) -> None:
        """`names` are the columns that a row may usefully have."""
        self.names = frozenset(names)
        self._letters = frozenset(map(letters, self.names))
        self._fields: dict[str, list[str]] = {}
        """For each object in which there are such columns, those columns."""
        for name in self.names:
            outer = name.rpartition(".")[0]
            while outer:
                self._fields.setdefault(outer, []).append(name)
                outer = outer.rpartition(".")[0]

    def useful_keys(self, keys: Iterable[str]) -> tuple[str, ...]:
        """Those that may stand for a column, sorted. Rows that differ only in the rest, or in order, are alike."""
        return tuple(sorted(key for key in keys if key in self.names or letters(key) in self._letters))

    def groups(self, rows: Sequence[Any]) -> Iterator[tuple[Rows, Columns]]:
        """The columns of each group of rows that have the same useful keys."""
        for number, row in enumerate(rows):
            if not isinstance(row, dict):
                raise unexpected(number, None, row, "an object with a key for each column")
        by_keys = rows_by(map(tuple, rows))
        if any(self._has_objects(keys, [rows[number] for number in numbers]) for keys, numbers in by_keys.items()):
            rows = [self.flattened(row, number) for number, row in enumerate(rows)]
            by_keys = rows_by(map(tuple, rows))

        by_useful_keys: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for keys, numbers in by_keys.items():
            by_useful_keys[self.useful_keys(keys)] += numbers
        for keys, numbers in by_useful_keys.items():
            numbers.sort()
            members = [rows[number] for number in numbers]
            yield numbers, {key: list(map(itemgetter(key), members)) for key in keys}

    def flattened(self, row: Mapping[str, Any], number: int = 0) -> dict[str, Any]:
        """The row with a key for each column. An error names it by its `number`."""
        return dict(self._flattened(number, row, "", 0))

    def _has_objects(self, keys: Sequence[str], rows: Sequence[dict[str, Any]]) -> bool:
        others = [key for key in keys if key not in self.names]
        return any(key in self._fields or dict in map(type, map(itemgetter(key), rows)) for key in others)

    def _flattened(self, number: int, record: Mapping[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
        if depth > limits.NESTING:
            raise RowError(number, None, str(limits.too_deep("it")))
        for key, value in record.items():
            name = prefix + key
            if name in self.names:
                yield name, value
            elif isinstance(value, dict):
                yield from self._flattened(number, value, f"{name}.", depth + 1)
            elif value is None and name in self._fields:
                yield from ((field, None) for field in self._fields[name])
            else:
                yield name, value
