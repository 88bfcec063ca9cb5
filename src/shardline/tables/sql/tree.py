"""The syntax tree that DuckDB makes of a row-wise expression: how large it is, and which columns it names."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import sqlglot
from sqlglot.tokens import TokenType

from shardline.errors import Key, SettingError
from shardline.tables import limits

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

Node = dict[str, Any]
TABLE = "rows"
"""What the rows are called in the query that an expression becomes."""
_REMEDY = "split it into several derived columns"


@dataclass(frozen=True)
class Tree:
    document: Node
    """DuckDB's JSON for a SELECT of the expression alone."""

    @classmethod
    def of(cls, connection: "Connection", sql: str, key: Key) -> "Tree":
        """Refuses SQL that is past a limit. For SQL that is not valid, `root` is None."""
        if _tokens_written_out(sql) > limits.SQL_LENGTH:
            raise _too_many_parts(key)
        ((text,),) = connection.execute("SELECT json_serialize_sql(?)", [f"SELECT {sql}"]).fetchall()
        try:
            tree = cls(json.loads(text))
        except RecursionError:
            raise _too_deep(key) from None
        if "expression depth" in tree.document.get("error_message", ""):
            raise _too_deep(key)
        tree._check_size(key)
        return tree

    @property
    def root(self) -> Node | None:
        statements = self.document.get("statements", [])
        if len(statements) != 1:
            return None
        return next(iter(statements[0]["node"].get("select_list", [])), None)

    def sql(self, connection: "Connection", node: Node) -> str:
        """The SQL of one of the tree's expressions."""
        (statement,) = self.document["statements"]
        select = statement["node"] | {"select_list": [node]}
        document = self.document | {"statements": [statement | {"node": select}]}
        ((text,),) = connection.execute("SELECT json_deserialize_sql(?)", [json.dumps(document)]).fetchall()
        return str(text).removeprefix("SELECT ")

    def _check_size(self, key: Key) -> None:
        """A macro such as nullif copies its arguments, so a short nest of them can be vast."""
        parts = 0
        waiting = [(self.root, 1, 1)] if self.root else []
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
            if "function_name" in node and not node.get("is_operator"):
                copies *= _macro_copies().get(node["function_name"].lower(), 1)
            waiting += [(operand, depth + 1, copies) for operand in _operands(node)]


def check_length(sql: str, key: Key) -> None:
    if len(sql) > limits.SQL_LENGTH:
        problem = f"has {len(sql):,} characters, and the limit is {limits.SQL_LENGTH:,}"
        raise SettingError(key, f"{problem}; {_REMEDY}")


@dataclass
class _Case:
    """The tokens of a CASE expression so far."""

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
    """DuckDB's parser copies the subject of a CASE into each WHEN, so a nest of them is measured before it runs."""
    if sql.lower().count("case") < 2:
        return 0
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


def walk(root: Node | None) -> Iterator[Node]:
    """The expression and all those within it."""
    waiting = [root] if root else []
    while waiting:
        node = waiting.pop()
        yield node
        waiting += _operands(node)


def _operands(node: Node) -> list[Node]:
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


def path(node: Node) -> list[str]:
    """The dotted words by which a node may name a column: all of `point.x`, and `name` in `name.lower()`."""
    if "function_name" in node:
        return [word for word in (node.get("catalog"), node.get("schema")) if word]
    return list(node.get("column_names", ()))


def words(root: Node | None) -> set[str]:
    """All words in an expression that may name a column or a field, as they are written."""
    return {word for node in walk(root) for word in path(node)}


class ColumnNames:
    """Finds the column that a word means. SQL ignores case, but a source may have both `t` and `T`."""

    def __init__(self, names: Iterable[str]) -> None:
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._spellings[name.lower()].append(name)

    def has_twin(self, name: str) -> bool:
        return len(self._spellings.get(name.lower(), ())) > 1

    def read_by(self, root: Node | None, key: Key) -> set[str]:
        """The columns that an expression reads."""
        return {name for node in walk(root) for _, name in self._named_in(node, key)}

    def rename(self, root: Node, aliases: Mapping[str, str], key: Key) -> None:
        """Put aliases in place of the columns that have one."""
        for node in walk(root):
            for place, name in self._named_in(node, key):
                if name in aliases:
                    _set_word(node, place, aliases[name])

    def _named_in(self, node: Node, key: Key) -> Iterator[tuple[int, str]]:
        """The column that the node names, if any, with its place in the node's path."""
        dotted = path(node)
        is_qualified = len(dotted) > 1 and dotted[0].lower() == TABLE and TABLE not in self._spellings
        place = 1 if is_qualified else 0
        spellings = self._spellings.get(dotted[place].lower(), []) if dotted else []
        if len(spellings) == 1:
            yield place, spellings[0]
        elif spellings and dotted[place] in spellings:
            yield place, dotted[place]
        elif spellings:
            choices = " or ".join(map(repr, spellings))
            raise SettingError(key, f"{dotted[place]!r} could be the column {choices}; write it in that column's case")


def _set_word(node: Node, place: int, word: str) -> None:
    if "column_names" in node:
        node["column_names"][place] = word
        return
    qualifiers = [field for field in ("catalog", "schema") if node.get(field)]
    node[qualifiers[place]] = word
    if "qualified_name" in node:
        node["qualified_name"]["path"][place] = word


@cache
def _functions() -> list[tuple[str, str | None, list[str], str | None]]:
    """The name, stability, parameters and macro definition of each of DuckDB's functions."""
    import duckdb

    with duckdb.connect(config={"threads": 1}) as connection:
        listing = "SELECT function_name, stability, parameters, macro_definition FROM duckdb_functions()"
        return connection.execute(listing).fetchall()


@cache
def _macro_copies() -> dict[str, int]:
    """For each macro, how often its definition uses the parameter that it uses most."""
    copies: dict[str, int] = {}
    for name, _, parameters, definition in _functions():
        if definition:
            used = re.findall(r"\w+", definition)
            copies[name] = max([copies.get(name, 1), *map(used.count, parameters)])
    return copies


@cache
def changing_functions() -> frozenset[str]:
    """The functions whose result may differ from call to call."""
    stabilities = defaultdict(set)
    for name, stability, _, _ in _functions():
        if stability:
            stabilities[name].add(stability)
    return frozenset(name for name, own in stabilities.items() if "CONSISTENT" not in own and name != "error")
