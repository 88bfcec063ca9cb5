"""The syntax tree that DuckDB makes of a row-wise expression, and the limits on its size.

It is DuckDB's own tree rather than sqlglot's, so that what is checked is what will run.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shardline.errors import Key, SettingError
from shardline.spec.params import Param, Params
from shardline.tables import limits
from shardline.tables.sql.functions import macro_copies

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

Node = dict[str, Any]
_REMEDY = "split it into several derived columns"


@dataclass(frozen=True)
class Tree:
    document: Node
    """DuckDB's JSON for a SELECT of the expression alone."""

    @classmethod
    def of(cls, connection: "Connection", sql: str, key: Key) -> "Tree":
        """Parse SQL, and refuse it if it is past a limit. `key` is its setting."""
        if _tokens_written_out(sql) > limits.SQL_LENGTH:
            raise _too_many_parts(key)
        ((text,),) = connection.execute("SELECT json_serialize_sql(?)", [f"SELECT {sql}"]).fetchall()
        try:
            tree = cls(json.loads(text))
        except RecursionError:
            raise _too_deep(key) from None
        # Only its message tells DuckDB's own limit from a mistake in syntax.
        if "expression depth" in tree.document.get("error_message", ""):
            raise _too_deep(key)
        if tree.root:
            _check_size(tree.root, key)
        return tree

    @property
    def root(self) -> Node | None:
        """The expression, or None if the SQL is not valid."""
        statements = self.document.get("statements", [])
        if len(statements) != 1:
            return None
        expressions = statements[0]["node"].get("select_list")
        return expressions[0] if expressions else None

    def sql(self, connection: "Connection", node: Node) -> str:
        """The SQL of one of the tree's expressions."""
        (statement,) = self.document["statements"]
        select = statement["node"] | {"select_list": [node]}
        document = self.document | {"statements": [statement | {"node": select}]}
        ((text,),) = connection.execute("SELECT json_deserialize_sql(?)", [json.dumps(document)]).fetchall()
        return str(text).removeprefix("SELECT ")


def enclosed(sql: str) -> str:
    """The expression in brackets. It may end in a comment, so the last has a line of its own."""
    return f"({sql}\n)"


def walk(root: Node | None) -> Iterator[Node]:
    """The expression and all those within it."""
    waiting = [root] if root else []
    while waiting:
        node = waiting.pop()
        yield node
        waiting += _operands(node)


def joined_by_and(node: Node) -> Iterator[Node]:
    """The terms that must all be true for the expression to be."""
    if node["type"] != "CONJUNCTION_AND":
        yield node
        return
    for child in node["children"]:
        yield from joined_by_and(child)


def parameters_in(node: Node, values: Params) -> dict[str, Param]:
    """Those of the values that the expression has a parameter for. DuckDB refuses a value for any other."""
    names = {part["identifier"].lower() for part in walk(node) if part["class"] == "PARAMETER"}
    return {name: value for name, value in values.items() if name.lower() in names}


def called_function(node: Node) -> str | None:
    """The name, in lower case, of the function that the node calls. An operator has none."""
    if "function_name" not in node or node.get("is_operator"):
        return None
    return str(node["function_name"]).lower()


def arguments_of(call: Node) -> list[Node]:
    """Those of a function or an operator, in order."""
    return [argument["expression"] for argument in call["arguments"]]


def check_length(sql: str, key: Key) -> None:
    if len(sql) > limits.SQL_LENGTH:
        problem = f"has {len(sql):,} characters, and the limit is {limits.SQL_LENGTH:,}"
        raise SettingError(key, f"{problem}; {_REMEDY}")


def _operands(node: Node) -> list[Node]:
    """The expressions directly within one. Only expressions have a `class`, and other JSON may lie between."""
    operands = []
    waiting = list(node.values())
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, dict) and "class" in value:
            operands.append(value)
        elif isinstance(value, dict):
            waiting += value.values()
    return operands


def _check_size(root: Node, key: Key) -> None:
    """Refuse too large a tree. A macro such as nullif copies its arguments, so a short nest of them can be vast."""
    parts = 0
    waiting = [(root, 1, 1)]
    while waiting:
        node, depth, copies = waiting.pop()
        parts += copies
        if depth > limits.SQL_NESTING:
            raise _too_deep(key)
        if parts > limits.SQL_LENGTH:
            raise _too_many_parts(key)
        if copies > limits.SQL_COPIES:
            problem = f"has macros such as nullif that copy a part more than {limits.SQL_COPIES:,} times"
            raise SettingError(key, f"{problem}, which is the limit; {_REMEDY}")
        function = called_function(node)
        if function:
            copies *= macro_copies().get(function, 1)
        waiting += [(operand, depth + 1, copies) for operand in _operands(node)]


@dataclass
class _Case:
    """Counts the tokens of a `CASE subject WHEN ...` expression."""

    subject: int = 0
    whens: int = 0
    rest: int = 0

    def add(self, tokens: int) -> None:
        if self.whens:
            self.rest += tokens
        else:
            self.subject += tokens

    @property
    def tokens(self) -> int:
        return self.subject * max(1, self.whens) + self.rest


def _tokens_written_out(sql: str) -> int:
    """The tokens once each CASE's subject is copied into each WHEN, as DuckDB's parser does, or 0 if none can nest."""
    if sql.lower().count("case") < 2:
        return 0
    import sqlglot
    from sqlglot.tokens import TokenType

    open_cases = [_Case()]
    for token in sqlglot.tokenize(sql, "duckdb"):
        if token.token_type == TokenType.CASE:
            open_cases.append(_Case())
        elif token.token_type == TokenType.WHEN:
            open_cases[-1].whens += 1
        elif token.token_type == TokenType.END and len(open_cases) > 1:
            closed = open_cases.pop()
            open_cases[-1].add(closed.tokens)
        else:
            open_cases[-1].add(1)
    return sum(case.tokens for case in open_cases)


def _too_many_parts(key: Key) -> SettingError:
    problem = f"has more than {limits.SQL_LENGTH:,} parts once macros and CASE are written out, which is the limit"
    return SettingError(key, f"{problem}; {_REMEDY}")


def _too_deep(key: Key) -> SettingError:
    problem = f"is nested more than {limits.SQL_NESTING} levels deep, which is the limit"
    return SettingError(key, f"{problem}; {_REMEDY}")
