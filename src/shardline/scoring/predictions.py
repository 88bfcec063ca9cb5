"""The columns in which predictions are written."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.tensors.backends.arrow import Array

_PROBABILITIES = "probabilities"


def table(
    kept: Mapping[str, arrays.Column], outputs: Sequence[Mapping[str, Array]], classes: Sequence[str]
) -> pa.Table:
    """The kept columns, and then a model's outputs, which come a slice of rows at a time."""

    def joined(name: str) -> Array:
        return np.concatenate([part[name] for part in outputs] or [np.empty(0)])

    if classes:
        flat = pa.array(joined(_PROBABILITIES).ravel(), pa.float32())
        probabilities = pa.FixedSizeListArray.from_arrays(flat, len(classes)).cast(pa.list_(pa.float32()))
        own = {"label": pa.array(joined("label").astype(object), pa.string()), _PROBABILITIES: probabilities}
    else:
        own = {"value": pa.array(joined("value"), pa.float64())}
    return _beside(kept, own)


def with_plain_probabilities(predictions: pa.Table, classes: Sequence[str]) -> pa.Table:
    """With a column for each class's probability, for a format that has no lists."""
    matrix = arrays.whole(predictions[_PROBABILITIES]).flatten().to_numpy().reshape(-1, len(classes))
    plain = {f"probability_{name}": pa.array(matrix[:, place]) for place, name in enumerate(classes)}
    return _beside(dict(zip(predictions.column_names, predictions.columns, strict=True)), plain)


def _beside(kept: Mapping[str, arrays.Column], outputs: Mapping[str, pa.Array]) -> pa.Table:
    columns = dict(zip(_free_names(kept, outputs), kept.values(), strict=True))
    return pa.table(columns | dict(outputs))


def _free_names(kept: Iterable[str], outputs: Iterable[str]) -> list[str]:
    """A kept column that is named like an output gets the prefix `source_`."""
    reserved = set(outputs)
    taken = {*kept, *reserved}
    names = []
    for name in kept:
        new = name
        while name in reserved and new in taken:
            new = f"source_{new}"
        taken.add(new)
        names.append(new)
    return names
