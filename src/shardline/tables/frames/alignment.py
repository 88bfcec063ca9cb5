"""Putting predictions back beside the rows of a frame, of which some may have been filtered or rejected."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shardline.errors import INTERNAL_PREFIX, InputError

ROW_NUMBER = f"{INTERNAL_PREFIX}row"


def numbered(rows: pa.Table) -> pa.Table:
    if ROW_NUMBER in rows.column_names:
        raise InputError(f"the frame has a column {ROW_NUMBER!r}, and Shardline needs that name; rename the column")
    return rows.append_column(ROW_NUMBER, pa.array(np.arange(len(rows))))


def aligned(predictions: pa.Table, count: int) -> pa.Table:
    """A row for each of `count` numbered rows. One that has no prediction gets missing values."""
    scored = predictions[ROW_NUMBER].cast(pa.int64()).to_numpy()
    places = np.full(count, -1)
    places[scored] = np.arange(len(predictions))
    return predictions.drop_columns(ROW_NUMBER).take(pa.array(places, mask=places < 0))


def own_columns(rows: pa.Table, keep: Sequence[str]) -> dict[int, int]:
    """For each kept column that the frame itself has: its place in the predictions, and its place in `rows`.

    The predictions start with the kept columns, but rename one that has the name of an output.
    """
    names = rows.column_names
    return {place: names.index(name) for place, name in enumerate(dict.fromkeys(keep)) if name in names}
