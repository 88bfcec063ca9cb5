"""Checking a join's settings against the columns of our table and of theirs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from shardline.errors import Key, SettingError, dotted, unknown
from shardline.joins import keys
from shardline.joins.aggregates import AGGREGATES
from shardline.joins.join import Join
from shardline.joins.nullable import nullable_type
from shardline.spec.joins import JoinSettings, joined_name
from shardline.spec.params import Params
from shardline.tables.expressions import names_in
from shardline.tables.sql.checked_expression import Expression
from shardline.tables.sql.connection import connect

_EXAMPLES = 3


class Examples(Protocol):
    def __call__(self, column: str) -> pa.Array:
        """Some of a column's values, none of them missing."""


@dataclass(frozen=True)
class Side:
    """What the checks need to know of one of the two tables."""

    schema: pa.Schema
    unseen: Collection[str]
    """The columns that are text only because they have no value. They pass for any type."""
    examples: Examples

    def type_of(self, column: str) -> pa.DataType:
        return self.schema.field(column).type

    def described(self, column: str) -> str:
        """The column's type and a few values."""
        values = self.examples(column).unique()[:_EXAMPLES]
        if not len(values):
            return str(self.type_of(column))
        return f"{self.type_of(column)}, like {', '.join(keys.shown([values], row) for row in range(len(values)))}"


def check_our_names(name: str, settings: JoinSettings, columns: Sequence[str]) -> None:
    """Refuse a join that names a column which the source lacks."""
    for column in settings.our_columns:
        if column not in columns:
            setting = "key" if column in settings.key else "at"
            raise SettingError(("joins", name, setting), f"in the source, {unknown('column', column, columns)}")


def columns_to_read(name: str, settings: JoinSettings, columns: Sequence[str]) -> tuple[str, ...] | None:
    """Those of their columns that a join uses, or None for all, which later rows may yet add to.

    It refuses a name that is not among them.
    """
    used = set()
    for key, column in _their_names(settings):
        if column not in columns:
            raise SettingError(("joins", name, *key), f"in their table, {unknown('column', column, columns)}")
        used.add(column)
    if not settings.aggregate and settings.columns is None:
        return None
    in_conditions = {name for sql in settings.conditions for name in _names_in(sql)}
    return tuple(column for column in columns if column in used or column.lower() in in_conditions)


def check_conditions_early(
    name: str, settings: JoinSettings, params: Params, schema: pa.Schema, unseen: Collection[str]
) -> None:
    """Check the aggregates' conditions before their table is read, unless its first rows leave a type in doubt."""
    for key, sql in _conditions(name, settings):
        if not _unseen_in(sql, unseen):
            _check_condition(key, sql, params, schema, unseen)


def _conditions(name: str, settings: JoinSettings) -> Iterator[tuple[Key, str]]:
    for title, aggregate in settings.aggregate.items():
        if aggregate.where is not None:
            yield ("joins", name, "aggregate", title, "where"), aggregate.where


def _check_condition(key: Key, sql: str, params: Params, schema: pa.Schema, unseen: Collection[str]) -> Expression:
    try:
        with connect() as connection:
            return Expression.check(connection, key, None, sql, params, schema)
    except SettingError as error:
        untyped = _unseen_in(sql, unseen)
        if not untyped:
            raise
        raise SettingError(key, f"{error.problem}; {_has_no_type(untyped[0])}") from None


def _names_in(sql: str) -> set[str]:
    return {name.lower() for name in names_in(sql)}


def _unseen_in(sql: str, unseen: Collection[str]) -> list[str]:
    names = _names_in(sql)
    return [column for column in unseen if column.lower() in names]


def _has_no_type(column: str) -> str:
    return f"{column!r} has no value to tell its type; declare that in the source's `types`"


