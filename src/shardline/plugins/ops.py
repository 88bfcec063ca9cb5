"""What an op is written against. Its entry point belongs to the group `shardline.ops`."""

from shardline.ops.base import Arguments, Op, State, Unsuitable, Value
from shardline.tensors import expr
from shardline.tensors.statistics import Bins, Counts, Moments, Sketch, Statistic

__all__ = [
    "Arguments",
    "Bins",
    "Counts",
    "Moments",
    "Op",
    "Sketch",
    "State",
    "Statistic",
    "Unsuitable",
    "Value",
    "expr",
]
