"""A table or query as a source: its partitions, what the cache knows them by, and how they stay consistent.

One session lists the partitions and checksums them, and is held until they have been read. Workers then see what
it saw in one of three ways: they join its snapshot; they prove by checksum that their own is the same; or, in the
same process, they take turns on the held session. A worker that can do none of these fails, and a retry starts anew.
"""

import uuid
import weakref
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from shardline import progress
from shardline.errors import InputError, SettingError, ShardlineError, unknown
from shardline.sources.base import Batch, Evidence, Partition, ReadLog, Source
from shardline.sources.databases.checksums import Checksum, RunningChecksum, checksum
from shardline.sources.databases.columns import Column
from shardline.sources.databases.decoding import decode
from shardline.sources.databases.drivers import connect
from shardline.sources.databases.holding import HELD, Held, release
from shardline.sources.databases.ranges import KEY, Range, Ranges
from shardline.sources.databases.results import Results
from shardline.sources.databases.selection import Selection, subquery, table_name, written
from shardline.sources.databases.session import Session, Snapshot, Statement, Wire, as_text
from shardline.spec.params import Params
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.wording import counted

_AT_ONCE = 4


@dataclass(frozen=True, kw_only=True)
class Rows(Partition):
    within: Range | None
    expected: Checksum | None
    snapshot: Snapshot | None
    holder: str
    """Names the held session, for workers in its process."""


