"""The memory that LightGBM takes to train, beside the matrix.

The terms follow its data structures. benchmarks/memory.py sets their sum beside the real peak.
"""

from collections.abc import Mapping
from typing import Any

from shardline.models.gbdt import defaults
from shardline.models.gbdt.targets import targets_of
from shardline.models.matrix.size import BINS_PER_NUMBER, MatrixSize
from shardline.tasks.base import task_of

NAMES = {
    "num_leaves": ("num_leaves", "num_leaf", "max_leaves", "max_leaf", "max_leaf_nodes"),
    "max_depth": ("max_depth",),
    "min_data_in_leaf": ("min_data_in_leaf", "min_data_per_leaf", "min_data", "min_child_samples", "min_samples_leaf"),
    "histogram_pool_size": ("histogram_pool_size", "hist_pool_size"),
    "max_bin": ("max_bin", "max_bins"),
    "bin_construct_sample_cnt": ("bin_construct_sample_cnt", "subsample_for_bin"),
    "early_stopping_round": ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"),
    "num_iterations": (
        *("num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round", "num_rounds", "nrounds"),
        *("num_boost_round", "n_estimators", "max_iter"),
    ),
}
"""All names of the parameters that matter here. The transform step's image has no LightGBM to ask."""

_DEFAULT_LEAVES = 31
_DEFAULT_SAMPLED_ROWS = 200_000
# To count every round that is allowed would refuse models that do fit, since early stopping ends them long before.
_MOST_ROUNDS_WITH_EARLY_STOPPING = 500
_MOST_TREES_WITH_EARLY_STOPPING = 20_000
_DEEPEST = 17

# A binned cell takes one byte. A sparse column is first gathered at 8 bytes for each of up to 30% of its cells.
_BYTES_PER_BINNED_CELL = 3.5
# The bins are found from a sample, as a float64 and an int32 for each cell.
_BYTES_PER_SAMPLED_CELL = 13
# Labels and weights in several types, and the rows' places in the bag and in the leaves.
_BYTES_PER_ROW = 64
# A score and two derivatives.
_BYTES_PER_ROW_AND_OUTPUT = 16
# The scores again, and NumPy's copies of them for the final loss.
_BYTES_PER_SCORED_ROW_AND_OUTPUT = 40
# Each leaf has a histogram, with two float64 sums in each bin.
_BYTES_PER_HISTOGRAM_BIN = 16
_BYTES_PER_HISTOGRAM_COLUMN = 128
# A leaf of a grown tree is held in LightGBM, as text in C++ and in Python, and in the booster that is read from that.
_BYTES_PER_GROWN_LEAF = 700


def boosting_bytes(size: MatrixSize, options: Mapping[str, Any]) -> int:
    """For one training with these `train.options`. A label's boosters are grown one after another."""
    targets = targets_of(size.label)
    trees_per_round = max(target.parameters.get("num_class", 1) for target in targets)
    outputs = trees_per_round * len(targets)
    bin_factor = max(1, _option(options, "max_bin", BINS_PER_NUMBER) / BINS_PER_NUMBER)

    binned = _BYTES_PER_BINNED_CELL * size.all_rows * size.columns * min(2, bin_factor)
    sampled_rows = min(size.rows, _option(options, "bin_construct_sample_cnt", _DEFAULT_SAMPLED_ROWS))
    sample = _BYTES_PER_SAMPLED_CELL * sampled_rows * size.columns

    by_row = size.all_rows * (_BYTES_PER_ROW + _BYTES_PER_ROW_AND_OUTPUT * outputs)
    scored = _BYTES_PER_SCORED_ROW_AND_OUTPUT * (size.validation_rows or size.rows) * outputs
    grown = _BYTES_PER_GROWN_LEAF * _grown_leaves(size.rows, options) * _trees(outputs, options)
    # The groups that cannot be ranked are left out of a copy of the matrix.
    copied = size.matrix_bytes if task_of(size.label).grouped_by else 0
    return int(copied + binned + sample + by_row + scored + _histogram_bytes(size, bin_factor, options) + grown)


def _histogram_bytes(size: MatrixSize, bin_factor: float, options: Mapping[str, Any]) -> float:
    """LightGBM sets one aside for every leaf that is allowed, as far as `histogram_pool_size` lets it."""
    histogram = _BYTES_PER_HISTOGRAM_BIN * size.bins * bin_factor + _BYTES_PER_HISTOGRAM_COLUMN * size.columns
    pool = histogram * _leaves(options)
    pool_mebibytes = _option(options, "histogram_pool_size", default=0)
    if pool_mebibytes:
        pool = min(pool, pool_mebibytes * 2**20)
    return pool + 2 * histogram


def _grown_leaves(rows: int, options: Mapping[str, Any]) -> int:
    """Of one tree. However many are allowed, each takes its least number of rows."""
    usual_rows_per_leaf = defaults.rows_per_leaf(rows)
    return min(_leaves(options), max(1, rows // _option(options, "min_data_in_leaf", usual_rows_per_leaf)))


def _leaves(options: Mapping[str, Any]) -> int:
    leaves = _option(options, "num_leaves", _DEFAULT_LEAVES)
    return int(min(leaves, 2 ** min(_DEEPEST, _option(options, "max_depth", _DEEPEST))))


def _trees(outputs: int, options: Mapping[str, Any]) -> int:
    rounds = _option(options, "num_iterations", defaults.ROUNDS)
    never_stops_early = any(options.get(name) == 0 for name in NAMES["early_stopping_round"])
    if never_stops_early:
        return outputs * rounds
    return min(outputs * min(rounds, _MOST_ROUNDS_WITH_EARLY_STOPPING), _MOST_TREES_WITH_EARLY_STOPPING)


def _option(options: Mapping[str, Any], parameter: str, default: int) -> int:
    """A value that is not a positive whole number is either refused later, or stands for no limit."""
    for name in NAMES[parameter]:
        value = options.get(name)
        if isinstance(value, int) and value > 0:
            return value
    return default
