"""A range of the partition column's values, and the SQL that selects it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shardline.databases.sql.statements import Value, time_as_text

BOUND_NAMES = ("shardline_low", "shardline_high")
"""The names under which the ends of a range are bound."""


@dataclass(frozen=True)
class Range:
    """The rows from `low` to just before `high`, or those that are NULL."""

    low: Value | None = None
    high: Value | None = None
    null: bool = False
    closed: bool = False
    """Whether its rows are declared never to change."""

    def condition(
        self, column: str, comparable: Callable[[str], str], suffix: str = ""
    ) -> tuple[str, dict[str, Value]]:
        """The SQL and its values, whose names end in `suffix`. `comparable` makes a value compare with the column."""
        comparisons = []
        values: dict[str, Value] = {}
        for name, operator, value in zip(BOUND_NAMES, (">=", "<"), (self.low, self.high), strict=True):
            if value is not None:
                parameter = comparable(f":{name}{suffix}")
                comparisons.append(f"{column} {operator} {parameter}")
                values[name + suffix] = value
        if not comparisons:
            comparisons.append(f"{column} IS NULL" if self.null else f"{column} IS NOT NULL")
        return " AND ".join(comparisons), values

    def __str__(self) -> str:
        bounds = []
        if self.low is not None:
            bounds.append(f"from {time_as_text(self.low)}")
        if self.high is not None:
            bounds.append(f"before {time_as_text(self.high)}")
        if bounds:
            return " and ".join(bounds)
        return "NULL" if self.null else "not NULL"


def spanning(ranges: Sequence[Range]) -> list[Range]:
    """One range from the first of these to the last, and that of NULLs if it is among them."""
    of_values = [within for within in ranges if not within.null]
    of_nulls = [within for within in ranges if within.null]
    if not of_values:
        return of_nulls
    return [Range(of_values[0].low, of_values[-1].high), *of_nulls]
