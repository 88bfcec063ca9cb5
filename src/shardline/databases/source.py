"""A table or query as a source: its columns, its partitions, and what the cache knows them by."""

import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa

from shardline import progress
from shardline.databases.checksums import Checksum, checksums
from shardline.databases.columns import Column
from shardline.databases.counting import UNCONFIRMED
from shardline.databases.decoding import decode
from shardline.databases.holding import Sessions
from shardline.databases.ranges import KEY, Range, Ranges
from shardline.databases.reading import Rows, read_wires
from shardline.databases.results import Results
from shardline.databases.selection import Selection, subquery, table_name, written
from shardline.databases.session import Session
from shardline.databases.statements import Snapshot, Statement, as_text
from shardline.errors import InputError, NoRowsError, SettingError, ShardlineError, unknown
from shardline.spec.params import Params
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.tables.source import Batch, Evidence, ReadLog, Source
from shardline.wording import counted


class _EmptyRelationError(SettingError, NoRowsError):
    """The table or the query has no rows."""


class DatabaseSource(Source[Rows]):
    def __init__(self, url: str, settings: SourceSettings, params: Params) -> None:
        self._url = url
        self._settings = settings
        self._sessions = Sessions(url, settings)
        with self._sessions.join() as session:
            dialect = session.dialect
            query = None
            if settings.query is not None:
                query = written(settings.query, params, ("source", "query"), dialect)
            elif settings.table is None:
                raise _needs_relation(session)
            relation = subquery(query) if query else table_name(settings.table or "", dialect)
            columns = session.describe(relation)
        _check_names(columns, relation)
        self._ranges = None
        if settings.partition:
            self._ranges = Ranges.check(settings.partition, params, _find(settings.partition.column, columns))
        self._selection = Selection(dialect, relation, query, columns, self._ranges.column if self._ranges else None)
        self._version = None
        if settings.fingerprint not in ("checksum", "none"):
            self._version = written(settings.fingerprint, params, ("source", "fingerprint"), dialect)
        self._results = Results(self._selection, settings)
        self.schema = self._results.schema
        self.notices = [f"column {column.name!r} {column.caveat}" for column in columns if column.caveat]
        moving = _window_params(settings, relation)
        if moving:
            self.notices.append(
                f"the query mentions :{moving}, so closed ranges are read again whenever that changes; "
                "leave the window to `partition.start` and `partition.end`"
            )
        if self._ranges and self._selection.is_random and not dialect.stores_results:
            self.notices.append("the query is random, and each range draws anew, so a LIMIT in it is not kept exactly")
        self._partitions: list[Rows] | None = None
        self._stored: dict[Range | None, Rows] = {}
        """Closed ranges that `prepare` has had the server store."""

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_partitions": None}

    def fingerprint(self) -> Any:
        return [partition.identity or self._sessions.name for partition in self.partitions()]

    def partitions(self) -> list[Rows]:
        if self._partitions is None:
            session = self._sessions.hold()
            weakref.finalize(self, self._sessions.release)  # A step that finds its result in the cache reads nothing.
            try:
                self._partitions = self._plan(session)
            except BaseException:
                self.release()
                raise
        return self._partitions

    def prepare(self, unread: Sequence[Rows]) -> None:
        """A warehouse bills by the scan, so the closed ranges that no earlier run has read share one."""
        closed = {partition.within: partition for partition in unread if partition.within and partition.is_closed}
        held = self._sessions.held
        if not (closed and held and self._selection.dialect.stores_results):
            return
        snapshot = held.session.freeze(self._selection, list(closed))
        sums = checksums(self._sessions, self._selection, snapshot, list(closed))
        for within, partition in closed.items():
            self._stored[within] = replace(partition, snapshot=snapshot, expected=sums[within])

    def release(self) -> None:
        self._sessions.release()

    def read(self, partition: Rows, log: ReadLog) -> Iterator[Batch]:
        partition = self._stored.get(partition.within, partition)
        with closing(read_wires(self._sessions, self._selection, partition, log)) as wires:
            yield from self._results.batches(wires, log)

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        if not any(found["rows"] for found in evidence):
            raise self._empty()
        lost: Counter[tuple[str, str]] = Counter()
        for name, cause, count in (loss for found in evidence for loss in found["lost"]):
            lost[name, cause] += count
        notices = [f"column {name!r}: {counted(n, 'value')} {cause}" for (name, cause), n in sorted(lost.items())]
        unconfirmed = sum(partition.get(UNCONFIRMED, 0) for partition in evidence)
        if unconfirmed:
            notices.append(f"the rows changed during the read; the server counted up to {unconfirmed:,} more than came")
        return [*notices, *self._dried_up(evidence)]

    def _dried_up(self, evidence: Sequence[Evidence]) -> Iterator[str]:
        """A window that rolls on past a table's last row shrinks too slowly for a gate to notice."""
        if self._ranges and (end := self._ranges.window.high) is not None:
            filled = (part.within for part, found in zip(self.partitions(), evidence, strict=True) if found["rows"])
            reached = [within.high for within in filled if within and not within.null]
            if reached and reached[-1] != end:
                yield f"the end of the window has no rows: {self._ranges.column.name} {Range(reached[-1], end)}"

    def _plan(self, session: Session) -> list[Rows]:
        selection = self._selection
        ranges = self._ranges
        by_checksum = self._settings.fingerprint == "checksum"
        # Before the rows are looked at: if they change in between, the next run reads them again.
        version = digest(sorted(session.texts(self._version))) if self._version else None

        pieces: Sequence[Range | None] = [None]
        if ranges:
            pieces = ranges.cut(lambda: _extremes(session, selection, ranges))
        unsettled = [within for within in pieces if not (within and within.closed)]
        snapshot = self._freeze(session, unsettled)
        is_stored = snapshot is not None and snapshot.relation is not None
        sums: dict[Range | None, Checksum] = {}
        if by_checksum or is_stored:
            progress.update("looking for changes")
            sums = checksums(self._sessions, selection, snapshot, unsettled)

        partitions = []
        for within in pieces:
            expected = sums.get(within)
            if within and within.closed:
                partitions.append(self._partition(within, "closed", None, None if is_stored else snapshot))
            elif not by_checksum:
                partitions.append(self._partition(within, version, expected, snapshot))
            elif expected and expected.rows:
                partitions.append(self._partition(within, expected, expected, snapshot))
        if not partitions:
            raise self._empty()
        return partitions

    def _freeze(self, session: Session, pieces: Sequence[Range | None]) -> Snapshot | None:
        """A snapshot, where more than one statement must see the same rows."""
        if self._ranges:
            return session.freeze(self._selection, [within for within in pieces if within])
        if self._settings.fingerprint != "checksum":
            return None
        if session.dialect.stores_results and self._selection.is_ordered:
            return None  # A select from the stored result would lose the order.
        return session.freeze(self._selection, [])

    def _partition(
        self, within: Range | None, state: object, expected: Checksum | None, snapshot: Snapshot | None
    ) -> Rows:
        """`state` changes whenever the rows might, and is None if that cannot be told."""
        relation = self._selection.relation
        shared = [self._url, relation.sql, {name: repr(value) for name, value in relation.values.items()}]
        label = f", {self._ranges.column.name} {within}" if self._ranges else ""
        return Rows(
            origin=f"{self._settings.table or 'the query'} at {self._url}{label}",
            identity=None if state is None else digest([shared, label, state]),
            times=self._ranges.times(within) if self._ranges and within else None,
            within=within,
            expected=expected,
            snapshot=snapshot,
        )

    def _empty(self) -> InputError:
        relation, ranges = self._selection.relation, self._ranges
        given = [f"{name} = {as_text(value)!r}" for name, value in relation.values.items()]
        if ranges and (ranges.start is not None or ranges.end is not None):
            given.append(f"{ranges.column.name} {ranges.window}")
        what = f"{self._settings.table} has" if self._settings.table else "gives"
        return _EmptyRelationError(
            relation.key, f"{what} no rows at {self._url}" + (f" with {', '.join(given)}" * bool(given))
        )


