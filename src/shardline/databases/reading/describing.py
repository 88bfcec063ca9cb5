"""Asking a database about a table or query before it is read: its columns, and the ends of its partition column."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from shardline.databases.reading import partitioning
from shardline.databases.reading.decoding import decode
from shardline.databases.reading.session import Session
from shardline.databases.sql.columns import Column
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.relations import user_query, user_table
from shardline.databases.sql.selection import Selection
from shardline.databases.sql.statements import Statement, subquery
from shardline.errors import SettingError, ShardlineError, unknown
from shardline.spec.database import DatabaseSettings
from shardline.spec.params import Params

_MOST_TABLES_SUGGESTED = 20


def selection_of(session: Session, settings: DatabaseSettings, params: Params) -> Selection:
    """The user's query or table, with the columns that the database says it has."""
    query = None
    if settings.query is not None:
        query = user_query(settings.query, params, ("source", "query"), session.dialect)
        relation = subquery(query)
    elif settings.table is not None:
        relation = user_table(settings.table, session.dialect)
    else:
        raise _no_relation_error(session)

    columns = session.describe(relation)
    if not columns:
        raise SettingError(relation.key, "has no columns")
    for name, count in Counter(column.name for column in columns).items():
        if count > 1:
            raise SettingError(relation.key, f"has {count} columns named {name!r}; give each its own name with AS")
    return Selection(session.dialect, relation, query, columns, partition_column=None)


def _no_relation_error(session: Session) -> SettingError:
    problem = f"{session.url} is a database, so it needs `table` or `query`"
    if session.dialect.list_tables:
        tables = [name for [name] in session.texts(Statement(session.dialect.list_tables))]
        if tables:
            problem += f"; its tables are {', '.join(tables[:_MOST_TABLES_SUGGESTED])}"
    return SettingError(("source",), problem)


def partition_column(name: str, columns: Sequence[Column]) -> Column:
    """The column of that name, or else the first whose name differs only in case."""
    exact = [column for column in columns if column.name == name]
    in_any_case = [column for column in columns if column.name.lower() == name.lower()]
    if not in_any_case:
        raise SettingError((*partitioning.KEY, "column"), unknown("column", name, [column.name for column in columns]))
    return exact[0] if exact else in_any_case[0]


def extremes(session: Session, selection: Selection, window: Range) -> tuple[int, int] | None:
    """The least and the greatest value of the partition column, in ticks.

    None if there are no values, or if one of the two is bad, which the read will report.
    """
    column = selection.partition_column
    assert column
    batches = [batch for batch in session.stream(selection.extremes(window), [column, column]) if batch.num_rows]
    if not batches:
        raise ShardlineError(f"{session.url} sent no least and greatest {column.name}; run again")
    ends = pa.concat_arrays([decode(values, column.type).values for values in batches[0].arrays])
    if ends.null_count:
        return None
    if pa.types.is_temporal(ends.type):
        ends = ends.view(pa.int32() if pa.types.is_date(ends.type) else pa.int64())
    least, greatest = ends.to_pylist()
    return int(least), int(greatest)
