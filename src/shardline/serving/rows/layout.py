"""How rows that have certain keys become a model's input tensors."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from shardline.compute import arrays
from shardline.export.model import Model
from shardline.scoring import columns, join_record, record
from shardline.scoring.batch import batch_opener
from shardline.scoring.columns import LackingColumnError
from shardline.scoring.derived import Derivations
from shardline.scoring.meaning import Meaning
from shardline.serving.rows.deriving import Deriver
from shardline.serving.rows.errors import RowError, renumbering
from shardline.serving.rows.inputs import InputMaker, InputReader, Tensor
from shardline.serving.rows.joins import HeldTable
from shardline.serving.rows.parts import Rows, in_order, uniform_tables
from shardline.serving.rows.records import Columns
from shardline.serving.rows.values import Spelling, ValueReader
from shardline.spec.params import Params
from shardline.spec.predict import PredictSettings
from shardline.tables.expressions import names_in
from shardline.tensors.backends.arrow import Array

_REQUEST = "request"
_MOST_LAYOUTS = 256


class RequestColumn(NamedTuple):
    """A raw column that a request needs."""

    name: str
    kind: str | None
    """As in `source.types`, of its values or its lists' items. None if the model does not record it."""
    shape: tuple[int, ...] = ()
    """Of one row's value, with -1 for any length."""


@dataclass
class Prepared:
    """Some rows, ready for the model."""

    tensors: dict[str, Array] = field(default_factory=dict)
    unknown: Counter[str] = field(default_factory=Counter)
    unmatched: Counter[str] = field(default_factory=Counter)
    joined: list[tuple[Rows, dict[str, pa.Array]]] = field(default_factory=list)
    """The columns that were filled in, for each group of the rows."""

    def add(self, maker: InputMaker, tensor: Tensor) -> None:
        self.tensors[maker.input.name] = tensor.values
        if tensor.unknown:
            self.unknown[maker.input.column] += tensor.unknown

    @classmethod
    def of_groups(cls, groups: Sequence[tuple[Rows, "Prepared"]]) -> "Prepared":
        """All the rows in order."""
        _, first = groups[0]
        if len(groups) == 1:
            return first
        whole = cls({name: in_order([(rows, part.tensors[name]) for rows, part in groups]) for name in first.tensors})
        for rows, part in groups:
            whole.unknown += part.unknown
            whole.unmatched += part.unmatched
            whole.joined += [([rows[place] for place in places], filled) for places, filled in part.joined]
        return whole


@dataclass(frozen=True)
class Layout:
    """Most inputs come straight from a key. Only what `derive` or a join touches is put in a table."""

    keys: Mapping[str, str]
    """What the rows call each column."""
    direct: Mapping[str, InputReader]
    computed: Sequence[InputMaker]
    table_columns: Mapping[str, ValueReader]
    deriver: Deriver
    to_fill: Mapping[str, Sequence[str]]
    """By join, the columns that the rows lack."""

    def prepare(self, values: Columns, count: int, tables: Mapping[str, HeldTable]) -> Prepared:
        prepared = self._compute(values, count, tables) if self.computed else Prepared()
        for name, reader in self.direct.items():
            prepared.add(reader.maker, reader.tensor(values[self.keys[name]]))
        return prepared

    def _compute(self, values: Columns, count: int, tables: Mapping[str, HeldTable]) -> Prepared:
        parts = {name: reader.read(values[self.keys[name]]) for name, reader in self.table_columns.items()}
        groups = []
        for rows, table in uniform_tables(parts, count):
            with renumbering(rows):
                groups.append((rows, self._compute_table(table, tables)))
        return Prepared.of_groups(groups)

    def _compute_table(self, given: pa.Table, tables: Mapping[str, HeldTable]) -> Prepared:
        prepared = Prepared()
        rows = self.deriver.apply(given)
        filled: dict[str, pa.Array] = {}
        for name, wanted in self.to_fill.items():
            added, unmatched = tables[name].fill(rows)
            filled |= {column: arrays.whole(added[column]) for column in wanted}
            if unmatched:
                prepared.unmatched[name] = unmatched
        prepared.joined.append((range(len(rows)), filled))

        for maker in self.computed:
            name = maker.input.column
            prepared.add(maker, maker.tensor(filled[name] if name in filled else arrays.whole(rows[name])))
        return prepared


