"""The statements that Shardline builds around a user's table or query."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date
from functools import partial

import pyarrow as pa

from shardline.errors import Key, SettingError
from shardline.sources.databases.columns import Column
from shardline.sources.databases.dialects import Dialect
from shardline.sources.databases.ranges import Range
from shardline.sources.databases.session import Snapshot, Statement, Value
from shardline.spec.params import Param, Params, bind, parse_time

_PART = r'"(?:[^"]|"")+"|`[^`]+`|[^."`]+'


def written(sql: str, params: Params, key: Key, dialect: Dialect) -> Statement:
    """A user's SQL, with the values of the parameters that it mentions."""
    sql = re.sub(r";[\s;]*(--[^\n']*\s*)*\Z", "", sql).strip()
    used = bind(sql, params, key, ":{}".format, dialect.backslashes)[1]
    return Statement(sql, {name: _typed(value, key) for name, value in used.items()}, key)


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
    parts = [
        part[1:-1].replace('""', '"') if part[0] in '"`' else part.upper() if dialect.upper and part.islower() else part
        for part in re.findall(_PART, name)
    ]
    return Statement(".".join(map(dialect.quote, parts)), {}, key)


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

    def at(self, snapshot: Snapshot | None) -> "Selection":
        if snapshot is None or snapshot.relation is None:
            return self
        return replace(self, relation=Statement(snapshot.relation, {}, self.relation.key), query=None)

    @property
    def probed(self) -> list[tuple[str, str, str]]:
        """Each column that has a probe, its condition, and what that means."""
        return [(column.name, *column.probe) for column in self.columns if column.probe]

    @property
    def delivered(self) -> list[Column]:
        """The result of `rows`: the columns, and then the probes."""
        return [*self.columns, *(Column(name, pa.bool_()) for name, _, _ in self.probed)]

    def rows(self, within: Range | None) -> Statement:
        quote = self.dialect.quote
        names = [quote(column.name) for column in self.columns]
        items = [self.dialect.selected(column) for column in self.columns]
        if self.query and within is None and items == names and not self.probed:
            return self.query  # Some databases drop the ORDER BY of a subquery.
        items = [name if item == name else f"{item} AS {name}" for item, name in zip(items, names, strict=True)]
        for index, (name, condition, _) in enumerate(self.probed):
            items.append(f"{condition.replace('{}', quote(name))} AS shardline_{index}")
        if self.query and within is None:
            inner = subquery(replace(self.query, sql=self.dialect.ordered(self.query.sql)))
            return replace(self, relation=inner)._select(", ".join(items), None)
        return self._select(", ".join(items), within)

    def checksum(self, within: Range | None) -> Statement | None:
        aggregate = self.dialect.checksum(self.columns)
        return self._select(f"COUNT(*) AS n, {aggregate} AS h", within) if aggregate else None

    def extremes(self) -> Statement:
        assert self.by
        column = self.dialect.quote(self.by.name)
        least, most = (self.by.cast.replace("{}", f"{name}({column})") for name in ("MIN", "MAX"))
        return self._select(f"{least} AS least_value, {most} AS most_value", None)

    def around(self, within: Range | None) -> Statement:
        """The rows as they are, in a range or in none."""
        if within is None or self.by is None:
            return self._select("*", None)
        statement = self._select("*", within)
        return replace(statement, sql=f"{statement.sql} OR {self.dialect.quote(self.by.name)} IS NULL")

    def _select(self, items: str, within: Range | None) -> Statement:
        sql, values = f"SELECT {items} FROM {self.relation.sql}", dict(self.relation.values)
        if within is not None and self.by is not None:
            condition, bounds = within.condition(
                self.dialect.quote(self.by.name), partial(self.dialect.compared, self.by)
            )
            sql, values = f"{sql} WHERE {condition}", values | bounds
        return Statement(sql, values, self.relation.key)
