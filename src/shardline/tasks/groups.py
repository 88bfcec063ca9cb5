"""Rows that belong together, such as the results of one query."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.compute.farmhash import fingerprint, scramble
from shardline.tables import row_hash
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array

_FLOAT64_DIGITS = 53


def of_rows(table: pa.Table, columns: Sequence[str]) -> Array:
    """Each row's group: an int64 hash of its values in these columns."""
    return row_hash.of_key([_exactly(table[column]) for column in columns]).view(np.int64)


def is_missing(table: pa.Table, columns: Sequence[str]) -> Array:
    """Which rows have no group, because one of these columns has no value."""
    missing = np.zeros(len(table), bool)
    for column in columns:
        text = inputs.as_text(table[column])
        missing |= text.map(arrays.mask(pc.equal(text.dictionary, "")))
    return missing


def draws(groups: Array, seed: int) -> Array:
    """A random number from 0 up to 1 for each row. The rows of a group get the same, wherever they lie."""
    salt = scramble(np.array([seed + 1], np.uint64))
    return (scramble(groups.view(np.uint64) + salt) >> (64 - _FLOAT64_DIGITS)) / 2**_FLOAT64_DIGITS


def dealt(groups: Array, receivers: int) -> list[Array]:
    """The places of the rows for each of some receivers. A group goes to the same one, wherever its rows lie."""
    receiver_of_row = groups % receivers
    ends = np.cumsum(np.bincount(receiver_of_row, minlength=receivers))
    return np.split(np.argsort(receiver_of_row, kind="stable"), ends[:-1])


def bounds(groups: Array) -> Array:
    """Where each group starts, and the last one ends, among rows whose groups lie together."""
    is_first = np.ones(len(groups), bool)
    is_first[1:] = groups[1:] != groups[:-1]
    return np.append(np.flatnonzero(is_first), len(groups))


def _exactly(column: arrays.Column) -> arrays.Column:
    """The hash of a key reads text as the number that it spells, and would so merge long ids, or 07 with 7."""
    if not arrays.is_text(column.type) and not pa.types.is_decimal(column.type):
        return column
    text = inputs.as_text(column)
    return pa.array(text.map(fingerprint(text.dictionary)))
