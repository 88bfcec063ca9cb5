"""A table or query as a source: its columns, its partitions, and what the cache knows them by."""

import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa

from shardline import progress
from shardline.databases.reading import partitioning
from shardline.databases.reading.checksums import Checksum, Checksums, checksums
from shardline.databases.reading.counting import UNCONFIRMED
from shardline.databases.reading.decoding import decode
from shardline.databases.reading.holding import Sessions
from shardline.databases.reading.partitioning import Partitioning
from shardline.databases.reading.partitions import DatabasePartition, read_partition
from shardline.databases.reading.results import LossesByColumn, ResultDecoder
from shardline.databases.reading.session import Session
from shardline.databases.sql.columns import Column
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.relations import user_query, user_table
from shardline.databases.sql.selection import Selection
from shardline.databases.sql.statements import Snapshot, Statement, subquery, time_as_text
from shardline.errors import InputError, NoRowsError, SettingError, ShardlineError, unknown
from shardline.spec.database import DatabaseSettings
from shardline.spec.params import Params
from shardline.spec.partition import PartitionSettings
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.tables.source import Batch, Observations, ReadLog, Source
from shardline.wording import counted

_MOST_TABLES_SUGGESTED = 20


class _EmptyRelationError(SettingError, NoRowsError):
    """The table or the query has no rows."""


class DatabaseSource(Source[DatabasePartition]):
    def __init__(self, url: str, source: SourceSettings, params: Params) -> None:
        settings = source.part(DatabaseSettings)
        self._url = url
        self._settings = settings
        self._sessions = Sessions(url, source)
        with self._sessions.join() as session:
            selection = _described(session, settings, params)

        self._partitioning = None
        if settings.partition:
            column = _partition_column(settings.partition.column, selection.columns)
            self._partitioning = Partitioning(settings.partition, params, column)
            selection = replace(selection, partition_column=column)
        self._selection = selection

        self._fingerprint_query = None
        if settings.fingerprint_query:
            key = ("source", "fingerprint")
            self._fingerprint_query = user_query(settings.fingerprint_query, params, key, selection.dialect)

        self._decoder = ResultDecoder(selection, source)
        self.schema = self._decoder.schema
        self.notices = _notices(selection, settings.partition)
        self._partitions: list[DatabasePartition] | None = None
        self._stored: dict[Range | None, DatabasePartition] = {}
        """The closed ranges that `prepare` has had the server store."""

    def __getstate__(self) -> dict[str, Any]:
        """A worker is given its partition, so the list need not travel."""
        return {**self.__dict__, "_partitions": None}

    def fingerprint(self) -> Any:
        # The id is new in each run, so rows whose changes cannot be told are never taken from the cache.
        return [partition.identity or self._sessions.id for partition in self.partitions()]

    def partitions(self) -> list[DatabasePartition]:
        if self._partitions is None:
            session = self._sessions.hold()
            weakref.finalize(self, self._sessions.release)  # A step that finds its result in the cache reads nothing.
            try:
                self._partitions = self._plan(session)
            except BaseException:
                self.release()
                raise
        return self._partitions

    def prepare(self, unread: Sequence[DatabasePartition]) -> None:
        """A warehouse bills by the scan, so the closed ranges that no earlier run has read share one."""
        closed = {partition.within: partition for partition in unread if partition.within and partition.is_closed}
        held = self._sessions.held
        if not closed or held is None or not self._selection.dialect.stores_results:
            return
        snapshot = held.session.freeze(self._selection, list(closed))
        sums = checksums(self._sessions, self._selection, snapshot, list(closed))
        for within, partition in closed.items():
            self._stored[within] = replace(partition, snapshot=snapshot, expected=sums[within])

    def release(self) -> None:
        self._sessions.release()

    def read(self, partition: DatabasePartition, log: ReadLog) -> Iterator[Batch]:
        partition = self._stored.get(partition.within, partition)
        with closing(read_partition(self._sessions, self._selection, partition, log)) as raw_batches:
            yield from self._decoder.batches(raw_batches, log)

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        if not any(report["rows"] for report in observations):
            raise self._empty_error()

        lost: LossesByColumn = Counter()
        for report in observations:
            for name, loss, count in report["lost"]:
                lost[name, loss] += count
        notices = []
        for (name, loss), count in sorted(lost.items()):
            notices.append(f"column {name!r}: {counted(count, 'value')} {loss}")

        unconfirmed = sum(report.get(UNCONFIRMED, 0) for report in observations)
        if unconfirmed:
            notices.append(f"the rows changed during the read; the server counted up to {unconfirmed:,} more than came")
        return notices + self._empty_end_notices(observations)

    def _empty_end_notices(self, observations: Sequence[Observations]) -> list[str]:
        """Tell of a window that ends after the table's last row. It shrinks too slowly for a gate to notice."""
        if self._partitioning is None or self._partitioning.window.high is None:
            return []
        window_end = self._partitioning.window.high
        rows_end = None
        for partition, report in zip(self.partitions(), observations, strict=True):
            if report["rows"] and partition.within and not partition.within.null:
                rows_end = partition.within.high
        if rows_end is None or rows_end == window_end:
            return []
        return [f"the end of the window has no rows: {self._partitioning.column.name} {Range(rows_end, window_end)}"]

    def _plan(self, session: Session) -> list[DatabasePartition]:
        by_checksum = self._settings.fingerprint == "checksum"
        # This comes before the rows are looked at: if they change in between, the next run reads them again.
        version = None
        if self._fingerprint_query:
            version = digest(sorted(session.texts(self._fingerprint_query)))

        ranges = self._ranges(session)
        open_ranges = [within for within in ranges if within is None or not within.closed]
        snapshot = self._freeze(session, open_ranges)
        is_stored = snapshot is not None and snapshot.relation is not None
        sums: Checksums = {}
        if by_checksum or is_stored:
            progress.update("looking for changes")
            sums = checksums(self._sessions, self._selection, snapshot, open_ranges)

        partitions = []
        for within in ranges:
            expected = sums.get(within)
            if within and within.closed:
                # A stored result holds only the open ranges.
                partitions.append(self._partition(within, "closed", None, None if is_stored else snapshot))
            elif not by_checksum:
                partitions.append(self._partition(within, version, expected, snapshot))
            elif expected and expected.rows:
                partitions.append(self._partition(within, expected, expected, snapshot))
        if not partitions:
            raise self._empty_error()
        return partitions

    def _ranges(self, session: Session) -> Sequence[Range | None]:
        """The range of each partition. None stands for all rows."""
        if self._partitioning is None:
            return [None]
        window = self._partitioning.window
        return self._partitioning.cut(lambda: _extremes(session, self._selection, window))

    def _freeze(self, session: Session, ranges: Sequence[Range | None]) -> Snapshot | None:
        """A snapshot, where more than one statement must see the same rows."""
        if self._partitioning:
            return session.freeze(self._selection, [within for within in ranges if within])
        if self._settings.fingerprint != "checksum":
            return None
        if session.dialect.stores_results and self._selection.is_ordered:
            return None  # A select from the stored result would lose the order.
        return session.freeze(self._selection, [])

    def _partition(
        self, within: Range | None, state: object, expected: Checksum | None, snapshot: Snapshot | None
    ) -> DatabasePartition:
        """`state` changes whenever the rows might, and is None if that cannot be told."""
        label = ""
        if self._partitioning and within:
            label = f", {self._partitioning.column.name} {within}"

        identity = None
        if state is not None:
            relation = self._selection.relation
            values = {name: repr(value) for name, value in relation.values.items()}
            if isinstance(state, Checksum) and not self._selection.is_ordered:
                values = {}  # The checksum tells whether other parameters give the same rows, though not their order.
            identity = digest([[self._url, relation.sql, values], label, state])

        return DatabasePartition(
            origin=f"{self._settings.table or 'the query'} at {self._url}{label}",
            identity=identity,
            within=within,
            expected=expected,
            snapshot=snapshot,
        )

    def _empty_error(self) -> InputError:
        relation = self._selection.relation
        conditions = [f"{name} = {time_as_text(value)!r}" for name, value in relation.values.items()]
        if self._partitioning:
            window = self._partitioning.window
            if window.low is not None or window.high is not None:
                conditions.append(f"{self._partitioning.column.name} {window}")

        subject = f"{self._settings.table} has" if self._settings.table else "gives"
        problem = f"{subject} no rows at {self._url}"
        if conditions:
            problem += f" with {', '.join(conditions)}"
        return _EmptyRelationError(relation.key, problem)