def check_join(name: str, settings: JoinSettings, params: Params, ours: Side, theirs: Side) -> Join:
    """The join, if the types of both tables' columns suit it."""
    key: Key = ("joins", name)
    check_our_names(name, settings, ours.schema.names)
    if settings.at is not None and settings.time is not None:
        _check_time((*key, "at"), settings.at, ours)
        _check_time((*key, "time"), settings.time, theirs)

    if settings.aggregate:
        values = [aggregate.column for aggregate in settings.aggregate.values() if aggregate.column is not None]
        added = [(title, _result_type(key, title, settings, theirs)) for title in settings.aggregate]
    else:
        values = _taken(settings, theirs.schema.names)
        added = [(column, nullable_type(theirs.type_of(column))) for column in values]
    if not added:
        raise SettingError(key, "adds no column, since their table has none but the key; list one in `columns`")
    conditions = {}
    for condition_key, sql in _conditions(name, settings):
        conditions[sql] = _check_condition(condition_key, sql, params, theirs.schema, theirs.unseen)
    return Join(
        name=name,
        settings=settings.model_copy(update={"source": None}),
        key_types=[_key_type((*key, "key"), pair, ours, theirs) for pair in settings.key.items()],
        their_columns=theirs.schema,
        values=pa.schema((column, nullable_type(theirs.type_of(column))) for column in dict.fromkeys(values)),
        conditions=conditions,
        added=pa.schema((joined_name(name, column), kind) for column, kind in added),
    )


def joined_schema(ours: pa.Schema, joins: Sequence[Join]) -> pa.Schema:
    """Our columns and then those of each join, if no two have one name."""
    makers = dict.fromkeys(ours.names, "the source")
    fields = list(ours)
    for join in joins:
        for field in join.added:
            if field.name in makers:
                problem = f"would add a column {field.name!r}, which {makers[field.name]} has already"
                raise SettingError(("joins", join.name), f"{problem}; give the join another name")
            makers[field.name] = f"the join {join.name}"
            fields.append(field)
    return pa.schema(fields)


def compared(pair: tuple[str, str], ours: Side, theirs: Side) -> str:
    """A column of ours beside one of theirs, in words."""
    our_column, their_column = pair
    our_words = f"our {our_column!r} is {ours.described(our_column)}"
    return f"{our_words}, and their {their_column!r} is {theirs.described(their_column)}"


def _taken(settings: JoinSettings, columns: Sequence[str]) -> list[str]:
    """Their columns that are added as they are."""
    if settings.aggregate:
        return []
    if settings.columns is not None:
        return list(dict.fromkeys(settings.columns))
    return [column for column in columns if column not in settings.key.values()]


def _their_names(settings: JoinSettings) -> Iterator[tuple[Key, str]]:
    """Each of their columns that a setting names, with that setting."""
    for column in settings.key.values():
        yield ("key",), column
    if settings.time is not None:
        yield ("time",), settings.time
    for index, column in enumerate(settings.columns or ()):
        yield ("columns", index), column
    for title, aggregate in settings.aggregate.items():
        if aggregate.column is not None:
            yield ("aggregate", title, aggregate.function), aggregate.column


def _check_time(key: Key, column: str, side: Side) -> None:
    kind = side.type_of(column)
    if not (pa.types.is_timestamp(kind) or pa.types.is_date(kind) or column in side.unseen):
        problem = f"must be a date or timestamp column, but {column!r} is {side.described(column)}"
        raise SettingError(key, f"{problem}; `types` or `derive` in its source can make it one")


def _key_type(key: Key, pair: tuple[str, str], ours: Side, theirs: Side) -> pa.DataType:
    our_column, their_column = pair
    our_type = ours.type_of(our_column)
    their_type = theirs.type_of(their_column)
    if our_column in ours.unseen:
        our_type = their_type
    if their_column in theirs.unseen:
        their_type = our_type
    common = keys.common_type(our_type, their_type)
    if common is not None:
        return common
    if our_type == their_type:
        raise SettingError(key, f"must hold single values, but {our_column!r} is {our_type}")
    if pa.types.is_string(their_type):
        example = f"`source.types: {{{our_column}: string}}`"
    else:
        example = f"`{dotted(key[:2])}.source.types: {{{their_column}: string}}`"
    remedy = f"give them one type, as with {example} or with `derive`"
    raise SettingError(key, f"{compared(pair, ours, theirs)}; {remedy}")


def _result_type(join_key: Key, title: str, settings: JoinSettings, theirs: Side) -> pa.DataType:
    aggregate = settings.aggregate[title]
    function = AGGREGATES[aggregate.function]
    column = aggregate.column
    if column is None:
        return function.result_type(pa.int64())
    if function.accepts(theirs.type_of(column)):
        return function.result_type(nullable_type(theirs.type_of(column)))
    key = (*join_key, "aggregate", title, aggregate.function)
    if column in theirs.unseen:
        raise SettingError(key, _has_no_type(column))
    raise SettingError(key, f"takes {function.needs}, but {column!r} is {theirs.described(column)}")
