"""From serialized tf.Example or tf.SequenceExample records to Arrow columns, whose types the records imply."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute.tfrecord.example import BYTES, FEATURE_LISTS, FEATURES, FLOATS, INTEGERS, ITEM, KEY, VALUE
from shardline.compute.tfrecord.wire import Offsets
from shardline.formats.tfrecord.spans import MALFORMED, Spans
from shardline.tables import limits
from shardline.tables.feature_forms import CONTEXT_AND_LIST, NUMBERS_AND_BYTES, VARYING, Form

_MISSING = -1


@dataclass(frozen=True)
class Feature:
    """One feature of a batch of records."""

    form: Form
    values: pa.Array
    counts: Offsets
    """The number of values in each record or step, and -1 where the feature is missing or has no kind."""
    steps: Offsets | None = None
    """Likewise, the number of steps in each record."""

    def column(self, form: Form) -> pa.Array:
        """The feature in a form that is at least as wide as its own."""
        values = self.values if form.kind == "none" else self.values.cast(form.value_type, safe=False)
        if form.length == 1:
            column = _scalars(values, self.counts)
        elif form.length == VARYING:
            column = _lists(values, self.counts)
        else:
            column = pa.FixedSizeListArray.from_arrays(values, form.length)
        return column if self.steps is None else _lists(column, self.steps)


def features_of(records: Sequence[bytes]) -> dict[str, Feature]:
    """Raises a ValueError for records that are not examples."""
    data = np.frombuffer(b"".join(records), np.uint8)
    edges = np.cumsum([0, *map(len, records)])
    parts, numbers = Spans(data, np.arange(len(records)), edges[:-1], edges[1:]).fields()
    if not np.isin(numbers, (FEATURES, FEATURE_LISTS)).all():
        raise ValueError(MALFORMED)
    features = {}
    for name, messages in _entries(parts[numbers == FEATURES]):
        features[name] = _feature(name, messages, len(records))
    for name, messages in _entries(parts[numbers == FEATURE_LISTS]):
        if name in features:
            raise ValueError(CONTEXT_AND_LIST.format(name))
        features[name] = _feature_list(name, messages, len(records))
    return features


def _entries(maps: Spans) -> Iterator[tuple[str, Spans]]:
    """Each key of some messages that hold a map, with its values. A value has the same owner as its map."""
    entries = maps.field(ITEM)
    parts, numbers = entries.fields()
    keys = parts[numbers == KEY]
    if not np.array_equal(keys.owner, np.arange(len(entries))):
        raise ValueError(MALFORMED)

    # An entry with no value has an empty one.
    written = parts[numbers == VALUE]
    values = Spans(maps.data, maps.owner[entries.owner], entries.start.copy(), entries.start.copy())
    values.start[written.owner] = written.start
    values.end[written.owner] = written.end

    names = keys.binary().cast(pa.large_string()).dictionary_encode()
    limits.check_columns("a batch of records", len(names.dictionary))
    codes = names.indices.to_numpy()
    places_by_name = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    for name, places in zip(names.dictionary.to_pylist(), places_by_name, strict=False):
        # Of a key that one map repeats, the last value counts.
        is_last = np.diff(values.owner[places], append=-1) != 0
        yield name, values[places[is_last]]


def _feature(name: str, messages: Spans, row_count: int) -> Feature:
    kind, values, counts = _values(name, messages, row_count)
    most = int(counts.max(initial=0))
    if most <= 1:
        length = 1
    elif kind == "float" and counts.min() == most:
        length = most
    else:
        length = VARYING
    return Feature(Form(kind, length), values, counts)


def _feature_list(name: str, messages: Spans, row_count: int) -> Feature:
    steps = messages.field(ITEM)
    step_counts = np.full(row_count, _MISSING)
    step_counts[messages.owner] = np.bincount(steps.owner, minlength=len(messages))
    steps_as_rows = Spans(steps.data, np.arange(len(steps)), steps.start, steps.end)
    kind, values, counts = _values(name, steps_as_rows, len(steps))
    length = 1 if counts.max(initial=0) <= 1 else VARYING
    return Feature(Form(kind, length, steps=True), values, counts, step_counts)


def _values(name: str, features: Spans, row_count: int) -> tuple[str, pa.Array, Offsets]:
    """The kind of some Feature messages, their values, and `Feature.counts` for the rows that own them."""
    lists, list_kinds = features.fields()
    if not np.isin(list_kinds, (BYTES, FLOATS, INTEGERS)).all():
        raise ValueError(MALFORMED)
    # Writers often give an empty list of any kind for a missing value, so only the items tell the kind.
    items = lists.field(ITEM)
    kind, values, item_sizes = _decoded(name, items, list_kinds[items.owner])
    rows = features.owner[lists.owner]
    counts = np.full(row_count, _MISSING)
    counts[rows] = np.bincount(rows[items.owner], item_sizes, row_count)[rows]
    return kind, values, counts


def _decoded(name: str, items: Spans, item_kinds: Offsets) -> tuple[str, pa.Array, Offsets]:
    """The kind, the values, and how many of them each item holds."""
    kinds = set(np.unique(item_kinds).tolist())
    if not kinds:
        return "none", pa.nulls(0), np.zeros(0, np.int64)
    if kinds == {FLOATS}:
        floats, sizes = items.floats()
        return "float", pa.array(floats), sizes
    if kinds == {INTEGERS}:
        integers, sizes = items.integers()
        return "int", pa.array(integers), sizes
    if kinds == {FLOATS, INTEGERS}:
        return "number", *_mixed_numbers(items, item_kinds == FLOATS)
    if kinds != {BYTES}:
        raise ValueError(NUMBERS_AND_BYTES.format(name))
    values = items.binary().cast(pa.binary())
    sizes = np.ones(len(items), np.int64)
    try:
        return "text", values.cast(pa.string()), sizes
    except pa.ArrowInvalid:
        return "bytes", values, sizes


def _mixed_numbers(items: Spans, holds_floats: NDArray[np.bool_]) -> tuple[pa.Array, Offsets]:
    sizes = np.zeros(len(items), np.int64)
    floats, sizes[holds_floats] = items[holds_floats].floats()
    integers, sizes[~holds_floats] = items[~holds_floats].integers()
    is_float = np.repeat(holds_floats, sizes)
    numbers = np.empty(len(is_float))
    numbers[is_float] = floats
    numbers[~is_float] = integers
    return pa.array(numbers), sizes


def _scalars(values: pa.Array, counts: Offsets) -> pa.Array:
    is_present = counts > 0
    if is_present.all():
        return values
    return values.take(pa.array(is_present.cumsum() - 1, mask=~is_present))


def _lists(values: pa.Array, counts: Offsets) -> pa.Array:
    edges = pa.array(np.append(0, counts.clip(0).cumsum()), pa.int32())
    return pa.ListArray.from_arrays(edges, values, mask=pa.array(counts == _MISSING))
