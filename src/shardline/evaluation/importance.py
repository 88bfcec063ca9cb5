"""How much each raw column matters to a model.

scikit-learn's `permutation_importance` takes an estimator and a matrix or a data frame, not a table of lists and texts.
"""

import numpy as np

from shardline import progress
from shardline.evaluation.scoring import Sample, cells_per_row, predictions
from shardline.export.model import Model
from shardline.tasks.metrics import Metric

# Every column is scored once for each that is shuffled, so the rows must fall with the square of the columns.
_MOST_CELLS = 20_000_000
_MOST_ROWS = 10_000
_FEWEST_ROWS = 100
_MOST_REPEATS = 5


def permutation_importance(model: Model, metric: Metric, sample: Sample) -> dict[str, float] | None:
    """By how much the metric worsens when each column is shuffled, the largest first.

    None if the model takes too many values for that, or the rows do not define the metric.
    """
    columns = [input.column for input in model.description.inputs]
    affordable = min(_MOST_ROWS, _MOST_CELLS // len(columns) // cells_per_row(model))
    if affordable < _FEWEST_ROWS:
        return None
    random = np.random.default_rng(0)
    # A small sample is repeated, so that each of its rows is shuffled in several ways.
    rows = np.resize(random.permutation(len(sample.truth)), min(affordable, _MOST_REPEATS * len(sample.truth)))
    truth = sample.truth[rows]
    intact = metric(truth, sample.predicted[rows])
    if intact is None:
        return None

    table = sample.table.take(rows)
    worsening = {}
    for done, column in enumerate(columns):
        progress.update("shuffling columns", done, len(columns))
        shuffled = table[column].take(random.permutation(len(rows)))
        changed = table.set_column(table.schema.get_field_index(column), column, shuffled)
        value = metric(truth, predictions(model, changed))
        if value is not None:
            worsening[column] = metric.sign * (intact - value)
    return dict(sorted(worsening.items(), key=lambda item: -item[1]))
