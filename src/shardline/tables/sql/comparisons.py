"""A term that compares a row's value with constants, as tests on the least and the greatest value in a group."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from shardline.compute import arrays
from shardline.tables.sql.tree import Node, walk

_MOST_CHOICES = 1000
# By the kind of comparison, tests on `low` and `high`: whether some value between them passes, and whether all do.
_TESTS = {
    "COMPARE_EQUAL": ("high >= {0} AND low <= {0}", "low >= {0} AND high <= {0}"),
    "COMPARE_GREATERTHAN": ("high > {0}", "low > {0}"),
    "COMPARE_GREATERTHANOREQUALTO": ("high >= {0}", "low >= {0}"),
    "COMPARE_LESSTHAN": ("low < {0}", "high < {0}"),
    "COMPARE_LESSTHANOREQUALTO": ("low <= {0}", "high <= {0}"),
}
# The same comparison with its sides swapped.
_MIRRORED = {
    "COMPARE_EQUAL": "COMPARE_EQUAL",
    "COMPARE_GREATERTHAN": "COMPARE_LESSTHAN",
    "COMPARE_GREATERTHANOREQUALTO": "COMPARE_LESSTHANOREQUALTO",
    "COMPARE_LESSTHAN": "COMPARE_GREATERTHAN",
    "COMPARE_LESSTHANOREQUALTO": "COMPARE_GREATERTHANOREQUALTO",
}


@dataclass(frozen=True)
class Comparison:
    operand: str
    """The SQL of the value that is compared. It has no parameter."""
    column: str | None
    """In lower case, if that value is a plain column."""
    kind: str
    """DuckDB's name for it, with the operand on the left."""
    constants: tuple[str, ...]
    """The SQL of each."""

    @classmethod
    def of(cls, node: Node, to_sql: Callable[[Node], str]) -> "Comparison | None":
        """None unless the node compares a value of the row with constants."""
        kind = node["type"]
        if kind == "COMPARE_BETWEEN":
            operands = [node["input"], node["lower"], node["upper"]]
        elif kind == "COMPARE_IN" and len(node["children"]) <= _MOST_CHOICES:
            operands = node["children"]
        elif kind in _MIRRORED and "left" in node:
            operands = [node["left"], node["right"]]
            if _is_plain_constant(node["left"]):
                operands.reverse()
                kind = _MIRRORED[kind]
        else:
            return None
        operand, *constants = operands
        if not _depends_on_row_alone(operand) or not all(map(_is_plain_constant, constants)):
            return None
        names = operand.get("column_names", ())
        column = names[0].lower() if len(names) == 1 else None
        return cls(to_sql(operand), column, kind, tuple(f"({to_sql(constant)})" for constant in constants))

    def some_may_pass(self, bound_type: pa.DataType) -> str:
        """SQL on `low` and `high` for whether a value between them could pass. Where they are null, one could."""
        test, _ = self._tests()
        return f"{self._order_is_lost(bound_type)} OR coalesce({test}, true)"

    def all_pass(self, bound_type: pa.DataType) -> str:
        """SQL on `low` and `high` for whether every value between them passes."""
        _, test = self._tests()
        return f"NOT ({self._order_is_lost(bound_type)}) AND ({test})"

    def _tests(self) -> tuple[str, str]:
        if self.kind in _TESTS:
            some, every = _TESTS[self.kind]
            return some.format(*self.constants), every.format(*self.constants)

        # BETWEEN and IN cast all their operands to one type, which any constant may decide, so they are kept whole.
        if self.kind == "COMPARE_BETWEEN":
            test = "BETWEEN {} AND {}".format(*self.constants)
            every = f"(low {test}) AND (high {test})"
        else:
            test = f"IN ({', '.join(self.constants)})"
            every = f"low = high AND (low {test})"
        within = " OR ".join(f"({constant} BETWEEN low AND high)" for constant in self.constants)
        return f"(low {test}) OR (high {test}) OR {within}", every

    def _order_is_lost(self, bound_type: pa.DataType) -> str:
        """SQL for whether the bounds say nothing: to meet another type, text is cast, and falls into another order."""
        if not arrays.is_text(bound_type):
            return "false"
        return " OR ".join(f"typeof({constant}) <> 'VARCHAR'" for constant in self.constants)


def _is_plain_constant(node: Node) -> bool:
    """Whether it is the same for every row, and leaves text in the order of its bytes."""
    return not any(part["class"] in ("COLUMN_REF", "COLLATE") for part in walk(node))


def _depends_on_row_alone(node: Node) -> bool:
    """Whether it reads a column and no parameter, and leaves text in the order of its bytes."""
    classes = {part["class"] for part in walk(node)}
    return "COLUMN_REF" in classes and classes.isdisjoint(("PARAMETER", "COLLATE"))
