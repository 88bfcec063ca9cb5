"""A join of rows that are in memory. This is the one place that decides which of their rows our row may see."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.errors import SettingError
from shardline.joins import keys
from shardline.joins.aggregates import AGGREGATES, Frame
from shardline.joins.folds import Windows
from shardline.joins.join import AGE, ROW, TIME, Join, condition_column, value_column
from shardline.joins.keys import KeyIndex
from shardline.joins.nullable import with_missing_tensors_filled
from shardline.joins.timeline import Integers, Timeline, order_by_key_and_time
from shardline.spec.joins import AggregateSettings
from shardline.wording import joined_with_and

_EXAMPLES = 3


class Matcher:
    """Holds some of their rows, prepared and in source order, and matches our prepared rows against them."""

    def __init__(self, join: Join, their_rows: pa.Table, is_kept: bool = False) -> None:
        """`is_kept` says that it will match a few rows at a time, many times over."""
        self._join = join
        self._schema = result_schema(join)
        self._empty = self._schema.empty_table()
        self._index = KeyIndex(join.keys_of(their_rows), is_kept)
        self._timeline: Timeline | None = None
        if join.settings.kind == "lookup":
            _check_unique(join, their_rows, self._index)
        elif len(their_rows):
            self._timeline = Timeline(self._index.codes, their_rows[TIME].to_numpy())
            keyless = their_rows.select(range(len(join.key_types), their_rows.num_columns))
            their_rows = keyless.take(self._timeline.order)
        self._columns = {name: arrays.whole(their_rows[name]) for name in their_rows.column_names}

    def match(self, our_rows: pa.Table) -> pa.Table:
        """The `ROW`, the `AGE` and the added columns of our rows whose key is known, in any order."""
        codes = self._index.find(self._join.keys_of(our_rows))
        (known,) = (codes != keys.ABSENT).nonzero()
        if not len(known):
            return self._empty
        codes = codes[known]
        rows = arrays.whole(our_rows[ROW]).to_numpy()[known]
        if self._join.settings.kind == "lookup":
            # No key repeats, so a key's code is the number of its row.
            return self._results(rows, pa.array(np.zeros(len(rows), np.int64)), self._values_at(pa.array(codes)))

        assert self._timeline is not None  # They have rows, since a key is known.
        at = arrays.whole(our_rows[TIME]).to_numpy()[known]
        order = order_by_key_and_time(codes, at)
        visible = _Visible(self._timeline, codes[order], at[order], self._join.delay)
        widest = visible.within(self._join.reach)
        is_unmatched = widest.counts == 0
        latest = widest.ends - 1
        ages = pa.array(visible.at - self._columns[TIME].to_numpy()[latest], mask=is_unmatched)
        if self._join.settings.aggregate:
            columns = self._aggregates(visible)
        else:
            columns = self._values_at(pa.array(latest, mask=is_unmatched))
        return self._results(rows[order], ages, columns)

    def _results(self, rows: Integers, ages: pa.Array, columns: list[pa.Array]) -> pa.Table:
        return pa.Table.from_arrays([pa.array(rows), ages, *columns], schema=self._schema)

    def _values_at(self, places: pa.Array) -> list[pa.Array]:
        return [self._columns[value_column(name)].take(places) for name in self._join.values.names]

    def _aggregates(self, visible: "_Visible") -> list[pa.Array]:
        frames: dict[tuple[str | None, ...], Frame] = {}
        columns = []
        for name, aggregate in self._join.settings.aggregate.items():
            rows_read = (aggregate.column, aggregate.where, aggregate.over)
            if rows_read not in frames:
                frames[rows_read] = self._frame(aggregate, visible.within(self._join.window_lengths[name]), visible.at)
            with np.errstate(all="ignore"):  # An empty window divides by 0, and infinities may cancel.
                columns.append(AGGREGATES[aggregate.function].compute(frames[rows_read]))
        return columns

    def _frame(self, aggregate: AggregateSettings, windows: Windows, at: Integers) -> Frame:
        """It holds only the rows in the windows, so that matching a few rows takes no time for the rest."""
        places, windows = windows.packed()
        times = self._columns[TIME].to_numpy()[places]
        values = pa.array(times) if aggregate.column is None else self._column(value_column(aggregate.column), places)
        if aggregate.where is None and not values.null_count:
            return Frame(values, times, windows, at)

        is_counted = arrays.is_valid(values)
        if aggregate.where is not None:
            is_counted = is_counted & arrays.mask(self._column(condition_column(aggregate.where), places))
        counted_before = np.concatenate(([0], is_counted.cumsum()))
        among_counted = Windows(counted_before[windows.starts], counted_before[windows.ends])
        return Frame(values.filter(pa.array(is_counted)), times[is_counted], among_counted, at)

    def _column(self, name: str, places: Integers | slice) -> pa.Array:
        column = self._columns[name]
        return column[places] if isinstance(places, slice) else column.take(pa.array(places))


@dataclass
class _Visible:
    """What each of our rows may see. They are in the order of their keys and times."""

    timeline: Timeline
    codes: NDArray[np.int32]
    at: Integers
    delay: int

    def __post_init__(self) -> None:
        # Every window ends here, before the first row for which `time + delay < at` does not hold.
        self._ends = self.timeline.places(self.codes, self.at - self.delay)
        self._windows: dict[int, Windows] = {}

    def within(self, length: int) -> Windows:
        """The visible rows with `time >= at - length`."""
        if length not in self._windows:
            self._windows[length] = Windows(self.timeline.places(self.codes, self.at - length), self._ends)
        return self._windows[length]


def result_schema(join: Join) -> pa.Schema:
    """That of `Matcher.match`. An added column has `_` in its name, so it is never mistaken for the first two."""
    return pa.schema([(ROW, pa.int64()), (AGE, pa.int64()), *join.added])


def in_row_order(join: Join, results: pa.Table, first_row: int, count: int) -> pa.Table:
    """The `AGE` and the added columns of each of our rows, from the results of those that have any."""
    rows = arrays.whole(results[ROW]).to_numpy() - first_row
    table = results.remove_column(0)
    is_in_order = len(rows) == count and (count == 1 or (rows[1:] > rows[:-1]).all())
    if not is_in_order:
        places = np.full(count, -1, np.int32)
        places[rows] = np.arange(len(results), dtype=np.int32)
        table = table.combine_chunks().take(pa.array(places, mask=places < 0))

    if not any(column.null_count for column in table.columns):
        return table
    columns = [with_missing_tensors_filled(column) for column in table.columns]
    for place, aggregate in enumerate(join.settings.aggregate.values(), 1):
        if AGGREGATES[aggregate.function].is_count and columns[place].null_count:
            columns[place] = columns[place].fill_null(0)
    return pa.Table.from_arrays(columns, schema=table.schema)


def _check_unique(join: Join, their_rows: pa.Table, index: KeyIndex) -> None:
    if index.count == len(their_rows):
        return
    _, first_rows, counts = np.unique(index.codes, return_index=True, return_counts=True)
    columns = join.keys_of(their_rows)
    examples = [keys.shown(columns, row) for row in first_rows[counts > 1][:_EXAMPLES]]
    problem = f"a lookup needs one row for each key, but their table has several for {joined_with_and(examples)}"
    remedy = "add a column to `key`, leave the others out with the source's `where`, or set `time` to take the latest"
    raise SettingError(("joins", join.name, "key"), f"{problem}; {remedy}")
