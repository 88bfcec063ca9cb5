"""What `where` rules out before a row is read: folders by their names, and row groups by their bounds.

DuckDB does every comparison, as it will for the rows. Whatever it cannot tell rules nothing out.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.sources.expressions import connect, names_in, query
from shardline.spec.params import Param, Params, bind
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_Node = dict[str, Any]
# Whether a value between `low` and `high` could be on the left of the comparison.
_ABOVE, _BELOW = "high >= {0}", "low <= {0}"
_TESTS = {
    "COMPARE_EQUAL": f"{_ABOVE} AND {_BELOW}",
    "COMPARE_GREATERTHAN": "high > {0}",
    "COMPARE_GREATERTHANOREQUALTO": _ABOVE,
    "COMPARE_LESSTHAN": "low < {0}",
    "COMPARE_LESSTHANOREQUALTO": _BELOW,
}


@dataclass(frozen=True)
class _Comparison:
    column: str
    test: str
    operands: tuple[str, ...]


@dataclass(frozen=True)
class Condition:
    """The terms that `where` joins with AND, less those that read a derived column. Names are in lower case."""

    terms: tuple[tuple[str, frozenset[str]], ...]
    """The SQL of each, and the columns that it reads."""
    comparisons: tuple[_Comparison, ...]
    values: Mapping[str, Param]

    @classmethod
    def of(cls, settings: SourceSettings, params: Params) -> "Condition | None":
        if settings.where is None:
            return None
        sql, values = bind(settings.where, params, ("source", "where"), "${}".format)
        derived, terms, comparisons = {name.lower() for name in settings.derive}, [], []
        with connect() as connection:
            ((text,),) = connection.execute("SELECT json_serialize_sql(?)", [f"SELECT ({sql}\n)"]).fetchall()
            if (tree := json.loads(text))["error"] or len(tree["statements"]) > 1:
                return None  # Checking `where` reports it.
            select = tree["statements"][0]["node"]
            for node in _terms(select["select_list"][0]) if "select_list" in select else ():
                term = _sql(connection, tree, node)
                if not (names := frozenset(names_in(term))) & derived:
                    terms.append((term, names))
                    if found := _comparison(node):
                        column, test, operands = found
                        texts = tuple(f"({_sql(connection, tree, operand)})" for operand in operands)
                        comparisons.append(_Comparison(column, test.format(*texts), texts))
        return cls(tuple(terms), tuple(comparisons), values)

    def compared(self, names: Sequence[str]) -> list[str]:
        """Those of the columns whose bounds can rule rows out."""
        wanted, lowered = {one.column for one in self.comparisons}, [name.lower() for name in names]
        return [name for name in names if name.lower() in wanted and lowered.count(name.lower()) == 1]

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
                # To meet another type, text would be cast, and fall into another order.
                cast = [f"typeof({operand}) <> 'VARCHAR' OR " for operand in one.operands if arrays.is_text(low.type)]
                tests.append((f"{''.join(cast)}coalesce({one.test}, true)", pa.table({"low": low, "high": high})))
        return self._all(tests, count)

    def _all(self, tests: Sequence[tuple[str, pa.Table]], count: int) -> list[bool]:
        import duckdb

        possible = np.ones(count, bool)
        for sql, table in tests:
            with connect() as connection:
                connection.register("known", table)
                used = {name: value for name, value in self.values.items() if re.search(rf"\${name}\b", sql)}
                try:
                    possible &= arrays.mask(query(connection, f"SELECT ({sql})::BOOLEAN FROM known", used)[0])
                except duckdb.Error:
                    continue
        return possible.tolist()


def _terms(node: _Node) -> Iterator[_Node]:
    if node["type"] != "CONJUNCTION_AND":
        yield node
        return
    for child in node["children"]:
        yield from _terms(child)


def _sql(connection: "Connection", tree: _Node, node: _Node) -> str:
    tree["statements"][0]["node"]["select_list"] = [node]
    ((text,),) = connection.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()
    return str(text).removeprefix("SELECT ")


def _comparison(node: _Node) -> tuple[str, str, list[_Node]] | None:
    """The column, the test on its bounds and the other operands, if the node compares a column with constants."""
    kind = node["type"]
    if kind == "COMPARE_BETWEEN":
        column, operands, test = node["input"], [node["lower"], node["upper"]], "high >= {0} AND low <= {1}"
    elif kind == "COMPARE_IN":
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
