"""A user's query or table, as a statement in the database's dialect.

sqlglot reads the query. Its `to_table` knows only one dialect's quotes, and misreads 1 of 9 forms of a table's name.
"""

import re
from datetime import UTC, date

from shardline.databases.sql.dialect import Dialect
from shardline.databases.sql.statements import Statement, Value
from shardline.errors import Key, SettingError
from shardline.spec import sql
from shardline.spec.params import Param, Params, parse_time

# A part of `source.table` may hold spaces or hyphens without quotes, and either kind of quote will do.
_NAME_PART = r'"(?:[^"]|"")+"|`[^`]+`|[^."`]+'
_ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d.*)?")


def user_query(text: str, params: Params, key: Key, dialect: Dialect) -> Statement:
    """A user's SQL, with the values of the parameters that it mentions."""
    text = sql.one_statement(text, dialect.syntax, key)
    _, used = sql.bind(text, params, key, lambda name: f":{name}", dialect.syntax)
    values = {name: _typed(value, key) for name, value in used.items()}
    return Statement(text, values, key)


def _typed(value: Param, key: Key) -> Value:
    """Text that is an ISO date or time as one, since few databases would read its `T` and its zone."""
    if not isinstance(value, str):
        return value
    match = _ISO_MOMENT.fullmatch(value)
    if match is None:
        return value
    try:
        moment = parse_time(value, key).astimezone(UTC).replace(tzinfo=None)
    except (SettingError, OverflowError):
        return value
    return moment if match["time"] else date.fromisoformat(value)


def user_table(name: str, dialect: Dialect) -> Statement:
    """The name with each part quoted. A part in lower case and without quotes is folded as the database folds it."""
    key = ("source", "table")
    if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))*", name):
        raise SettingError(key, f"{name!r} is not a name like orders or sales.orders")
    parts = []
    for part in re.findall(_NAME_PART, name):
        if part.startswith(('"', "`")):
            part = part[1:-1].replace('""', '"')
        elif dialect.folds_to_upper and part.islower():
            part = part.upper()
        parts.append(dialect.quote(part))
    return Statement(".".join(parts), {}, key)