class Layouts:
    """Finds the layout for a row's keys, by the rules by which `predict` chooses a batch's columns."""

    def __init__(self, model: Model, params: Params, unjoined: Collection[str] = ()) -> None:
        """`unjoined` names the joins whose columns the rows must bring themselves."""
        opener = batch_opener(model, PredictSettings(uri=_REQUEST), params, given_params=())
        known = record.categories_of(model) or {}
        joins = {name: join for name, join in model.description.joins.items() if name not in unjoined}
        wanted = replace(opener.needs.wanted, joins=joins)
        self._needs = replace(opener.needs, wanted=wanted, where=None)  # Every row of a request gets an answer.
        self._params = params
        self._spelling = Spelling.of(self._needs)
        self.makers = {input.column: InputMaker(input, known.get(input.column)) for input in model.description.inputs}
        # Layouts share these, so that what one has remembered or checked serves all.
        self._input_readers: dict[str, InputReader] = {}
        self._derivers: dict[tuple[str, ...], Deriver] = {}
        self.of_keys = lru_cache(_MOST_LAYOUTS)(self._make)

    @property
    def known_names(self) -> list[str]:
        """The columns of training. A model of the first release does not list those that only `derive` reads."""
        trained = list(self._needs.trained.columns)
        if self._needs.trained.knows_words:
            return trained
        return trained + [name for sql in self._needs.derive.values() for name in names_in(sql)]

    def request_columns(self) -> list[RequestColumn]:
        """Those of the source from which all inputs can be made, in its order."""
        wanted = self._needs.wanted
        joined = {name for join in wanted.joins.values() for name in join.columns}
        compared = [name for join in wanted.joins.values() for name in join_record.our_columns(join)]
        derivations = Derivations(self._needs.derive, self._needs.trained.columns)
        sources = derivations.sources([*(name for name in wanted.columns if name not in joined), *compared])
        names = tuple(name for name in self._needs.trained.columns if name in sources)
        return [self._described(meaning) for meaning in self._choose(names).meanings]

    def _described(self, meaning: Meaning) -> RequestColumn:
        column = meaning.column
        maker = self.makers.get(column.name)
        if maker and column.depth and not maker.input.padded:
            return RequestColumn(column.name, column.kind, maker.input.shape)
        return RequestColumn(column.name, column.kind, (-1,) * column.depth)

    def _choose(self, keys: Sequence[str]) -> columns.Columns:
        try:
            return columns.choose(self._needs, pa.schema((key, pa.null()) for key in keys), _REQUEST)
        except LackingColumnError as error:
            problem = f"the row has no such key, and {error.needed_by} needs it; send null for a missing value"
            raise RowError(0, error.column, problem) from None

    def _make(self, keys: tuple[str, ...]) -> Layout:
        chosen = self._choose(keys)
        joins = self._needs.wanted.joins
        compared = {name for join in chosen.to_fill for name in join_record.our_columns(joins[join])}
        direct = {}
        table_columns = {}
        for meaning in chosen.meanings:
            name = meaning.name
            reader = ValueReader(meaning, self._spelling)
            if meaning.in_sql or name in compared:
                table_columns[name] = reader
            if name in self.makers and name not in chosen.derive:
                direct[name] = self._input_readers.setdefault(repr(meaning), InputReader(reader, self.makers[name]))

        computed = [maker for name, maker in self.makers.items() if name not in direct]
        deriver = self._derivers.setdefault(tuple(chosen.derive), Deriver(chosen.derive, self._params))
        return Layout(chosen.origins, direct, computed, table_columns, deriver, chosen.to_fill)
