"""SQL with its values, and the snapshots that it can be run against."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time

from shardline.errors import Key
from shardline.spec.params import Param

Value = Param | date | datetime
"""A time has no zone, and is in UTC, as every session is."""


@dataclass(frozen=True)
class Statement:
    sql: str
    """With `:name` for each value."""
    values: Mapping[str, Value] = field(default_factory=dict)
    key: Key = ("source",)
    """The setting to blame if the database refuses it."""


@dataclass(frozen=True)
class Snapshot:
    """How other sessions get to see the data that one session saw."""

    name: str | None = None
    """What the database calls it."""
    relation: str | None = None
    """A stored result to select from."""
    checksum: str | None = None
    """The aggregate that gives the stored result's checksum, if that holds a hash of each row."""


def select_no_rows(relation: Statement, items: str = "*") -> Statement:
    """A query that shows the columns of a relation, which is what can follow FROM."""
    return replace(relation, sql=f"SELECT {items} FROM {relation.sql} WHERE 1 = 0")


def subquery(query: Statement) -> Statement:
    """The query as a relation."""
    # It starts on the first line, so that the server's line numbers are the user's. A comment may end its last.
    return replace(query, sql=f"({query.sql}\n) q")


def time_as_text(value: Value) -> Param:
    """The value, but a date or time as text. Midnight is a bare date, which compares rightly with both kinds."""
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, date):
        return value.isoformat()
    return value
