"""From serialized tf.Example or tf.SequenceExample records to Arrow columns, whose types the records imply."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardline.compute.tfrecord.wire import Offsets
from shardline.formats.tfrecord.spans import MALFORMED, Spans
from shardline.tables import limits

BYTES, FLOATS, INTEGERS = 1, 2, 3
_VARYING = 0
_UNLIKE = "the feature {!r} has numbers in some records and bytes in others"
_TYPES = {
    "none": pa.null(),
    "int": pa.int64(),
    "float": pa.float32(),
    "number": pa.float64(),
    "text": pa.string(),
    "bytes": pa.binary(),
}


class Form(NamedTuple):
    """What a feature has been seen to hold. The default is that of one that is missing."""

    kind: str = "none"
    length: int = 1
    """1 if it never has two values, the number of floats if that is always the same, and otherwise 0."""
    steps: bool = False
    """Whether it is a feature list of a SequenceExample."""

    def join(self, other: "Form", name: str) -> "Form":
        kinds = {self.kind, other.kind} - {"none"}
        if len(kinds) > 1:
            if not (kinds <= {"int", "float", "number"} or kinds == {"text", "bytes"}):
                raise ValueError(_UNLIKE.format(name))
            kinds = {"bytes" if "bytes" in kinds else "number"}
        length = self.length if self.length == other.length else _VARYING
        return Form(min(kinds, default="none"), length, self.steps or other.steps)

    @property
    def type(self) -> pa.DataType:
        kind = _TYPES[self.kind]
        if self.length != 1:
            kind = pa.list_(kind, self.length or -1)
        return pa.list_(kind) if self.steps else kind


@dataclass(frozen=True)
class Feature:
    form: Form
    values: pa.Array
    counts: Offsets
    """The number of values in each record or step, and -1 where the feature is missing or has no kind."""
    steps: Offsets | None = None
    """Likewise, the number of steps in each record."""

    def column(self, form: Form) -> pa.Array:
        """As a form that is at least as wide as its own."""
        values = self.values.cast(_TYPES[form.kind], safe=False) if form.kind != "none" else self.values
        if form.length == 1:
            missing = self.counts < 1
            column = values.take(pa.array((~missing).cumsum() - 1, mask=missing)) if missing.any() else values
        elif form.length:
            column = pa.FixedSizeListArray.from_arrays(values, form.length)
        else:
            column = _lists(values, self.counts)
        return column if self.steps is None else _lists(column, self.steps)


def features_of(records: Sequence[bytes]) -> dict[str, Feature]:
    edges = np.cumsum([0, *map(len, records)])
    whole = Spans(np.frombuffer(b"".join(records), np.uint8), np.arange(len(records)), edges[:-1], edges[1:])
    parts, numbers = whole.fields()
    if not np.isin(numbers, (1, 2)).all():
        raise ValueError(MALFORMED)
    features = {}
    for name, found in _entries(parts[numbers == 1]):
        features[name] = Feature(*_values(name, found, len(records), fixed=True))
    for name, lists in _entries(parts[numbers == 2]):
        steps, counts = lists.field(1), np.full(len(records), -1)
        counts[lists.owner] = np.bincount(steps.owner, minlength=len(lists))
        numbered = Spans(steps.data, np.arange(len(steps)), steps.start, steps.end)
        form, values, each = _values(name, numbered, len(steps), fixed=False)
        if name in features:
            raise ValueError(f"{name!r} is both a feature of the context and a feature list")
        features[name] = Feature(form._replace(steps=True), values, each, counts)
    return features


def _entries(maps: Spans) -> Iterator[tuple[str, Spans]]:
    """Each key of some messages that hold a map, with its values. Their owners are the maps' own."""
    entries = maps.field(1)
    parts, numbers = entries.fields()
    keys, values = parts[numbers == 1], parts[numbers == 2]
    if not np.array_equal(keys.owner, np.arange(len(entries))):
        raise ValueError(MALFORMED)
    start, end = entries.start.copy(), entries.start.copy()
    start[values.owner], end[values.owner] = values.start, values.end
    values = Spans(maps.data, maps.owner[entries.owner], start, end)
    names = keys.binary().cast(pa.large_string()).dictionary_encode()
    limits.check_columns("a batch of records", len(names.dictionary))
    codes = names.indices.to_numpy()
    groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    for name, places in zip(names.dictionary.to_pylist(), groups, strict=False):
        # Of a key that one map repeats, the last value counts.
        yield name, values[places[np.diff(values.owner[places], append=-1) != 0]]


def _values(name: str, features: Spans, rows: int, fixed: bool) -> tuple[Form, pa.Array, Offsets]:
    lists, numbers = features.fields()
    items, owners = lists.field(1), features.owner[lists.owner]
    # Writers often give an empty list of any kind for a missing value.
    filled = set(np.unique(numbers[items.owner]).tolist())
    if not np.isin(numbers, (BYTES, FLOATS, INTEGERS)).all():
        raise ValueError(MALFORMED)
    if BYTES in filled and len(filled) > 1:
        raise ValueError(_UNLIKE.format(name))
    kind, values, each = _decoded(items, numbers[items.owner], filled)
    counts = np.full(rows, -1)
    counts[owners] = np.bincount(owners[items.owner], each, rows)[owners]
    most = int(counts.max(initial=0))
    length = 1 if most < 2 else most if fixed and kind == "float" and counts.min() == most else _VARYING
    return Form(kind, length), values, counts


def _decoded(items: Spans, numbers: Offsets, kinds: set[int]) -> tuple[str, pa.Array, Offsets]:
    """The kind, the values, and how many of them each item holds."""
    if not kinds:
        return "none", pa.nulls(0), np.zeros(0, np.int64)
    if kinds == {BYTES}:
        values, each = items.binary().cast(pa.binary()), np.ones(len(items), np.int64)
        try:
            return "text", values.cast(pa.string()), each
        except pa.ArrowInvalid:
            return "bytes", values, each
    if len(kinds) == 1:
        found, each = items.floats() if kinds == {FLOATS} else items.integers()
        return "float" if kinds == {FLOATS} else "int", pa.array(found), each
    each, floating = np.zeros(len(items), np.int64), numbers == FLOATS
    (floats, each[floating]), (integers, each[~floating]) = items[floating].floats(), items[~floating].integers()
    mixed, is_float = np.empty(each.sum()), np.repeat(floating, each)
    mixed[is_float], mixed[~is_float] = floats, integers
    return "number", pa.array(mixed), each


def _lists(values: pa.Array, counts: Offsets) -> pa.Array:
    edges = pa.array(np.append(0, counts.clip(0).cumsum()), pa.int32())
    return pa.ListArray.from_arrays(edges, values, mask=pa.array(counts < 0))
