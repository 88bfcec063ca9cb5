"""The window: the terms of `where` that have a parameter, and so choose other rows from night to night.

Reading rows records the least and greatest value of whatever each term compares. From those bounds, a later run tells
what its own window does to the same rows, without reading them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from shardline.spec.params import Param
from shardline.tables.sql.checked_expression import Expression
from shardline.tables.sql.comparisons import Comparison
from shardline.tables.sql.connection import connect, where_true
from shardline.tables.sql.tree import Tree, joined_by_and, parameters_in

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# Each term costs two queries for every partition that is read. The bounds of later ones are not kept.
_MOST_TERMS = 50
_EXACT_TYPES = re.compile(r"DATE|TIMESTAMP[A-Z_ ]*|U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE|VARCHAR")


@dataclass(frozen=True)
class Verdict:
    """What the window does to some rows."""

    is_outside: bool
    """No row passes."""
    values: dict[str, Param]
    """Those of the parameters that may decide which rows pass. There are none if the rows are wholly inside."""


@dataclass(frozen=True)
class _Term:
    values: Mapping[str, Param]
    comparison: Comparison | None
    """None if bounds say nothing about it."""


@dataclass(frozen=True)
class Window:
    where: Expression
    terms: tuple[_Term, ...]

    @classmethod
    def of(cls, where: Expression, schema: pa.Schema) -> "Window":
        """`schema` is that of the rows which `where` is given."""
        import duckdb

        with connect() as connection:
            tree = Tree.of(connection, where.sql, where.key)
            assert tree.root
            nodes = [node for node in joined_by_and(tree.root) if parameters_in(node, where.values)]
            terms = []
            for place, node in enumerate(nodes):
                try:
                    comparison = Comparison.of(node, partial(tree.sql, connection)) if place < _MOST_TERMS else None
                    if comparison and not _has_exact_bounds(connection, where, comparison, schema):
                        comparison = None
                except duckdb.Error:  # DuckDB runs deeper expressions than it can write out.
                    comparison = None
                terms.append(_Term(parameters_in(node, where.values), comparison))
        return cls(where, tuple(terms))

    def bounds_of(self, rows: pa.Table) -> pa.Table | None:
        """One row, with the least and the greatest value of each comparison. None if one cannot be computed."""
        import duckdb

        items = ["count(*) AS rows"]
        for place, term in enumerate(self.terms):
            if term.comparison:
                operand = term.comparison.operand
                items += [f"min({operand}) AS low_{place}", f"max({operand}) AS high_{place}"]
        with connect() as connection:
            try:
                return self.where.select(connection, rows, ", ".join(items))
            except duckdb.Error:
                return None  # `where` fails for the same row, and rejects it.

    def judge(self, groups: Sequence[pa.Table]) -> list[Verdict]:
        """A verdict on each group of rows, given the `bounds_of` its batches as one table."""
        if not groups:
            return []
        bounds = pa.concat_tables(groups)
        may_pass = np.ones(len(bounds), bool)
        all_pass_by_term = []
        for place, term in enumerate(self.terms):
            if term.comparison is None:
                all_pass_by_term.append(np.zeros(len(bounds), bool))
                continue
            ends = pa.table({"low": bounds[f"low_{place}"], "high": bounds[f"high_{place}"]})
            kind = ends.schema[0].type
            # A missing value passes no comparison in any window, so only the other values count.
            some_test = f"low IS NOT NULL AND ({term.comparison.some_may_pass(kind)})"
            all_test = f"low IS NULL OR ({term.comparison.all_pass(kind)})"
            may_pass &= where_true(some_test, ends, term.values, otherwise=True)
            all_pass_by_term.append(where_true(all_test, ends, term.values, otherwise=False))

        verdicts = []
        start = 0
        for group in groups:
            batches = slice(start, start + len(group))
            values: dict[str, Param] = {}
            for term, all_pass in zip(self.terms, all_pass_by_term, strict=True):
                if not all_pass[batches].all():
                    values |= term.values
            verdicts.append(Verdict(not may_pass[batches].any(), values))
            start += len(group)
        return verdicts


def _has_exact_bounds(connection: "Connection", where: Expression, comparison: Comparison, schema: pa.Schema) -> bool:
    """Whether the compared values have a type that compares alike after a round trip through Arrow."""
    (kind,) = where.select(connection, schema.empty_table(), f"typeof(min({comparison.operand}))")[0].to_pylist()
    return _EXACT_TYPES.fullmatch(kind) is not None
