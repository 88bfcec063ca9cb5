"""The quantiles of a numeric label, from summaries of the train split's chunks."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from shardline.compute import arrays
from shardline.tensors import inputs
from shardline.tensors.statistics import Bins, Sketch


class _Sketch(Sketch):
    BINS = 2**12


_SKETCH = _Sketch([])


def summarise(values: pa.Array) -> dict[str, list[Any]] | None:
    """Plain data about one chunk's labels. None if there are no numbers."""
    if arrays.is_text(values.type) or not len(values):
        return None
    sketch: dict[str, list[Any]] = _SKETCH.summarise(inputs.as_numbers(values)).to_pydict()
    return sketch


def quantiles(summaries: Sequence[dict[str, list[Any]] | None], shares: Sequence[float]) -> list[float]:
    """Exact for up to 4,096 distinct values, and the same however the rows were cut into chunks."""
    sketches = pa.concat_tables(pa.table(summary) for summary in summaries if summary)
    values: list[float] = Bins.of(_SKETCH.merge(sketches)).quantiles(shares).tolist()
    return values