class DatabaseSource(Source[Rows]):
    def __init__(self, url: str, settings: SourceSettings, params: Params) -> None:
        self._url, self._settings = url, settings
        with connect(url, settings) as session:
            dialect, query = session.dialect, None
            if settings.query is not None:
                query = written(settings.query, params, ("source", "query"), dialect)
            elif settings.table is None:
                tables = [name for (name,) in session.texts(Statement(dialect.tables))] if dialect.tables else []
                choices = f"; its tables are {', '.join(tables[:20])}" if tables else ""
                raise SettingError(("source",), f"{url} is a database, so it needs `table` or `query`{choices}")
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
        if settings.partition and (moving := _window_params(settings, relation)):
            self.notices.append(
                f"the query mentions :{moving}, so closed ranges are read again whenever that changes; "
                "leave the window to `partition.start` and `partition.end`"
            )
        self._partitions: list[Rows] | None = None
        self._holder = uuid.uuid4().hex

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_partitions": None}

    def fingerprint(self) -> Any:
        return [partition.identity or self._holder for partition in self.partitions()]

    def partitions(self) -> list[Rows]:
        if self._partitions is None:
            HELD[self._holder] = held = Held(connect(self._url, self._settings))
            weakref.finalize(self, release, self._holder)  # A step that finds its result in the cache reads nothing.
            try:
                self._partitions = self._plan(held.session)
            except BaseException:
                self.release()
                raise
        return self._partitions

    def release(self) -> None:
        release(self._holder)

    def read(self, partition: Rows, log: ReadLog) -> Iterator[Batch]:
        with closing(self._wires(partition)) as wires:
            yield from self._results.batches(wires, log)

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        if not any(found["rows"] for found in evidence):
            raise self._empty()
        lost: Counter[tuple[str, str]] = Counter()
        for name, cause, count in (loss for found in evidence for loss in found["lost"]):
            lost[name, cause] += count
        notices = [f"column {name!r}: {counted(n, 'value')} {cause}" for (name, cause), n in sorted(lost.items())]
        return [*notices, *self._dried_up(evidence)]

    def _dried_up(self, evidence: Sequence[Evidence]) -> Iterator[str]:
        """A window that rolls on past a table's last row shrinks too slowly for a gate to notice."""
        if self._ranges and (end := self._ranges.window.high) is not None:
            filled = (part.within for part, found in zip(self.partitions(), evidence, strict=True) if found["rows"])
            reached = [within.high for within in filled if within and not within.null]
            if reached and reached[-1] != end:
                yield f"the end of the window has no rows: {self._ranges.column.name} {Range(reached[-1], end)}"

    def _plan(self, session: Session) -> list[Rows]:
        selection, ranges, method = self._selection, self._ranges, self._settings.fingerprint
        # Before the rows are looked at: if they change in between, the next run reads them again.
        version = digest(sorted(session.texts(self._version))) if self._version else None
        snapshot = None
        if ranges or method == "checksum":
            snapshot = session.freeze(selection.around(ranges.unsettled if ranges else None))
        pieces: Sequence[Range | None] = [None]
        if ranges:
            pieces = ranges.cut(lambda: _extremes(session, selection, ranges.column))
        relation, partitions = selection.relation, []
        shared = [self._url, relation.sql, {name: repr(value) for name, value in relation.values.items()}]
        checksums: dict[Range | None, Checksum] = {}
        if method == "checksum":
            checksums = self._checksums(session, snapshot, [each for each in pieces if not (each and each.closed)])
        for within in pieces:
            state: Any = version
            expected, closed = None, bool(within and within.closed)
            if closed:
                state = "closed"
            elif method == "checksum":
                state = expected = checksums[within]
                if not expected[0]:
                    continue
            label = f", {ranges.column.name} {within}" if ranges else ""
            partitions.append(
                Rows(
                    origin=f"{self._settings.table or 'the query'} at {self._url}{label}",
                    identity=state and digest([shared, label, state]),
                    times=ranges.times(within) if ranges and within else None,
                    within=within,
                    expected=expected,
                    snapshot=None if closed and snapshot and snapshot.relation else snapshot,
                    holder=self._holder,
                )
            )
        if not partitions:
            raise self._empty()
        return partitions

    def _checksums(
        self, session: Session, snapshot: Snapshot | None, pieces: Sequence[Range | None]
    ) -> dict[Range | None, Checksum]:
        """A server whose snapshot can be shared does several at once."""
        progress.update("looking for changes")
        selection = self._selection.at(snapshot)
        if snapshot in (None, Snapshot()) or len(pieces) < 3:
            return {within: checksum(session, selection, within) for within in pieces}

        def share(first: int) -> list[tuple[Range | None, Checksum]]:
            with self._session(self._holder, snapshot) as own:
                return [(within, checksum(own, selection, within)) for within in pieces[first::_AT_ONCE]]

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return dict(chain.from_iterable(pool.map(share, range(min(_AT_ONCE, len(pieces))))))

    def _session(self, holder: str, snapshot: Snapshot | None) -> AbstractContextManager[Session]:
        join, held = partial(connect, self._url, self._settings, snapshot), HELD.get(holder)
        return held.joined(join) if held and snapshot and snapshot.name else join()

    def _wires(self, partition: Rows) -> Generator[Wire, None, None]:
        selection, within = self._selection.at(partition.snapshot), partition.within
        rows, on_server = selection.rows(within), selection.checksum(within) is not None
        repeatable = selection.dialect.repeatable
        held = HELD.get(partition.holder) if repeatable else None
        settled = partition.snapshot is not None or (within is not None and within.closed)
        provable = partition.expected is not None and on_server
        if held is None or (within is not None and (settled or provable)):
            with self._session(partition.holder, partition.snapshot) as session:
                if settled or partition.expected is None:
                    yield from session.stream(rows, selection.delivered)
                    return
                if not (repeatable and provable):
                    yield from self._checked(session.stream(rows, selection.delivered), partition, on_server)
                    return
                if checksum(session, selection, within) == partition.expected:
                    yield from session.stream(rows, selection.delivered)
                    return
        if held is None:
            raise self._changed(partition)
        with held.turn:
            yield from held.session.stream(rows, selection.delivered)

    def _checked(self, wires: Iterator[Wire], partition: Rows, count_only: bool) -> Iterator[Wire]:
        running, count = RunningChecksum(), 0
        for wire in wires:
            count += len(wire.arrays[0])
            if not count_only:
                running.add(wire)
            yield wire
        assert partition.expected
        if count != partition.expected[0] or not (count_only or running.value == partition.expected):
            raise self._changed(partition)

    def _changed(self, partition: Rows) -> ShardlineError:
        return ShardlineError(
            f"{partition.origin} changed while it was being read; run again. If it is never at rest, "
            "end the window in the past, or set `source.fingerprint: none`"
        )

    def _empty(self) -> InputError:
        relation, ranges = self._selection.relation, self._ranges
        given = [f"{name} = {as_text(value)!r}" for name, value in relation.values.items()]
        if ranges and (ranges.start is not None or ranges.end is not None):
            given.append(f"{ranges.column.name} {ranges.window}")
        what = f"{self._settings.table} has" if self._settings.table else "gives"
        return SettingError(
            relation.key, f"{what} no rows at {self._url}" + (f" with {', '.join(given)}" * bool(given))
        )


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


def _extremes(session: Session, selection: Selection, column: Column) -> tuple[int, int] | None:
    """None if there are no values, or if one of the two is bad, which the read will report."""
    (wire,) = (wire for wire in session.stream(selection.extremes(), [column, column]) if len(wire.arrays[0]))
    found = pa.concat_arrays([decode(values, column.type).values for values in wire.arrays])
    if found.null_count:
        return None
    if pa.types.is_temporal(found.type):
        found = found.view(pa.int32() if pa.types.is_date(found.type) else pa.int64())
    least, most = map(int, found.to_pylist())
    return least, most
