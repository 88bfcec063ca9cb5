"""A table or query as a source: its columns, its partitions, and what the cache knows them by."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from shardline import progress
from shardline.databases.reading import describing, notices
from shardline.databases.reading.checksums import Checksum, Checksums, checksums
from shardline.databases.reading.holding import Sessions
from shardline.databases.reading.partitioning import Partitioning
from shardline.databases.reading.partitions import DatabasePartition, read_partition
from shardline.databases.reading.results import ResultDecoder
from shardline.databases.reading.session import Session
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.relations import user_query
from shardline.databases.sql.statements import Snapshot, time_as_text
from shardline.errors import InputError, NoRowsError, SettingError
from shardline.spec.database import DatabaseSettings
from shardline.spec.params import Params
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.tables.source import Batch, Observations, ReadLog, Source


class _EmptyRelationError(SettingError, NoRowsError):
    """The table or the query has no rows."""


class DatabaseSource(Source[DatabasePartition]):
    def __init__(self, url: str, source: SourceSettings, params: Params) -> None:
        settings = source.part(DatabaseSettings)
        self._url = url
        self._settings = settings
        self._sessions = Sessions(url, source)
        with self._sessions.join() as session:
            selection = describing.selection_of(session, settings, params)

        self._partitioning = None
        if settings.partition:
            column = describing.partition_column(settings.partition.column, selection.columns)
            self._partitioning = Partitioning(settings.partition, params, column)
            selection = replace(selection, partition_column=column)
        self._selection = selection

        self._fingerprint_query = None
        if settings.fingerprint_query:
            key = ("source", "fingerprint")
            self._fingerprint_query = user_query(settings.fingerprint_query, params, key, selection.dialect)

        self._decoder = ResultDecoder(selection, source)
        self.schema = self._decoder.schema
        self.notices = notices.before_reading(selection, settings.partition)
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
        told = notices.of_changed_values(observations) + notices.of_unconfirmed_rows(observations)
        if self._partitioning:
            told += notices.of_empty_end(self._partitioning, self.partitions(), observations)
        return told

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
        return self._partitioning.cut(lambda: describing.extremes(session, self._selection, window))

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
