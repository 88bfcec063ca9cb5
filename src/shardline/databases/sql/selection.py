"""The statements that Shardline builds around a user's table or query."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from shardline.databases.sql.columns import NO_CAST, Column, Probe
from shardline.databases.sql.dialect import Dialect
from shardline.databases.sql.ranges import Range, spanning
from shardline.databases.sql.statements import Snapshot, Statement, Value, subquery
from shardline.lazy import pa
from shardline.spec import sql

_TOTAL = "shardline_total"


@dataclass(frozen=True)
class Selection:
    """A source's rows. A method that takes `within` selects that range of them, or with None all."""

    dialect: Dialect
    relation: Statement
    """What follows FROM."""
    query: Statement | None
    """The user's query, if `relation` is one."""
    columns: Sequence[Column]
    partition_column: Column | None
    stored: Snapshot | None = None
    """The stored result that `relation` names, if it is one."""

    def at(self, snapshot: Snapshot | None) -> Selection:
        """The same rows, from the snapshot's stored result if it has one."""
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
    def probes(self) -> dict[str, Probe]:
        """By the name of the column."""
        return {column.name: column.probe for column in self.columns if column.probe}

    @property
    def delivered(self) -> list[Column]:
        """The result of `rows`: the columns, and then a flag for each probe."""
        flags = [Column(name, pa.bool_()) for name in self.probes]
        return [*self.columns, *flags]

    @property
    def delivered_with_total(self) -> list[Column]:
        """The result of `rows_with_total`."""
        return [*self.delivered, Column(_TOTAL, pa.int64())]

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
        for index, (name, probe) in enumerate(self.probes.items()):
            flag = probe.condition.replace("{}", self.dialect.quote(name))
            items.append(f"{flag} AS shardline_{index}")
        return items

    def rows(self, within: Range | None) -> Statement:
        is_plain = not self.probes and all(column.cast == NO_CAST for column in self.columns)
        if self.query and within is None and is_plain:
            return self.query  # Some databases drop the ORDER BY of a subquery.
        return self._select_in_order(self.items, within)

    def rows_with_total(self, within: Range | None) -> Statement:
        """The rows, with their count as a last column."""
        return self._select_in_order([*self.items, f"{self.dialect.count} OVER () AS {_TOTAL}"], within)

    def count(self, within: Range | None) -> Statement:
        return self._select([f"{self.dialect.count} AS n"], within)

    def checksum(self, within: Range | None) -> Statement:
        """The count and the checksum."""
        return self._select([f"{self.dialect.count} AS n", f"{self.aggregate} AS h"], within)

    def checksums(self, ranges: Sequence[Range]) -> Statement:
        """In one scan, the index, count and checksum of each of these ranges that has rows. The gaps have index -1."""
        cases = []
        values: dict[str, Value] = {}
        for index, within in enumerate(ranges):
            condition, bounds = self.condition(within, suffix=f"_{index}")
            cases.append(f"WHEN {condition} THEN {index}")
            values |= bounds
        numbered = self.across(["*", f"CASE {' '.join(cases)} ELSE -1 END AS shardline_range"], ranges)
        items = f"shardline_range, {self.dialect.count} AS n, {self.aggregate} AS h"
        grouped = f"SELECT {items} FROM ({numbered.sql}) r GROUP BY shardline_range"
        return Statement(grouped, {**numbered.values, **values}, numbered.key)

    def extremes(self, window: Range) -> Statement:
        """The least and the greatest value of the partition column."""
        assert self.partition_column
        name = self.dialect.quote(self.partition_column.name)
        least = self.partition_column.with_cast(f"MIN({name})")
        greatest = self.partition_column.with_cast(f"MAX({name})")
        return self._select([f"{least} AS least_value", f"{greatest} AS most_value"], window)

    def across(self, items: Sequence[str], ranges: Sequence[Range]) -> Statement:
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
        """The SQL that is true in a range, and its values, whose names end in `suffix`."""
        assert self.partition_column
        name = self.dialect.quote(self.partition_column.name)
        return within.condition(name, partial(self.dialect.comparable, self.partition_column), suffix)

    def _select_in_order(self, items: Sequence[str], within: Range | None) -> Statement:
        if self.query is None or within is not None:
            return self._select(items, within)
        query = replace(self.query, sql=self.dialect.keeping_order(self.query.sql))
        return replace(self, relation=subquery(query))._select(items, None)

    def _select(self, items: Sequence[str], within: Range | None) -> Statement:
        text = f"SELECT {', '.join(items)} FROM {self.relation.sql}"
        values = dict(self.relation.values)
        if within is not None:
            condition, bounds = self.condition(within)
            text += f" WHERE {condition}"
            values |= bounds
        return Statement(text, values, self.relation.key)