def _needs_relation(session: Session) -> SettingError:
    problem = f"{session.url} is a database, so it needs `table` or `query`"
    tables = session.texts(Statement(session.dialect.tables)) if session.dialect.tables else []
    if tables:
        problem += f"; its tables are {', '.join(name for (name,) in tables[:20])}"
    return SettingError(("source",), problem)


def _check_names(columns: Sequence[Column], relation: Statement) -> None:
    if not columns:
        raise SettingError(relation.key, "has no columns")
    for name, count in Counter(column.name for column in columns).items():
        if count > 1:
            raise SettingError(relation.key, f"has {count} columns named {name!r}; give each its own name with AS")


def _find(name: str, columns: Sequence[Column]) -> Column:
    found = [column for column in columns if column.name == name]
    found += [column for column in columns if column.name.lower() == name.lower()]
    if not found:
        raise SettingError((*KEY, "column"), unknown("column", name, [column.name for column in columns]))
    return found[0]


def _window_params(settings: SourceSettings, relation: Statement) -> str | None:
    """A parameter that both the query and a window with closed ranges depend on."""
    window = settings.partition
    if window is None or window.closed_before is None:
        return None
    bounds = f"{window.start}{window.end}{window.closed_before}"
    return next((name for name in relation.values if f"{{{name}}}" in bounds), None)


def _extremes(session: Session, selection: Selection, ranges: Ranges) -> tuple[int, int] | None:
    """None if there are no values, or if one of the two is bad, which the read will report."""
    column = ranges.column
    wires = [wire for wire in session.stream(selection.extremes(ranges.window), [column, column]) if wire.size]
    if not wires:
        raise ShardlineError(f"{session.url} sent no least and greatest {column.name}; run again")
    found = pa.concat_arrays([decode(values, column.type).values for values in wires[0].arrays])
    if found.null_count:
        return None
    if pa.types.is_temporal(found.type):
        found = found.view(pa.int32() if pa.types.is_date(found.type) else pa.int64())
    least, most = map(int, found.to_pylist())
    return least, most