def _described(session: Session, settings: DatabaseSettings, params: Params) -> Selection:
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


def _partition_column(name: str, columns: Sequence[Column]) -> Column:
    """The column of that name, or else the first whose name differs only in case."""
    exact = [column for column in columns if column.name == name]
    in_any_case = [column for column in columns if column.name.lower() == name.lower()]
    if not in_any_case:
        raise SettingError((*partitioning.KEY, "column"), unknown("column", name, [column.name for column in columns]))
    return exact[0] if exact else in_any_case[0]


def _notices(selection: Selection, partition: PartitionSettings | None) -> list[str]:
    notices = [f"column {column.name!r} {column.caveat}" for column in selection.columns if column.caveat]
    if partition is None:
        return notices
    parameter = _parameter_of_closed_window(partition, selection.relation)
    if parameter:
        notices.append(
            f"the query mentions :{parameter}, so closed ranges are read again whenever that changes; "
            "leave the window to `partition.start` and `partition.end`"
        )
    if selection.is_random and not selection.dialect.stores_results:
        notices.append("the query is random, and each range draws anew, so a LIMIT in it is not kept exactly")
    return notices


def _parameter_of_closed_window(partition: PartitionSettings, relation: Statement) -> str | None:
    """A parameter that both the query and a window with closed ranges depend on."""
    if partition.closed_before is None:
        return None
    bounds = [partition.start or "", partition.end or "", partition.closed_before]
    for name in relation.values:
        if any("{" + name + "}" in bound for bound in bounds):
            return name
    return None


def _extremes(session: Session, selection: Selection, window: Range) -> tuple[int, int] | None:
    """The least and the greatest value of the partition column, in ticks.

    None if there are no values, or if one of the two is bad, which the read will report.
    """
    column = selection.partition_column
    assert column
    batches = [batch for batch in session.stream(selection.extremes(window), [column, column]) if batch.num_rows]
    if not batches:
        raise ShardlineError(f"{session.url} sent no least and greatest {column.name}; run again")
    extremes = pa.concat_arrays([decode(values, column.type).values for values in batches[0].arrays])
    if extremes.null_count:
        return None
    if pa.types.is_temporal(extremes.type):
        extremes = extremes.view(pa.int32() if pa.types.is_date(extremes.type) else pa.int64())
    least, greatest = extremes.to_pylist()
    return int(least), int(greatest)
