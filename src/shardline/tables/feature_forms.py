"""The form of a tf.Example's feature: what its records hold, and so the type of its column."""

from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from shardline.errors import InputError
from shardline.tables import limits

VARYING = 0
"""The length of a feature whose records have different numbers of values."""
NUMBERS_AND_BYTES = "the feature {!r} has numbers in some records and bytes in others"
CONTEXT_AND_LIST = "{!r} is both a feature of the context and a feature list"

_VALUE_TYPES = {
    "none": pa.null(),
    "int": pa.int64(),
    "float": pa.float32(),
    "number": pa.float64(),
    "text": pa.string(),
    "bytes": pa.binary(),
}
_NUMERIC = {"int", "float", "number"}


class Form(NamedTuple):
    """The default is the form of a feature that is missing."""

    kind: str = "none"
    """`number` is integers and floats together, and `text` is bytes that are all UTF-8."""
    length: int = 1
    """1 if it never has two values, the number of floats if that is always the same, and otherwise VARYING."""
    steps: bool = False
    """Whether it is a feature list of a SequenceExample."""

    @property
    def value_type(self) -> pa.DataType:
        return _VALUE_TYPES[self.kind]

    @property
    def type(self) -> pa.DataType:
        """That of the column."""
        column_type = self.value_type
        if self.length == VARYING:
            column_type = pa.list_(column_type)
        elif self.length > 1:
            column_type = pa.list_(column_type, self.length)
        return pa.list_(column_type) if self.steps else column_type


def joined(known: Mapping[str, Form], seen: Mapping[str, Form], file: object) -> dict[str, Form]:
    """The forms that hold both, in the order of their names, since a record's own order is arbitrary."""
    names = sorted({*known, *seen})
    limits.check_columns(file, len(names))
    for name in known.keys() & seen.keys():
        if known[name].steps != seen[name].steps:
            raise _unreadable(file, CONTEXT_AND_LIST.format(name))
    forms = {}
    for name in names:
        form = _join(known.get(name, Form()), seen.get(name, Form()))
        if form is None:
            raise _unreadable(file, NUMBERS_AND_BYTES.format(name))
        forms[name] = form
    return forms


def _join(first: Form, second: Form) -> Form | None:
    kinds = {first.kind, second.kind} - {"none"}
    if len(kinds) <= 1:
        kind = min(kinds, default="none")
    elif kinds <= _NUMERIC:
        kind = "number"
    elif kinds == {"text", "bytes"}:
        kind = "bytes"
    else:
        return None
    length = first.length if first.length == second.length else VARYING
    return Form(kind, length, first.steps or second.steps)


def _unreadable(file: object, cause: str) -> InputError:
    return InputError(f"{file} is not a readable TFRecord file: {cause}")
