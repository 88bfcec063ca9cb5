"""The tables of a model's joins, held in memory."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.export.description import Description, RawColumn
from shardline.joins import checking
from shardline.joins.checking import Side
from shardline.joins.join import AGE, Join
from shardline.joins.matching import Matcher, in_row_order
from shardline.scoring import join_record
from shardline.scoring.table_window import BatchParams
from shardline.serving.rows.errors import RowError
from shardline.sources.reader import ALL
from shardline.spec.beam import BeamSettings
from shardline.spec.joins import JoinSettings
from shardline.spec.predict import SourceChanges
from shardline.steps.batch_joins import BatchTable
from shardline.steps.joiner import params_of_conditions, rows_of_table
from shardline.store import files
from shardline.store.artifact import digest
from shardline.tables import cells

MOST_TABLE_BYTES = 2**30
"""For the rows and columns that one join uses of its table."""

_held: WeakValueDictionary[str, "HeldTable"] = WeakValueDictionary()
"""By identity, for as long as any loaded model uses them."""


@dataclass(frozen=True)
class HeldTable:
    """One join's table as it was at some moment. It never changes, so requests share it without a lock."""

    join: Join
    matcher: Matcher
    our_types: pa.Schema
    notices: list[str]
    warnings: list[str]

    def fill(self, rows: pa.Table) -> tuple[pa.Table, int]:
        """A table with the columns that the join adds, and how many of the rows it does not match."""
        try:
            ours = self.join.prepare_ours(self._with_whole_keys(rows))
        except pa.ArrowException as error:  # Only a key whose type the model does not record gets here unchecked.
            raise RowError(0, None, f"the key of the join {self.join.name} does not suit its table: {error}") from None
        added = in_row_order(self.join, self.matcher.match(ours), 0, len(rows))
        return added, added[AGE].null_count

    def _with_whole_keys(self, rows: pa.Table) -> pa.Table:
        """A key like 3.5, where training had whole numbers, matches nothing."""
        for field in self.our_types:
            if field.type == pa.int64() and rows[field.name].type == pa.float64():
                whole = arrays.try_cast(arrays.whole(rows[field.name]), field.type)
                rows = rows.set_column(rows.schema.get_field_index(field.name), field.name, whole)
        return rows


@dataclass(frozen=True)
class TableSource:
    """Where one join's table is, and how the model uses it."""

    name: str
    described: Description
    changes: SourceChanges
    params: BatchParams

    def read(self) -> HeldTable:
        """The table as it is now. If it is held already, only its fingerprint is read."""
        inputs = [input.column for input in self.described.inputs]
        settings = join_record.narrowed(self.name, self.described.joins[self.name], inputs)
        table = BatchTable(self.name, settings, self.described, self.changes, self.params, MOST_TABLE_BYTES)
        ours = _our_side(settings, {column.name: column for column in self.described.columns})
        identity = digest([self.name, table.identity(), self._use(settings, ours)])
        held = _held.get(identity) or self._load(table, ours)
        _held[identity] = held
        return held

    def _use(self, settings: JoinSettings, ours: Side) -> Any:
        """All that decides the joined columns, besides the rows of both sides."""
        conditions = params_of_conditions([settings], self.params.values)
        return [settings.model_dump_json(exclude={"source"}), conditions, str(ours.schema)]

    def _load(self, table: BatchTable, ours: Side) -> HeldTable:
        with tempfile.TemporaryDirectory(prefix="shardline-") as root:
            threads = Beam(BeamSettings(workers=1), files.join(root, "scratch"))
            artifact = table.land(root, threads)
            theirs = rows_of_table(artifact)
            join = checking.check_join(self.name, table.settings, self.params.values, ours, theirs.side)
            prepared = [join.prepare_theirs(rows) for rows in _all_rows(theirs.dataset)]

        warnings = list(table.warnings)
        rejected = artifact.manifest.dropped["rejected"]
        if rejected:
            warnings.append(f"{self.name}: {rejected:,} of its table's rows could not be read")
        if not artifact.manifest.rows[ALL]:
            warnings.append(f"{self.name}: its table has no rows")
        with table.telling_of_window():
            matcher = Matcher(join, pa.concat_tables(prepared), is_kept=True)
        return HeldTable(join, matcher, ours.schema, table.notices, warnings)


def _all_rows(dataset: Dataset) -> list[pa.Table]:
    return [dataset.schema.empty_table(), *dataset.tables(ALL, dataset.schema.names)]


def _our_side(settings: JoinSettings, trained: Mapping[str, RawColumn]) -> Side:
    """The key and the `at` with the types of training. One whose type is not recorded takes that of their column."""
    kinds = {name: trained[name].kind for name in settings.our_columns}
    schema = pa.schema((name, cells.ARROW_TYPES[kind or "string"]) for name, kind in kinds.items())
    untyped = [name for name, kind in kinds.items() if kind is None]
    return Side(schema, untyped, lambda column: pa.nulls(0))
