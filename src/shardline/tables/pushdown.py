"""What `where` rules out before a row is read: folders by their names, and row groups by their bounds.

DuckDB does every comparison, as it will for the rows. Whatever it cannot tell rules nothing out.
pyarrow.dataset prunes only by Arrow's expressions, which lack SQL's casts: `day >= '1970-01-02'` has no kernel there.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.spec.params import Param, Params
from shardline.spec.source import SourceSettings
from shardline.spec.sql import bind
from shardline.tables.sql.columns import ColumnNames, words
from shardline.tables.sql.comparisons import Comparison
from shardline.tables.sql.connection import connect, query
from shardline.tables.sql.tree import Node, Tree, check_length, enclosed, walk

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

    def reads_only(self, names: Iterable[str]) -> bool:
        return bool(self.reads) and self.reads <= {name.lower() for name in names}


@dataclass(frozen=True)
class Condition:
    """The terms that `where` joins with AND."""

    terms: tuple[_Term, ...]
    """Those that can be judged before reading. One that reads a derived column cannot."""
    values: Mapping[str, Param]
    window: tuple[str, ...]
    """The SQL of the terms that have a parameter, whatever columns they read."""

    @classmethod
    def of(cls, settings: SourceSettings, params: Params) -> "Condition | None":
        """None if there is no `where`, or none that can be taken apart."""
        import duckdb

        if settings.where is None:
            return None
        check_length(settings.where, _KEY)
        sql, values = bind(settings.where, params, _KEY, "${}".format)
        with connect() as connection:
            tree = Tree.of(connection, enclosed(sql), _KEY)
            if tree.root is None:
                return None  # Checking `where` reports it.
            nodes = list(_joined_by_and(tree.root))
            to_sql = partial(tree.sql, connection)
            try:
                terms = _terms(nodes[:_MOST_TERMS], to_sql, settings.derive)
                window = tuple(to_sql(node) for node in nodes if _has_parameter(node))
            except duckdb.SerializationException:
                return None  # DuckDB runs deeper expressions than it can write out.
        return cls(terms, values, window)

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
                possible &= self._evaluate(f"coalesce({term.sql}, false)", known, otherwise=True)
        return possible.tolist()

    def may_hold_between(self, bounds: Bounds, count: int) -> list[bool]:
        """For each of `count` groups of rows, whether a row within its bounds could pass."""
        possible = np.ones(count, bool)
        for name, (low, high) in bounds.items():
            for term in self.terms:
                if term.comparison and term.comparison.column == name.lower():
                    sql = term.comparison.some_may_pass(low.type)
                    possible &= self._evaluate(sql, pa.table({"low": low, "high": high}), otherwise=True)
        return possible.tolist()

    def window_holds(self, known: pa.Table, bounds: Bounds, count: int) -> list[bool]:
        """For each of `count` groups of rows, whether all of them surely meet every term that has a parameter.

        `known` has the values that a group's rows share. `bounds` must be null where a value may be missing.
        """
        terms = {term.sql: term for term in self.terms}
        bounds = {name.lower(): ends for name, ends in bounds.items()}
        certain = np.ones(count, bool)
        for sql in self.window:
            term = terms.get(sql)
            if term and term.reads_only(known.column_names):
                certain &= self._evaluate(sql, known, otherwise=False)
            elif term and term.comparison and term.comparison.column in bounds:
                low, high = bounds[term.comparison.column]
                test = term.comparison.all_pass(low.type)
                certain &= self._evaluate(test, pa.table({"low": low, "high": high}), otherwise=False)
            else:
                return [False] * count
        return certain.tolist()

    def _evaluate(self, sql: str, table: pa.Table, otherwise: bool) -> NDArray[np.bool_]:
        """Where the SQL is true, or `otherwise` for all rows if DuckDB cannot tell."""
        import duckdb

        with connect() as connection:
            connection.register("known", table)
            try:
                result = query(connection, f"SELECT ({sql})::BOOLEAN FROM known", _used_in(sql, self.values))
            except duckdb.Error:
                return np.full(len(table), otherwise)
        return arrays.mask(result[0])


def _terms(nodes: Sequence[Node], to_sql: Callable[[Node], str], derived: Iterable[str]) -> tuple[_Term, ...]:
    """The terms that read no derived column."""
    derived_names = {name.lower() for name in derived}
    terms = []
    for node in nodes:
        reads = frozenset(words(node))
        if reads.isdisjoint(derived_names):
            terms.append(_Term(to_sql(node), reads, Comparison.of(node, to_sql)))
    return tuple(terms)


def _joined_by_and(node: Node) -> Iterator[Node]:
    if node["type"] != "CONJUNCTION_AND":
        yield node
        return
    for child in node["children"]:
        yield from _joined_by_and(child)


def _has_parameter(node: Node) -> bool:
    return any(part["class"] == "PARAMETER" for part in walk(node))


def _used_in(sql: str, values: Mapping[str, Param]) -> dict[str, Param]:
    """The parameters that DuckDB's own SQL for a term has. It refuses a value for any other."""
    return {name: value for name, value in values.items() if re.search(rf'\$"?{name}\b', sql, re.IGNORECASE)}
