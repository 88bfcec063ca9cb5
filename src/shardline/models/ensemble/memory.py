"""The memory that an ensemble takes to train, beside the matrix, and how many folds it fits at once."""

import math
from dataclasses import replace

from shardline.models.gbdt.memory import boosting_bytes
from shardline.models.matrix.size import MatrixSize

# Above this many cells LightGBM keeps several threads busy itself, and each fold's copy of the rows is large.
_MOST_CELLS_IN_PARALLEL = 10_000_000
# `columns.design` derives no more than this, for a label of one target. With more targets it takes fewer codes.
_DERIVED_PER_COLUMN = 4
_MOST_DERIVED_OF_COLUMNS = 112
_DERIVED_PER_CROSS = 4
_MOST_CROSSES = 48
_BINS_PER_DERIVED = 64
_LARGEST_TREES = {"num_leaves": 128, "num_iterations": 1000}
# A fold's columns are taken, put side by side, and cut into the rows to learn and those to hold out.
_COPIES_PER_FOLD = 3
# The slots of the codes, and their counts.
_SHARED_COPIES = 1


def folds_at_once(cells: int, folds: int, threads: int) -> int:
    return 1 if cells > _MOST_CELLS_IN_PARALLEL else min(folds, threads)


def working_bytes(size: MatrixSize, folds: int, threads: int) -> int:
    crosses = min(_MOST_CROSSES, math.comb(size.categories, 2))
    derived = min(_MOST_DERIVED_OF_COLUMNS, _DERIVED_PER_COLUMN * size.columns) + _DERIVED_PER_CROSS * crosses
    wide = replace(size, columns=size.columns + derived, bins=size.bins + _BINS_PER_DERIVED * derived)
    per_fold = _COPIES_PER_FOLD * wide.matrix_bytes + boosting_bytes(wide, _LARGEST_TREES)
    return _SHARED_COPIES * wide.matrix_bytes + per_fold * folds_at_once(size.all_rows * size.columns, folds, threads)
