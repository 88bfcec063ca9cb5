"""A column of a result, and what can be lost of its values on their way to Arrow."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from shardline.lazy import pa

# Each loss ends a sentence that starts like "3 values".
DIGITS = "had more digits than a float64 keeps; cast the column to DECIMAL(p, s), or type it as string"
NANOSECONDS = "had digits below a microsecond, which were dropped"
MONTHS = "counted months or years, which were taken as 30 and 365.25 days"
DIMENSIONS = "had more than one dimension, and were flattened"

NO_CAST = "{}"


class Probe(NamedTuple):
    """A loss that only the server can see."""

    condition: str
    """SQL that is true for the values that suffer it. `{}` stands for the column."""
    loss: str


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    sql_type: str = ""
    """As the database names it, in lower case."""
    cast: str = NO_CAST
    """SQL around the column, for which `{}` stands, where a driver would deliver it wrongly or not at all."""
    fetch_as: pa.DataType | None = None
    """What to ask the driver for, if not `type`."""
    probe: Probe | None = None
    caveat: str | None = None
    """A loss that cannot be counted."""

    @property
    def fetched_type(self) -> pa.DataType:
        return self.type if self.fetch_as is None else self.fetch_as

    @property
    def is_padded(self) -> bool:
        """Whether it is a CHAR(n). Some databases fill one with spaces and some do not, and SQL ignores them."""
        return re.fullmatch(r"(bpchar|n?char|character)(\(\d+\))?", self.sql_type) is not None

    def with_cast(self, expression: str) -> str:
        return self.cast.replace("{}", expression)
