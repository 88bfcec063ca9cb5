"""From the settings of joins to joined rows, and what is to be said of them. Both join and predict do this."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.ahead import Summariser
from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.joins import checking, running
from shardline.joins.checking import Side
from shardline.joins.join import Join
from shardline.joins.running import Joined
from shardline.joins.time_ranges import time_span
from shardline.joins.time_warnings import time_warnings
from shardline.sources.reader import ALL
from shardline.spec.joins import JoinSettings, joined_name
from shardline.spec.params import Params
from shardline.spec.sql import params_in
from shardline.steps.join_tables import JoinTable, of_join
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.store.details import IngestDetails, JoinResult
from shardline.store.file_names import REJECTED
from shardline.wording import counted

_EXAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Rows:
    """The landed rows of our table, or of theirs."""

    dataset: Dataset
    splits: Sequence[str]
    unseen: Collection[str]
    """The columns that are text only because they have no value."""
    time: str | None = None
    """The column by which they were split, if that was by time."""

    @property
    def side(self) -> Side:
        return Side(self.dataset.schema, self.unseen, partial(_examples, self.dataset, self.splits))


def _examples(dataset: Dataset, splits: Sequence[str], column: str) -> pa.Array:
    for split in splits:
        for table in dataset.tables(split, [column]):
            values = table[column].drop_null()
            if len(values):
                return arrays.decoded(values[:_EXAMPLE_ROWS])
    return pa.nulls(0)


class Joiner:
    """The constructor opens their tables, and writes nothing."""

    def __init__(self, joins: Mapping[str, JoinSettings], params: Params, our_columns: Sequence[str]) -> None:
        for name, settings in joins.items():
            checking.check_our_names(name, settings, our_columns)
        self._params = params
        self._tables = [JoinTable.open(name, settings, params) for name, settings in joins.items()]

    def identity(self) -> Any:
        """All that decides the joined columns, besides the settings and our rows."""
        used = params_of_conditions([table.settings for table in self._tables], self._params)
        # The settings are stored with their keys sorted, but the order of the columns counts too.
        order = [[table.name, *table.settings.aggregate] for table in self._tables]
        tables = [table.identity() for table in self._tables]
        return [running.VERSION, order, tables, used]

    def prepare(self, ours: Rows, root: str, pipeline: str, beam: Beam) -> "ReadyJoins":
        """Land the tables in the root, and check each join against the types that they turn out to have."""
        tables = {table.name: table.land(root, pipeline, beam) for table in self._tables}
        settings = {table.name: table.settings for table in self._tables}
        return ReadyJoins.checked(ours, settings, tables, self._params)


def params_of_conditions(joins: Sequence[JoinSettings], params: Params) -> Params:
    """The values of the parameters that the aggregates' conditions use."""
    conditions = [sql for join in joins for sql in join.conditions]
    return {name: params[name] for sql in conditions for name in params_in(sql)}


def rows_of_table(table: Artifact) -> Rows:
    return Rows(Dataset.of(table), [ALL], table.manifest.details_as(IngestDetails).unseen)


@dataclass(frozen=True)
class ReadyJoins:
    ours: Rows
    joins: Sequence[Join]
    tables: Mapping[str, Artifact]
    """By join."""
    theirs: Mapping[str, Rows]
    """The rows of each of those tables. A dataset keeps the footers that it has read."""

    @classmethod
    def checked(
        cls, ours: Rows, settings: Mapping[str, JoinSettings], tables: Mapping[str, Artifact], params: Params
    ) -> Self:
        """The joins, if they suit the types of our rows and of the landed tables."""
        theirs = {name: rows_of_table(table) for name, table in tables.items()}
        joins = []
        for name, their_rows in theirs.items():
            joins.append(checking.check_join(name, settings[name], params, ours.side, their_rows.side))
        return cls(ours, joins, tables, theirs)

    @property
    def schema(self) -> pa.Schema:
        return checking.joined_schema(self.ours.dataset.schema, self.joins)

    @property
    def unseen(self) -> list[str]:
        """The added columns that are text only because theirs have no value."""
        names = []
        for join in self.joins:
            if not join.settings.aggregate:
                unseen = self.theirs[join.name].unseen
                names += [joined_name(join.name, column) for column in join.values.names if column in unseen]
        return names

    def run(self, attempt: Attempt, beam: Beam, summarisers: Sequence[Summariser] = ()) -> Joined:
        joins = [(join, self.theirs[join.name].dataset) for join in self.joins]
        ours = self.ours
        return running.join_dataset(ours.dataset, ours.splits, joins, attempt, beam, ours.time, summarisers)

    def results(self, joined: Joined) -> dict[str, JoinResult]:
        results = {}
        for join in self.joins:
            manifest = self.tables[join.name].manifest
            results[join.name] = JoinResult(
                kind=join.settings.kind,
                columns=join.added.names,
                their_rows=manifest.rows[ALL],
                their_table=manifest.details_as(IngestDetails),
                their_times=time_span(self.theirs[join.name].dataset, join.settings.time),
                whole=joined.matches(join, self.ours.splits),
                splits={split: joined.matches(join, [split]) for split in self.ours.splits},
                last_days=joined.matches_of_last_days(join),
            )
        return results

    def notices(self) -> Iterator[str]:
        for name, table in self.tables.items():
            for notice in table.manifest.notices:
                yield f"{name}: {of_join(name, notice)}"

    def warnings(self, results: Mapping[str, JoinResult]) -> Iterator[str]:
        for join in self.joins:
            table = self.tables[join.name]
            theirs = self.theirs[join.name].side
            yield from time_warnings(join, self.ours.side, theirs)
            rejected = table.manifest.dropped["rejected"]
            if rejected:
                yield f"{join.name}: its table has {counted(rejected, 'bad row')}, listed in {table.uri_of(REJECTED)}"
            matches = results[join.name].whole
            if matches.rows and not matches.matched:
                yield f"{join.name}: no row was matched; {_why_unmatched(join, self.ours.side, theirs, table)}"


def _why_unmatched(join: Join, ours: Side, theirs: Side, table: Artifact) -> str:
    """What a person needs to see why: some values of the columns that are compared."""
    if not table.manifest.rows[ALL]:
        return "its table has no rows"
    pairs = list(join.settings.key.items())
    if join.settings.at is not None and join.settings.time is not None:
        pairs.append((join.settings.at, join.settings.time))
    return "; ".join(checking.compared(pair, ours, theirs) for pair in pairs)
