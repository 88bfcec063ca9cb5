"""TFRecord files of tf.Example, in which a missing value is a feature that is left out."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.compute.tfrecord import example, framing, wire
from shardline.formats.rows import Rows
from shardline.formats.type_narrowing import cannot_hold
from shardline.store.files import Writer

_CELLS_AT_ONCE = 500_000

_Encoded = tuple[wire.Bytes, wire.Offsets]
"""The bytes of some values end to end, and the edges between them."""


def write_tfrecord(sink: Writer, rows: Rows) -> None:
    for table in rows.tables():
        for batch in table.to_batches(max(1, _CELLS_AT_ONCE // table.num_columns)):
            entries = [_entries(name, batch[name], rows) for name in batch.column_names]
            sink.write(framing.framed(example.example(entries).to_pylist()))


def _entries(name: str, column: pa.Array, rows: Rows) -> pa.Array:
    """Each row's entry in the map of features, which is no bytes at all for a missing value."""
    if isinstance(column, pa.ExtensionArray):
        if len(getattr(column.type, "shape", ())) > 1:
            rows.note(name, "written as flat lists, in row-major order")
        column = column.storage
    is_present = column.is_valid()
    if arrays.is_list(column.type):
        values = column.flatten()
        counts = pc.list_value_length(column).fill_null(0).to_numpy()
    else:
        values = column.drop_null()
        counts = arrays.mask(is_present)

    kind, (data, edges) = _encoded(name, values, rows)
    row_edges = edges[np.append(0, counts.cumsum())]
    entries = example.entry(name, kind, wire.pieces(data, row_edges))
    return pc.if_else(is_present, entries, pa.scalar(b"", entries.type))


def _encoded(name: str, values: pa.Array, rows: Rows) -> tuple[int, _Encoded]:
    """The kind of feature that holds the values, and their bytes."""
    value_type = values.type
    if pa.types.is_floating(value_type) or pa.types.is_decimal(value_type):
        return example.FLOATS, _floats(name, values, rows)
    if pa.types.is_nested(value_type) or pa.types.is_duration(value_type):
        raise cannot_hold("tf.Example", name, f"values of {value_type}")
    if values.null_count:
        raise cannot_hold("tf.Example", name, "a missing value within a list")
    if pa.types.is_integer(value_type) or pa.types.is_boolean(value_type):
        if value_type == pa.uint64() and (pc.max(values).as_py() or 0) >= 2**63:
            raise cannot_hold("tf.Example", name, "a number too large for int64")
        return example.INTEGERS, wire.varints(values.to_numpy(zero_copy_only=False))
    if pa.types.is_temporal(value_type):
        rows.note(name, "written as ISO text, since tf.Example has no times")
        values = values.cast(pa.string())
    return example.BYTES, _byte_strings(values)


def _floats(name: str, values: pa.Array, rows: Rows) -> _Encoded:
    exact = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    with np.errstate(over="ignore"):
        single = exact.astype("<f4")
    if (np.isinf(single) & np.isfinite(exact)).any():
        raise cannot_hold("tf.Example", name, "a number too large for float32")
    if not np.array_equal(single, exact, equal_nan=True):
        rows.note(name, "rounded to float32, the only float that tf.Example has")
    return single.view(np.uint8), single.itemsize * np.arange(len(single) + 1)


def _byte_strings(values: pa.Array) -> _Encoded:
    items = example.byte_string(values.cast(pa.large_binary()))
    edges = np.append(0, pc.binary_length(items).to_numpy().cumsum())
    return np.frombuffer(items.buffers()[2] or b"", np.uint8, edges[-1]), edges
