"""The memory that an ensemble takes to train, beside the matrix."""

import math
from dataclasses import replace

from shardline.models.ensemble import pacing
from shardline.models.gbdt.memory import boosting_bytes
from shardline.models.matrix.size import MatrixSize

# `columns.design` derives no more than this, for a label of one target. With more targets it takes fewer codes.
_DERIVED_PER_COLUMN = 4
_MOST_DERIVED_OF_COLUMNS = 112
_DERIVED_PER_CROSS = 4
_MOST_CROSSES = 48
_BINS_PER_DERIVED = 64
_LARGEST_TREES = {"num_leaves": 128, "num_iterations": 1000}
# A fold's rows are taken, then their columns, and those are put side by side.
_COPIES_PER_FOLD = 3
# The slots of the codes, and their counts.
_SHARED_COPIES = 1


def working_bytes(size: MatrixSize, folds: int, threads: int, budget: float | None) -> int:
    """For the trial that reads every derived column and has the most time."""
    wide = _with_derived_columns(size)
    seconds = pacing.MOST_OF_BUDGET_AT_FIRST * (budget or math.inf)
    schedule = pacing.FoldSchedule.of(size.all_rows * size.columns, folds, seconds, threads)
    held_out_rows = size.all_rows // folds
    learnt_rows = schedule.learnt_rows(size.all_rows - held_out_rows, wide.columns)
    fold = replace(wide, rows=learnt_rows, validation_rows=held_out_rows)
    per_fold = _COPIES_PER_FOLD * fold.matrix_bytes + boosting_bytes(fold, _LARGEST_TREES)
    return _SHARED_COPIES * wide.matrix_bytes + schedule.folds_at_once * per_fold


def _with_derived_columns(size: MatrixSize) -> MatrixSize:
    crosses = min(_MOST_CROSSES, math.comb(size.categories, 2))
    derived = min(_MOST_DERIVED_OF_COLUMNS, _DERIVED_PER_COLUMN * size.columns) + _DERIVED_PER_CROSS * crosses
    return replace(size, columns=size.columns + derived, bins=size.bins + _BINS_PER_DERIVED * derived)
