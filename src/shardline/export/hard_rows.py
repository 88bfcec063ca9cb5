"""The rows on which an export is most likely to differ from the trainer."""

from collections.abc import Callable, Iterator
from itertools import chain, zip_longest

import numpy as np
import pyarrow as pa

from shardline.export.base import Tensors
from shardline.features.plan import Plan
from shardline.tensors import expr, inputs
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.inputs import Input

Change = dict[str, object]
"""The values to put into a copy of a real row, by input."""

# With more inputs than this, a row changes several, or the cells would grow with the square of the columns.
_MOST_GROUPS = 100
_UNSEEN_TEXT = "never seen: ü漢\n"
# A column that is read both as a category and as a number must still parse.
_UNSEEN_NUMBER = "-987654321"
# For a column that is cut into words. `{}` stands for a real text, so that known words are among them.
_HARD_TEXTS = (
    " \t\r\n\u00a0\u3000",
    "\n{}\t{}\u00a0{}\u3000{}  ",
    "({})...{}!?\U0001f600\ufe0f,",
    "\u0130STANBUL \u0131l\u0131k \u039f\u0394\u039f\u03a3 cafe\u0301 {}",
    "漢字とかな。ภาษาไทย{}",
    "a\x00b {}",
    "." * 300 + "{}",
    "{} x " * 1500,
)
_MOST_CHARACTERS_PUT_IN = 200
_LARGEST_FLOAT32_BITS = 0x7F7FFFFF
_BISECTION_STEPS = 32


def with_hard_rows(plan: Plan, real: Tensors) -> dict[str, Array]:
    """The real rows, then one with every value missing, then copies with unseen, extreme and edge values put in."""
    real_rows = len(next(iter(real.values())))
    changes = list(_changes(plan, real))
    sources = np.append(np.arange(real_rows), np.arange(len(changes)) % real_rows)
    tensors = {name: values[sources] for name, values in real.items()}
    for row, change in enumerate(changes, start=real_rows):
        for name, value in change.items():
            tensors[name][row] = value
    return tensors


def feeds(tensors: Tensors) -> Callable[[str], Array | Text]:
    """Raw tensors as the back end that wrote the shards takes them."""

    def feed(name: str) -> Array | Text:
        values = tensors[name]
        if values.dtype != object:
            return values
        text = inputs.as_text(pa.array(values.ravel(), pa.string()))
        return Text(text.codes.reshape(values.shape), text.dictionary)

    return feed


def _changes(plan: Plan, real: Tensors) -> Iterator[Change]:
    hard_values = {input.name: _hard_values(input) for input in plan.inputs}
    yield {name: values[0] for name, values in hard_values.items()}

    for name, value in chain(_edge_values(plan, real), _hard_texts(plan, real)):
        hard_values[name].append(value)
    for group in range(_MOST_GROUPS):
        names = list(hard_values)[group::_MOST_GROUPS]
        for values in zip_longest(*(hard_values[name] for name in names)):
            yield {name: value for name, value in zip(names, values, strict=True) if value is not None}


def _hard_values(input: Input) -> list[object]:
    """The missing value first."""
    if input.dtype == "string":
        return ["", _UNSEEN_TEXT if input.element == "text" else _UNSEEN_NUMBER]
    return [np.nan, inputs.MISSING_NUMBER, -1e9, 1e12]


def _hard_texts(plan: Plan, real: Tensors) -> Iterator[tuple[str, str]]:
    """An input's name and a text that is hard to cut into words, for each input that is so cut."""
    for name in expr.feed_names(value.expr for value in plan.serving.values if value.terms):
        text = max(real[name], key=len)[:_MOST_CHARACTERS_PUT_IN]
        yield name, text.upper()
        for pattern in _HARD_TEXTS:
            yield name, pattern.replace("{}", text)


def _edge_values(plan: Plan, real: Tensors) -> Iterator[tuple[str, float]]:
    """An input's name and a raw value, just below and just above each edge between two buckets.

    Where a feature reads several columns, each is varied in turn, with the others as in the first real row.
    """
    numeric = {input.name for input in plan.inputs if input.dtype == "float64"}
    for node, value in zip(plan.nodes, plan.serving.values, strict=True):
        if not node.op.has_edges:
            continue
        # The last id is for a missing value, and the first bucket has no lower edge.
        buckets = np.arange(1, value.size - 1)
        if len(buckets) == 0:
            continue
        names = expr.feed_names([value.expr])
        for name in sorted(numeric.intersection(names)):
            first_rows = {other: real[other][np.zeros_like(buckets)] for other in names}
            below, above = _bisect(value.expr, buckets, first_rows, name)
            for edge in np.unique([below, above, np.floor(below), np.ceil(above)]):
                yield name, float(edge)


def _bisect(bucket_of_row: expr.Expr, buckets: Array, tensors: Tensors, name: str) -> tuple[Array, Array]:
    """The neighbouring float32 values of an input between which each bucket begins. `tensors` has a row for each."""
    low = np.full(len(buckets), -_LARGEST_FLOAT32_BITS)
    high = np.full(len(buckets), _LARGEST_FLOAT32_BITS)
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) // 2
        tensors[name].T[...] = _nth_float32(middle)
        (ids,) = arrow.run([bucket_of_row], feeds(tensors))
        reached = ids.reshape(len(buckets), -1)[:, 0] >= buckets
        low = np.where(reached, low, middle)
        high = np.where(reached, middle, high)
    return _nth_float32(low), _nth_float32(high)


def _nth_float32(places: Array) -> Array:
    """float32's values in ascending order, counted from 0."""
    return np.copysign(np.abs(places).astype(np.int32).view(np.float32), places).astype(np.float64)
