"""One model, loaded to score the rows of requests."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from shardline.errors import InputError
from shardline.export.model import Model
from shardline.scoring import predictions
from shardline.scoring.derived import Derivations
from shardline.scoring.filled import check_join_names
from shardline.scoring.table_window import BatchParams
from shardline.serving.rows.errors import RowError, renumbering
from shardline.serving.rows.joins import TableSource
from shardline.serving.rows.layout import Layouts, Prepared
from shardline.serving.rows.records import Records
from shardline.spec.params import Params
from shardline.spec.predict import SourceChanges
from shardline.store import failures
from shardline.tables.row_text import as_json, python_value
from shardline.tasks.base import Task, task_of
from shardline.tensors.backends.arrow import Array
from shardline.tensors.inputs import as_numbers

TableChanges = Mapping[str, SourceChanges | None]
"""By join, what differs from the table of training. None for no table: the requests then bring the join's columns."""


class Scored:
    """What a model made of the rows of one request."""

    def __init__(self, task: Task, outputs: dict[str, Array], prepared: Prepared, count: int) -> None:
        self._task = task
        self._prepared = prepared
        self._count = count
        self.outputs = outputs
        """The model's own tensors, by name."""
        self.unknown: Mapping[str, int] = prepared.unknown
        """By column, how many values are categories that the model does not know. A column with none is left out."""
        self.unmatched: Mapping[str, int] = prepared.unmatched
        """By join, how many rows it did not match. A join that matched all is left out."""

    @cached_property
    def predictions(self) -> list[dict[str, Any]]:
        """For each row, the columns that `predict` writes, as JSON values."""
        rows: list[dict[str, Any]] = predictions.table({}, [self.outputs], self._task).to_pylist()
        return rows

    @cached_property
    def joined(self) -> list[dict[str, Any]]:
        """For each row, the columns that were filled in from the joins' tables, as JSON values."""
        joined: list[dict[str, Any]] = [{} for _ in range(self._count)]
        for rows, filled in self._prepared.joined:
            for name, column in filled.items():
                for row, value in zip(rows, json_values(column), strict=True):
                    joined[row][name] = value
        return joined


def json_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """In forms that `predict` reads back: a length of time is seconds, and times and decimals are text."""
    if pa.types.is_duration(column.type):
        column = pa.array(as_numbers(column), from_pandas=True)
    is_plain = pa.types.is_integer(column.type) or column.type in (pa.float64(), pa.string(), pa.bool_())
    values: list[Any] = column.to_pylist() if is_plain else json.loads(as_json(list(map(python_value, column))))
    return values


class RowScorer:
    """Holds a model's runtime and its joins' tables until it is dropped. Any number of threads may score at once."""

    def __init__(self, model: Model, table_changes: TableChanges, params: Params) -> None:
        described = model.description
        check_join_names(described, table_changes)
        all_params = BatchParams(described.params, {**described.params, **params}, given=params.keys())
        self.model = model
        self._task = task_of(described.label)
        self._runtime = model.load()
        changes = {name: table_changes.get(name, SourceChanges()) for name in described.joins}
        self._layouts = Layouts(model, all_params.values, unjoined=[name for name in changes if changes[name] is None])
        self.records = Records(self._layouts.known_names)
        self._sources = {
            name: TableSource(name, described, given, all_params)
            for name, given in changes.items()
            if given is not None
        }
        self._tables = {name: source.read() for name, source in self._sources.items()}
        self.columns = self._layouts.request_columns()
        """The raw columns that a request needs."""
        derivations = Derivations(described.source.get("derive", {}), self.records.names)
        self.derivations = derivations.needed_for(input.column for input in described.inputs)
        """The expressions from which inputs are made."""

    @classmethod
    def open(cls, uri: str, table_changes: TableChanges = {}, params: Params = {}) -> Self:
        """Load the model in a folder, and the tables of its joins."""
        with failures.explained():
            scorer = cls(Model.open(uri), table_changes, params)
        scorer._warm_up()
        return scorer

    def _warm_up(self) -> None:
        """Do what the first request would otherwise wait for, such as checking `derive`."""
        with suppress(RowError):  # An expression may refuse missing values.
            self.score([{column.name: None for column in self.columns}])

    @property
    def notices(self) -> list[str]:
        """How the joins' tables were read."""
        return [notice for table in self._tables.values() for notice in table.notices]

    @property
    def warnings(self) -> list[str]:
        """What may be wrong with the joins' tables."""
        return [warning for table in self._tables.values() for warning in table.warnings]

    def refresh_tables(self) -> list[str]:
        """Read the joins' tables that have changed, and return their joins' names.

        Requests go on with the old tables until all are read, and also if one cannot be.
        """
        with failures.explained():
            tables = {name: source.read() for name, source in self._sources.items()}
        changed = [name for name, table in tables.items() if table is not self._tables[name]]
        self._tables = tables
        return changed

    def score(self, rows: Sequence[Any]) -> Scored:
        """Score JSON objects. Raises a RowError if one of them cannot be."""
        if not rows:
            return self._score_nothing()
        tables = self._tables
        groups = []
        for numbers, columns in self.records.groups(rows):
            with renumbering(numbers):
                layout = self._layouts.of_keys(tuple(columns))
                groups.append((numbers, layout.prepare(columns, len(numbers), tables)))
        return self._run(Prepared.of_groups(groups), len(rows))

    def score_columns(self, columns: Mapping[str, Sequence[Any]]) -> Scored:
        """Like `score`, for rows that are given as a list of JSON values for each column."""
        counts = {len(values): name for name, values in columns.items()}
        if len(counts) > 1:
            lengths = ", ".join(f"{name!r} has {count:,}" for count, name in counts.items())
            raise InputError(f"all columns need the same number of rows, but {lengths}")
        layout = self._layouts.of_keys(self.records.useful_keys(columns))
        count = max(counts, default=0)
        if not count:
            return self._score_nothing()
        return self._run(layout.prepare(dict(columns), count, self._tables), count)

    def score_tensors(self, tensors: Mapping[str, Array]) -> Scored:
        """Score the export's own inputs as they are, as any other server would. They must have its names and shapes."""
        prepared = Prepared()
        for maker in self._layouts.makers.values():
            prepared.add(maker, maker.as_given(tensors[maker.input.name]))
        count = len(next(iter(prepared.tensors.values())))
        return self._run(prepared, count) if count else self._score_nothing()

    def _run(self, prepared: Prepared, count: int) -> Scored:
        slices = list(self.model.run(self._runtime, prepared.tensors, count))
        outputs = slices[0] if len(slices) == 1 else {name: predictions.joined(slices, name) for name in slices[0]}
        return Scored(self._task, outputs, prepared, count)

    def _score_nothing(self) -> Scored:
        outputs = {
            output.name: np.empty((0, *output.shape), object if output.dtype == "string" else output.dtype)
            for output in self._task.outputs
        }
        return Scored(self._task, outputs, Prepared(), 0)
