"""Putting predictions back beside the rows of a frame, of which some may have been filtered or rejected."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shardline.errors import InputError

ROW_NUMBER = "_shardline_row"


def numbered(rows: pa.Table) -> pa.Table:
    if ROW_NUMBER in rows.column_names:
        raise InputError(f"the frame has a column {ROW_NUMBER!r}, and Shardline needs that name; rename the column")
    return rows.append_column(ROW_NUMBER, pa.array(np.arange(len(rows))))


def aligned(predictions: pa.Table, rows: pa.Table, keep: Sequence[str]) -> pa.Table:
    """A row for each of `rows`, from the predictions for `numbered(rows)`, which start with the columns in `keep`.

    Those that `rows` has are taken from there, so that a row with no prediction still has them.
    """
    scored = predictions[ROW_NUMBER].cast(pa.int64()).to_numpy()
    places = np.full(len(rows), -1)
    places[scored] = np.arange(len(predictions))
    table = predictions.drop_columns(ROW_NUMBER).take(pa.array(places, mask=places < 0))
    for place, name in enumerate(dict.fromkeys(keep)):
        if name in rows.column_names:
            # Beside an output of the same name, the kept column has been renamed.
            field = rows.field(name).with_name(table.column_names[place])
            table = table.set_column(place, field, rows[name])
    return table
