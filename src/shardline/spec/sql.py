"""What Shardline needs to know of a user's SQL. sqlglot reads it, and the text stays as it was typed.

A `syntax` is the name of a sqlglot dialect. Nearly all of this needs only tokens, so SQL that sqlglot cannot parse
still reaches its database. sqlglot takes a tenth of a second to import, so each function imports it for itself.
"""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from shardline.errors import Key, SettingError, unknown
from shardline.spec.params import Param, Params

if TYPE_CHECKING:
    from sqlglot.tokens import Token, TokenType

_NAME = re.compile(r"[A-Za-z_]\w*")
# A colon right after a value is a slice, a path or a key, as in `list[1:n]` or `payload:id`.
_END_OF_VALUE = re.compile(r"""[\w'"`\]):]""")
# In no dialect can these characters start a string, a quoted name or a comment.
_PLAIN = re.compile(r"([\w\s:.,()<>=!+*]|-(?!-))*+", re.ASCII)
_RANDOM_FUNCTIONS = {"RAND", "RANDOM", "DBMS_RANDOM", "NEWID"}
_SAMPLING_METHODS = {"BERNOULLI", "SYSTEM", "RESERVOIR", "ROW", "BLOCK"}


class Edit(NamedTuple):
    """New text for the characters from `start` to just before `end`."""

    start: int
    end: int
    text: str


def bind(
    sql: str, params: Params, key: Key, placeholder: Callable[[str], str], syntax: str = "duckdb"
) -> tuple[str, dict[str, Param]]:
    """Rewrite each `:name` as a driver's placeholder. Returns the SQL and the values to bind to it."""
    used: dict[str, Param] = {}

    def rewrite(name: str) -> str:
        if name not in params:
            raise SettingError(key, unknown("parameter", name, params))
        used[name] = params[name]
        return placeholder(name)

    return replace_params(sql, rewrite, syntax, key), used


def replace_params(sql: str, replacement: Callable[[str], str], syntax: str = "duckdb", key: Key = ()) -> str:
    """The SQL with the replacement for each `:name` that is not in a string, a quoted name or a comment."""
    edits = [Edit(start, end, replacement(name)) for start, end, name in _mentions(sql, syntax, key)]
    return edited(sql, edits)


def params_in(sql: str, syntax: str = "duckdb") -> list[str]:
    """The names of the parameters that the SQL uses."""
    names = [name for _, _, name in _mentions(sql, syntax)]
    return list(dict.fromkeys(names))


def texts_in(sql: str) -> list[str]:
    """The strings that DuckDB's SQL spells out."""
    from sqlglot.tokens import TokenType

    return [token.text for token in _tokens(sql, "duckdb") if token.token_type == TokenType.STRING]


def one_statement(sql: str, syntax: str, key: Key) -> str:
    """The statement without the semicolons and comments after it, so that it can stand in brackets."""
    from sqlglot.tokens import TokenType

    tokens = _tokens(sql, syntax, key)
    end = len(sql)
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        end = tokens.pop().start
    if not tokens:
        raise SettingError(key, "holds no SQL")
    if any(token.token_type == TokenType.SEMICOLON for token in tokens):
        raise SettingError(key, "must be one SELECT, but holds several statements")
    return sql[:end].strip()


def is_ordered(sql: str, syntax: str) -> bool:
    """Whether the query itself has an ORDER BY, and not only a window or a subquery in it."""
    from sqlglot.tokens import TokenType

    return TokenType.ORDER_BY in _outermost(sql, syntax)


def is_limited(sql: str, syntax: str) -> bool:
    """Whether the query itself has a LIMIT, a FETCH or an OFFSET."""
    from sqlglot.tokens import TokenType

    return not _outermost(sql, syntax).isdisjoint({TokenType.LIMIT, TokenType.FETCH, TokenType.OFFSET})


def is_random(sql: str, syntax: str) -> bool:
    """Whether the query draws a sample or random numbers, so that it may give other rows each time."""
    from sqlglot.tokens import TokenType

    for token, following in pairwise(_tokens(sql, syntax)):
        word = sql[token.start : token.end + 1].upper()
        next_type = following.token_type
        if word == "TABLESAMPLE":
            return True
        has_size = next_type in (TokenType.L_PAREN, TokenType.NUMBER)
        if word == "SAMPLE" and (has_size or following.text.upper() in _SAMPLING_METHODS):
            return True
        if word in _RANDOM_FUNCTIONS and next_type in (TokenType.L_PAREN, TokenType.DOT):
            return True
    return False


def quoted(name: str, syntax: str) -> str:
    from sqlglot import exp

    return exp.to_identifier(name, quoted=True).sql(syntax)


def text_literal(text: str, syntax: str) -> str:
    from sqlglot import exp

    return exp.Literal.string(text).sql(syntax)


def edited(sql: str, edits: Iterable[Edit]) -> str:
    """The SQL with these edits, which do not overlap."""
    pieces = []
    position = 0
    for edit in sorted(edits):
        pieces += [sql[position : edit.start], edit.text]
        position = edit.end
    return "".join(pieces) + sql[position:]


def _mentions(sql: str, syntax: str, key: Key = ()) -> list[tuple[int, int, str]]:
    """Where each `:name` starts and ends, and the name."""
    mentions = []
    for colon in _colons(sql, syntax, key):
        follows_value = colon > 0 and _END_OF_VALUE.match(sql, colon - 1) is not None
        name = _NAME.match(sql, colon + 1)
        if name and not follows_value:
            mentions.append((colon, name.end(), name[0]))
    return mentions


def _colons(sql: str, syntax: str, key: Key) -> list[int]:
    """The places of the colons that are in no string, quoted name or comment."""
    if _PLAIN.fullmatch(sql):
        return [place for place, character in enumerate(sql) if character == ":"]
    from sqlglot.tokens import TokenType

    return [token.start for token in _tokens(sql, syntax, key) if token.token_type == TokenType.COLON]


def _tokens(sql: str, syntax: str, key: Key = ()) -> list["Token"]:
    import sqlglot
    from sqlglot.errors import SqlglotError

    # Without the bracket, a first word such as `show` or `fetch` would make the rest one string.
    try:
        _, *tokens = sqlglot.tokenize(f"({sql}", syntax)
    except SqlglotError:
        raise SettingError(key, "has a string, a quoted name or a comment that is never closed") from None
    for token in tokens:
        token.start -= 1
        token.end -= 1
    return tokens


def _outermost(sql: str, syntax: str) -> set["TokenType"]:
    """The kinds of token that stand in no brackets."""
    from sqlglot.tokens import TokenType

    kinds: set[TokenType] = set()
    depth = 0
    for token in _tokens(sql, syntax):
        if token.token_type == TokenType.L_PAREN:
            depth += 1
        elif token.token_type == TokenType.R_PAREN:
            depth -= 1
        elif depth == 0:
            kinds.add(token.token_type)
    return kinds
