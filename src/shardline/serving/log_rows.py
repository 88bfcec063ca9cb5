"""The rows of requests in the form in which they are logged, so that all clients' rows make one table."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from shardline.scoring import name_matching
from shardline.serving.rows import RowScorer
from shardline.store import request_log

MOST_EXTRA_COLUMNS = 100
"""Of those that the model's source did not have. Each makes the log slower to read, and any client can add them."""

_CONTAINERS = {list, dict}

Row = Mapping[str, Any]


class LogRows:
    """Threads share it without a lock. At worst, they let in a few more extra columns."""

    def __init__(self) -> None:
        self._extra_columns: set[str] = set()

    def of(self, sent: Iterable[Row], scorer: RowScorer, are_inputs: bool) -> Iterator[dict[str, Any]]:
        """`are_inputs` says that the rows hold the export's own tensors, and so are derived already."""
        # A reader takes its columns from the first lines, so each line has all that another line may need.
        empty_row = dict.fromkeys(column.name for column in scorer.columns)
        empty_row |= dict.fromkeys(map(request_log.derived, scorer.derivations.expressions))
        untyped = {column.name for column in scorer.columns if column.kind is None}
        columns_by_keys: dict[tuple[str, ...], dict[str, str]] = {}
        for given in sent:
            row = given if _CONTAINERS.isdisjoint(map(type, given.values())) else scorer.records.flattened(given)
            keys = tuple(row)
            if keys not in columns_by_keys:
                columns_by_keys[keys] = self._columns_for(keys, scorer, are_inputs)
            yield empty_row | _in_columns(row, columns_by_keys[keys], untyped)

    def _columns_for(self, keys: Collection[str], scorer: RowScorer, are_inputs: bool) -> dict[str, str]:
        """The log's column for each key that gets one."""
        free_keys = [key for key in keys if not request_log.is_reserved(key)]
        columns = {key: name for name, key in name_matching.match(scorer.records.names, free_keys).items()}
        computed, _ = scorer.derivations.possible_from(columns.values(), replacing=())
        for key, name in columns.items():
            if name in scorer.derivations.expressions and (are_inputs or name not in computed.expressions):
                columns[key] = request_log.derived(name)

        extra = {key for key in free_keys if key not in columns}
        # All or none, so that one wide row does not use up the room.
        if len(self._extra_columns | extra) <= MOST_EXTRA_COLUMNS:
            self._extra_columns |= extra
        return columns | {key: key for key in extra if key in self._extra_columns}


def _in_columns(row: Row, columns: Mapping[str, str], untyped: Collection[str]) -> dict[str, Any]:
    """Objects become text, as their keys would be columns too. In an `untyped` column, `derive` may read those keys."""
    line = {}
    others = {}
    for key, value in row.items():
        column = columns.get(key)
        if column is None:
            others[key] = value
        elif type(value) in _CONTAINERS and _holds_objects(value) and column not in untyped:
            line[column] = _as_text(value)
        else:
            line[column] = value
    if others:
        line[request_log.OTHER] = _as_text(others)
    return line


def _holds_objects(value: Any) -> bool:
    if type(value) is not list:
        return type(value) is dict
    types = set(map(type, value))
    return dict in types or (list in types and any(map(_holds_objects, value)))


def _as_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()
