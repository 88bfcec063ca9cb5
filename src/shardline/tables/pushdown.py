"""What `where` rules out before a row is read: folders by their names, and row groups by their bounds.

DuckDB does every comparison, as it will for the rows. Whatever it cannot tell rules nothing out.
pyarrow.dataset prunes only by Arrow's expressions, which lack SQL's casts: `day >= '1970-01-02'` has no kernel there.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.spec.params import Param, Params
from shardline.spec.source import SourceSettings
from shardline.spec.sql import bind
from shardline.tables.sql.columns import ColumnNames, words
from shardline.tables.sql.comparisons import Comparison
from shardline.tables.sql.connection import connect, where_true
from shardline.tables.sql.tree import Node, Tree, check_length, enclosed, joined_by_and, parameters_in

_KEY = ("source", "where")
# Each term costs a query for every partition. Later ones rule nothing out.
_MOST_TERMS = 50

Bounds = Mapping[str, Sequence[pa.Array]]
"""For some columns, the least value in each group of rows and the greatest, or nulls where those are unknown."""


@dataclass(frozen=True)
class _Term:
    sql: str
    reads: frozenset[str]
    """Its columns, in lower case."""
    comparison: Comparison | None
    values: Mapping[str, Param]
    """Those of its parameters."""

    def reads_only(self, names: Iterable[str]) -> bool:
        return bool(self.reads) and self.reads <= {name.lower() for name in names}


@dataclass(frozen=True)
class Condition:
    """The terms that `where` joins with AND."""

    terms: tuple[_Term, ...]
    """Those that can be judged before reading. One that reads a derived column cannot."""

    @classmethod
    def of(cls, settings: SourceSettings, params: Params) -> "Condition | None":
        """None if there is no `where`, or none that can be taken apart."""
        if settings.where is None:
            return None
        import duckdb

        check_length(settings.where, _KEY)
        sql, values = bind(settings.where, params, _KEY, "${}".format)
        with connect() as connection:
            tree = Tree.of(connection, enclosed(sql), _KEY)
            if tree.root is None:
                return None  # Checking `where` reports it.
            nodes = list(joined_by_and(tree.root))
            try:
                terms = _terms(nodes[:_MOST_TERMS], partial(tree.sql, connection), settings.derive, values)
            except duckdb.SerializationException:
                return None  # DuckDB runs deeper expressions than it can write out.
        return cls(terms)

    def among(self, columns: Iterable[str]) -> "Condition":
        """The condition without the terms that read one of two columns whose names differ only in case."""
        names = ColumnNames(dict.fromkeys(columns))
        terms = tuple(term for term in self.terms if not any(map(names.is_ambiguous, term.reads)))
        return self if len(terms) == len(self.terms) else replace(self, terms=terms)

    def compared(self, names: Sequence[str]) -> list[str]:
        """Those of the columns whose bounds can rule rows out."""
        compared = {term.comparison.column for term in self.among(names).terms if term.comparison}
        return [name for name in names if name.lower() in compared]

    def may_hold_for(self, known: pa.Table) -> list[bool]:
        """For each row, which gives some of the columns' values, whether a source's row with those could pass."""
        possible = np.ones(len(known), bool)
        for term in self.terms:
            if term.reads_only(known.column_names):
                possible &= where_true(f"coalesce({term.sql}, false)", known, term.values, otherwise=True)
        return possible.tolist()

    def may_hold_between(self, bounds: Bounds, count: int) -> list[bool]:
        """For each of `count` groups of rows, whether a row within its bounds could pass."""
        possible = np.ones(count, bool)
        for _, may_pass in self._judged(bounds):
            possible &= may_pass
        return possible.tolist()

    def values_ruling_out(self, bounds: Bounds, count: int) -> dict[str, Param]:
        """The parameters under other values of which `may_hold_between` might not rule out a group that it does."""
        judged = self._judged(bounds)
        possible = np.ones(count, bool)
        for term, may_pass in judged:
            if not term.values:
                possible &= may_pass
        values: dict[str, Param] = {}
        for term, may_pass in judged:
            if (possible & ~may_pass).any():
                values |= term.values
        return values

    def _judged(self, bounds: Bounds) -> list[tuple[_Term, NDArray[np.bool_]]]:
        """The terms that the bounds bear on, each with the groups in which a row could pass it."""
        judged = []
        for name, (low, high) in bounds.items():
            ends = pa.table({"low": low, "high": high})
            for term in self.terms:
                if term.comparison and term.comparison.column == name.lower():
                    sql = term.comparison.some_may_pass(low.type)
                    judged.append((term, where_true(sql, ends, term.values, otherwise=True)))
        return judged


def _terms(
    nodes: Sequence[Node], to_sql: Callable[[Node], str], derived: Iterable[str], values: Params
) -> tuple[_Term, ...]:
    """The terms that read no derived column."""
    derived_names = {name.lower() for name in derived}
    terms = []
    for node in nodes:
        reads = frozenset(words(node))
        if reads.isdisjoint(derived_names):
            terms.append(_Term(to_sql(node), reads, Comparison.of(node, to_sql), parameters_in(node, values)))
    return tuple(terms)
