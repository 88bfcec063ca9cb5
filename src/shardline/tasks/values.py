"""A label's raw values as numbers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.tensors import inputs
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array

UNKNOWN_CLASS = -1
_LARGEST = float(np.finfo(np.float32).max)


def is_labelled(values: pa.Array) -> Array:
    """Which rows have a label: a text that is not empty, a number that float32 can hold, or any list."""
    if arrays.is_list(values.type):
        return arrays.is_valid(values)
    if arrays.is_text(values.type):
        text = inputs.as_text(values)
        return text.map(arrays.mask(pc.not_equal(text.dictionary, "")))
    labelled: Array = np.abs(inputs.as_numbers(values)) <= _LARGEST
    return labelled


def as_numbers(values: pa.Array) -> Array:
    """The values themselves, and NaN for no label."""
    return np.where(is_labelled(values), inputs.as_numbers(values), np.nan)


def as_places(values: pa.Array, classes: Sequence[str]) -> Array:
    """Each value's place among the classes, or `UNKNOWN_CLASS`, and NaN for no label."""
    places = arrow.lookup(inputs.as_text(values), pa.array(classes), np.arange(len(classes)), UNKNOWN_CLASS)
    return np.where(is_labelled(values), places, np.nan)
