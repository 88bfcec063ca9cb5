"""What `where` rules out before a row is read: folders by their names, and row groups by their bounds.

DuckDB does every comparison, as it will for the rows. Whatever it cannot tell rules nothing out.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.spec.params import Param, Params
from shardline.spec.source import SourceSettings
from shardline.spec.sql import bind
from shardline.tables.sql import tree as sql_tree
from shardline.tables.sql.connection import connect, query
from shardline.tables.sql.tree import ColumnNames, Node, Tree

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_KEY = ("source", "where")
# Each term costs a query for every partition. Later ones rule nothing out.
_MOST_TERMS = 50
_MOST_CHOICES = 1000
# Whether a value between `low` and `high` could be on the left of the comparison.
_ABOVE, _BELOW = "high >= {0}", "low <= {0}"
_TESTS = {
    "COMPARE_EQUAL": f"{_ABOVE} AND {_BELOW}",
    "COMPARE_GREATERTHAN": "high > {0}",
    "COMPARE_GREATERTHANOREQUALTO": _ABOVE,
    "COMPARE_LESSTHAN": "low < {0}",
    "COMPARE_LESSTHANOREQUALTO": _BELOW,
}
_OTHER_END = {"low": "high", "high": "low"}


@dataclass(frozen=True)
class _Comparison:
    term: str
    column: str
    test: str
    """Whether some value between the bounds could pass."""
    proof: str
    """Whether every value between them passes."""
    operands: tuple[str, ...]

    def types_differ(self, bound: pa.Array) -> str:
        """SQL for whether the bounds say nothing: to meet another type, text is cast, and falls into another order."""
        if not arrays.is_text(bound.type):
            return "false"
        return " OR ".join(f"typeof({operand}) <> 'VARCHAR'" for operand in self.operands)


@dataclass(frozen=True)
class Condition:
    """The terms that `where` joins with AND, less those that read a derived column. Names are in lower case."""

    terms: tuple[tuple[str, frozenset[str]], ...]
    """The SQL of each, and the columns that it reads."""
    comparisons: tuple[_Comparison, ...]
    values: Mapping[str, Param]
    window: tuple[str, ...]
    """The SQL of the terms that have a parameter, whatever columns they read."""

    @classmethod
    def of(cls, settings: SourceSettings, params: Params) -> "Condition | None":
        import duckdb

        if settings.where is None:
            return None
        sql_tree.check_length(settings.where, _KEY)
        sql, values = bind(settings.where, params, _KEY, "${}".format)
        with connect() as connection:
            tree = Tree.of(connection, f"({sql}\n)", _KEY)
            if tree.root is None:
                return None  # Checking `where` reports it.
            try:
                return cls._of_terms(connection, tree, list(_terms(tree.root)), settings.derive, values)
            except duckdb.SerializationException:
                return None  # DuckDB runs deeper expressions than it can write out.

    @classmethod
    def _of_terms(
        cls, connection: "Connection", tree: Tree, nodes: Sequence[Node], derived: Iterable[str], values: Params
    ) -> "Condition":
        derived = {name.lower() for name in derived}
        terms = []
        comparisons = []
        window = []
        for place, node in enumerate(nodes):
            if any(part["class"] == "PARAMETER" for part in sql_tree.walk(node)):
                window.append(tree.sql(connection, node))
            names = frozenset(word.lower() for word in sql_tree.words(node))
            if place >= _MOST_TERMS or names & derived:
                continue
            term = tree.sql(connection, node)
            terms.append((term, names))
            comparison = _comparison(node)
            if comparison:
                column, test, operands = comparison
                texts = tuple(f"({tree.sql(connection, operand)})" for operand in operands)
                proof = _proof(node, test).format(*texts)
                comparisons.append(_Comparison(term, column, test.format(*texts), proof, texts))
        return cls(tuple(terms), tuple(comparisons), values, tuple(window))

    def among(self, columns: Iterable[str]) -> "Condition":
        """Without the terms that read one of two columns whose names differ only in case."""
        names = ColumnNames(dict.fromkeys(columns))
        terms = {sql: reads for sql, reads in self.terms if not any(map(names.has_twin, reads))}
        if terms.keys() == dict(self.terms).keys():
            return self
        comparisons = tuple(one for one in self.comparisons if one.term in terms)
        return replace(self, terms=tuple(terms.items()), comparisons=comparisons)

    def compared(self, names: Sequence[str]) -> list[str]:
        """Those of the columns whose bounds can rule rows out."""
        wanted = {one.column for one in self.among(names).comparisons}
        return [name for name in names if name.lower() in wanted]

    def may_hold_for(self, known: pa.Table) -> list[bool]:
        """For each row, which gives some of the columns' values, whether a source's row with those could pass."""
        names = {name.lower() for name in known.column_names}
        tests = [(f"coalesce({sql}, false)", known) for sql, reads in self.terms if reads and reads <= names]
        return self._all(tests, len(known))

    def may_hold_between(self, bounds: Mapping[str, Sequence[pa.Array]], count: int) -> list[bool]:
        """The same, given the least and the greatest values of some columns, or nulls where those are unknown."""
        tests = []
        for name, (low, high) in bounds.items():
            for one in (one for one in self.comparisons if one.column == name.lower()):
                sql = f"{one.types_differ(low)} OR coalesce({one.test}, true)"
                tests.append((sql, pa.table({"low": low, "high": high})))
        return self._all(tests, count)

    def window_holds(self, known: pa.Table, bounds: Mapping[str, Sequence[pa.Array]], count: int) -> list[bool]:
        """For each group of rows, whether all of them surely meet every term that has a parameter.

        `known` has the values that a group's rows share. `bounds` must be null where a value may be missing.
        """
        names = {name.lower() for name in known.column_names}
        reads = dict(self.terms)
        comparisons = {one.term: one for one in self.comparisons}
        lowered = {name.lower(): pair for name, pair in bounds.items()}
        certain = np.ones(count, bool)
        for term in self.window:
            comparison = comparisons.get(term)
            if reads.get(term) and reads[term] <= names:
                certain &= self._evaluate(term, known, otherwise=False)
            elif comparison and comparison.column in lowered:
                low, high = lowered[comparison.column]
                sql = f"NOT ({comparison.types_differ(low)}) AND ({comparison.proof})"
                certain &= self._evaluate(sql, pa.table({"low": low, "high": high}), otherwise=False)
            else:
                return [False] * count
        return certain.tolist()

    def _all(self, tests: Sequence[tuple[str, pa.Table]], count: int) -> list[bool]:
        possible = np.ones(count, bool)
        for sql, table in tests:
            possible &= self._evaluate(sql, table, otherwise=True)
        return possible.tolist()

    def _evaluate(self, sql: str, table: pa.Table, otherwise: bool) -> NDArray[np.bool_]:
        """Where the SQL is true, or `otherwise` for all rows if DuckDB cannot tell."""
        import duckdb

        with connect() as connection:
            connection.register("known", table)
            try:
                result = query(connection, f"SELECT ({sql})::BOOLEAN FROM known", _used(self.values, sql))
            except duckdb.Error:
                return np.full(len(table), otherwise)
        return arrays.mask(result[0])


def _used(values: Mapping[str, Param], sql: str) -> dict[str, Param]:
    return {name: value for name, value in values.items() if re.search(rf'\$"?{name}\b', sql, re.IGNORECASE)}


def _proof(node: Node, test: str) -> str:
    """From the test that some value between the bounds passes, the test that all do."""
    if node["type"] == "COMPARE_IN":
        return f"low = high AND ({test})"
    return re.sub("low|high", lambda end: _OTHER_END[end[0]], test)


def _terms(node: Node) -> Iterator[Node]:
    if node["type"] != "CONJUNCTION_AND":
        yield node
        return
    for child in node["children"]:
        yield from _terms(child)


def _comparison(node: Node) -> tuple[str, str, list[Node]] | None:
    """The column, the test on its bounds and the other operands, if the node compares a column with constants."""
    kind = node["type"]
    if kind == "COMPARE_BETWEEN":
        column, operands, test = node["input"], [node["lower"], node["upper"]], "high >= {0} AND low <= {1}"
    elif kind == "COMPARE_IN" and len(node["children"]) <= _MOST_CHOICES:
        column, *operands = node["children"]
        test = " OR ".join(f"({{{place}}} BETWEEN low AND high)" for place in range(len(operands)))
    elif kind in _TESTS and "left" in node:
        column, operand = node["left"], node["right"]
        if column["class"] != "COLUMN_REF":
            column, operand = operand, column
            kind = kind.replace("LESS", "GREATER") if "LESS" in kind else kind.replace("GREATER", "LESS")
        operands, test = [operand], _TESTS[kind]
    else:
        return None
    if len(column.get("column_names", ())) != 1 or re.search('"(COLUMN_REF|COLLATE)"', json.dumps(operands)):
        return None
    return column["column_names"][0].lower(), test, operands
