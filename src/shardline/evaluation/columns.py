"""The metric by column: how much each matters, and how the model does on each of its values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shardline import progress
from shardline.compute import arrays
from shardline.evaluation.metrics import Metric
from shardline.evaluation.scoring import Scored, predictions
from shardline.evaluation.uncertainty import interval
from shardline.export.model import Model
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array

# Every column is scored once for each that is shuffled, so the rows must fall with the square of the columns.
_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS, _MOST_REPEATS = 10_000, 20_000_000, 100, 5
_MOST_SLICES, _QUARTERS = 10, (0.25, 0.5, 0.75)


def importance(model: Model, metric: Metric, sample: Scored) -> dict[str, float] | None:
    """By how much the metric worsens when each raw column is shuffled, the largest first. None if too many."""
    used, random = model.description.inputs, np.random.default_rng(0)
    affordable = min(_MOST_ROWS, _MOST_CELLS // len(used) // sum(int(np.prod(input.shape)) for input in used))
    rows = np.resize(random.permutation(len(sample.truth)), min(affordable, _MOST_REPEATS * len(sample.truth)))
    truth = sample.truth[rows]
    if affordable < _FEWEST_ROWS or (intact := metric(truth, sample.predicted[rows])) is None:
        return None
    table, found = sample.table.take(rows), {}
    for done, input in enumerate(used):
        progress.update("shuffling columns", done, len(used))
        shuffled = table[input.column].take(random.permutation(len(rows)))
        changed = table.set_column(table.schema.get_field_index(input.column), input.column, shuffled)
        if (value := metric(truth, predictions(model, changed))) is not None:
            found[input.column] = metric.sign * (intact - value)
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def slices(column: str, metric: Metric, sample: Scored) -> list[dict[str, Any]]:
    found = []
    for name, rows in _groups(arrays.whole(sample.table[column])):
        if rows.any():
            scored = sample.truth[rows], sample.predicted[rows]
            measured = {"value": metric(*scored), "interval": interval(metric, *scored)}
            found.append({"slice": name, "rows": int(rows.sum()), **measured})
    return found


def _groups(values: pa.Array) -> Iterator[tuple[str, Array]]:
    """The most common values, or for numbers with many the quarters."""
    text = inputs.as_text(values)
    counts = np.bincount(text.codes, minlength=len(text.dictionary))
    missing = text.map(np.array([not name for name in text.dictionary.to_pylist()]))
    present = np.unique(text.codes[~missing])
    if arrays.is_text(values.type):
        common = present[np.argsort(-counts[present], kind="stable")][:_MOST_SLICES]
        yield from ((text.dictionary[code].as_py(), text.codes == code) for code in common)
        yield "(others)", ~np.isin(text.codes, common) & ~missing
    elif len(present):
        numbers = inputs.as_numbers(values)
        few = len(present) <= _MOST_SLICES
        edges = np.unique(numbers[~missing] if few else np.quantile(numbers[~missing], _QUARTERS, method="lower"))
        places = np.where(missing, -1, np.searchsorted(edges, numbers))
        for place in np.unique(places[~missing]):
            rows = np.flatnonzero(places == place)
            ends = (text.dictionary[text.codes[rows[pick(numbers[rows])]]].as_py() for pick in (np.argmin, np.argmax))
            yield " to ".join(dict.fromkeys(ends)), places == place
    yield "(missing)", missing
