"""The statements that Shardline builds around a user's table or query."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date
from functools import partial

import pyarrow as pa

from shardline.databases.columns import Column
from shardline.databases.dialects import Dialect
from shardline.databases.ranges import Range, spanning
from shardline.databases.statements import Snapshot, Statement, Value
from shardline.errors import Key, SettingError
from shardline.spec import sql
from shardline.spec.params import Param, Params, parse_time

# `source.table` is not SQL: a part may hold spaces or hyphens without quotes, and either kind of quote will do.
_PART = r'"(?:[^"]|"")+"|`[^`]+`|[^."`]+'
_TOTAL = Column("shardline_total", pa.int64())


def written(text: str, params: Params, key: Key, dialect: Dialect) -> Statement:
    """A user's SQL, with the values of the parameters that it mentions."""
    text = sql.one_statement(text, dialect.syntax, key)
    _, used = sql.bind(text, params, key, ":{}".format, dialect.syntax)
    return Statement(text, {name: _typed(value, key) for name, value in used.items()}, key)


def _typed(value: Param, key: Key) -> Value:
    """Text that is an ISO date or time is bound as one, since few databases would read its `T` and its zone."""
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?", value):
        with suppress(SettingError, OverflowError):
            moment = parse_time(value, key).astimezone(UTC).replace(tzinfo=None)
            return moment if len(value) > 10 else date.fromisoformat(value)
    return value


def table_name(name: str, dialect: Dialect) -> Statement:
    """The name with each part quoted. A part in lower case and without quotes is folded as the database folds it."""
    key = ("source", "table")
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", name):
        raise SettingError(key, f"{name!r} is not a name like orders or sales.orders")
    parts = []
    for part in re.findall(_PART, name):
        if part[0] in '"`':
            part = part[1:-1].replace('""', '"')
        elif dialect.upper and part.islower():
            part = part.upper()
        parts.append(dialect.quote(part))
    return Statement(".".join(parts), {}, key)


def subquery(query: Statement) -> Statement:
    # On the first line, so that the server's line numbers are the user's. A comment may end the last.
    return replace(query, sql=f"({query.sql}\n) q")


@dataclass(frozen=True)
class Selection:
    dialect: Dialect
    relation: Statement
    """What follows FROM."""
    query: Statement | None
    columns: Sequence[Column]
    by: Column | None
    """The partition column."""
    stored: Snapshot | None = None
    """The stored result that `relation` names, if it is one."""

    def at(self, snapshot: Snapshot | None) -> "Selection":
        if snapshot is None or snapshot.relation is None:
            return self
        relation = Statement(snapshot.relation, {}, self.relation.key)
        return replace(self, relation=relation, query=None, stored=snapshot)

    @property
    def is_ordered(self) -> bool:
        return self.query is not None and sql.is_ordered(self.query.sql, self.dialect.syntax)

    @property
    def is_random(self) -> bool:
        return self.query is not None and sql.is_random(self.query.sql, self.dialect.syntax)

    @property
    def probed(self) -> list[tuple[str, str, str]]:
        """Each column that has a probe, its condition, and what that means."""
        return [(column.name, *column.probe) for column in self.columns if column.probe]

    @property
    def delivered(self) -> list[Column]:
        """The result of `rows`: the columns, and then the probes."""
        return [*self.columns, *(Column(name, pa.bool_()) for name, _, _ in self.probed)]

    @property
    def delivered_with_total(self) -> list[Column]:
        return [*self.delivered, _TOTAL]

    @property
    def aggregate(self) -> str | None:
        """The checksum of the selected rows, if the server can take one."""
        if self.stored and self.stored.checksum:
            return self.stored.checksum
        return self.dialect.checksum(self.columns)

    @property
    def items(self) -> list[str]:
        """What to select for `delivered`."""
        items = []
        for column in self.columns:
            name = self.dialect.quote(column.name)
            selected = self.dialect.selected(column)
            items.append(name if selected == name else f"{selected} AS {name}")
        for index, (name, condition, _) in enumerate(self.probed):
            flag = condition.replace("{}", self.dialect.quote(name))
            items.append(f"{flag} AS shardline_{index}")
        return items

    def rows(self, within: Range | None) -> Statement:
        is_plain = not self.probed and all(column.cast == "{}" for column in self.columns)
        if self.query and within is None and is_plain:
            return self.query  # Some databases drop the ORDER BY of a subquery.
        return self._in_order(self.items, within)

    def rows_with_total(self, within: Range | None) -> Statement:
        return self._in_order([*self.items, f"{self.dialect.count} OVER () AS {_TOTAL.name}"], within)

    def count(self, within: Range | None) -> Statement:
        return self._select([f"{self.dialect.count} AS n"], within)

    def checksum(self, within: Range | None) -> Statement:
        return self._select([f"{self.dialect.count} AS n", f"{self.aggregate} AS h"], within)

    def checksums(self, ranges: Sequence[Range]) -> Statement:
        """In one scan, the index, count and checksum of each of these ranges that has rows. The gaps have index -1."""
        cases = []
        values: dict[str, Value] = {}
        for index, within in enumerate(ranges):
            condition, bounds = self.condition(within, suffix=f"_{index}")
            cases.append(f"WHEN {condition} THEN {index}")
            values |= bounds
        numbered = self.around(["*", f"CASE {' '.join(cases)} ELSE -1 END AS shardline_range"], ranges)
        items = f"shardline_range, {self.dialect.count} AS n, {self.aggregate} AS h"
        grouped = f"SELECT {items} FROM ({numbered.sql}) r GROUP BY shardline_range"
        return Statement(grouped, {**numbered.values, **values}, numbered.key)

    def extremes(self, window: Range) -> Statement:
        assert self.by
        column = self.dialect.quote(self.by.name)
        least = self.by.cast.replace("{}", f"MIN({column})")
        most = self.by.cast.replace("{}", f"MAX({column})")
        return self._select([f"{least} AS least_value", f"{most} AS most_value"], window)

    def around(self, items: Sequence[str], ranges: Sequence[Range]) -> Statement:
        """The rows in these ranges and in the gaps between them. With no ranges, all rows."""
        statement = self._select(items, None)
        if not ranges:
            return statement
        conditions = []
        values = dict(statement.values)
        for within in spanning(ranges):
            condition, bounds = self.condition(within)
            conditions.append(f"({condition})")
            values |= bounds
        return Statement(f"{statement.sql} WHERE {' OR '.join(conditions)}", values, statement.key)

    def condition(self, within: Range, suffix: str = "") -> tuple[str, dict[str, Value]]:
        assert self.by
        column = self.dialect.quote(self.by.name)
        return within.condition(column, partial(self.dialect.compared, self.by), suffix)

    def _in_order(self, items: Sequence[str], within: Range | None) -> Statement:
        if self.query and within is None:
            inner = replace(self.query, sql=self.dialect.ordered(self.query.sql))
            return replace(self, relation=subquery(inner))._select(items, None)
        return self._select(items, within)

    def _select(self, items: Sequence[str], within: Range | None) -> Statement:
        text = f"SELECT {', '.join(items)} FROM {self.relation.sql}"
        values = dict(self.relation.values)
        if within is not None:
            condition, bounds = self.condition(within)
            text += f" WHERE {condition}"
            values |= bounds
        return Statement(text, values, self.relation.key)
