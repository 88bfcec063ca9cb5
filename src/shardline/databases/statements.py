"""SQL with its values, and the snapshots that it can be run against."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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


def as_text(value: Value) -> Param:
    """For databases that take times as text. Midnight is a bare date, which compares rightly with both kinds."""
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    return value.isoformat() if isinstance(value, date) else value
