"""TFRecord files of tf.Example, in which a missing value is a feature that is left out."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.formats.fitting import cannot_hold
from shardline.formats.tfrecord import framing, wire
from shardline.formats.tfrecord.examples import BYTES, FLOATS, INTEGERS
from shardline.formats.writing import Rows
from shardline.store.files import Writer

_CELLS_AT_ONCE = 500_000


def write_tfrecord(sink: Writer, rows: Rows) -> None:
    for table in rows.tables():
        for batch in table.to_batches(max(1, _CELLS_AT_ONCE // table.num_columns)):
            entries = [_entries(name, batch[name], rows).fill_null(b"") for name in batch.column_names]
            sink.write(framing.framed(wire.delimited(1, wire.concatenated(*entries)).to_pylist()))


def _entries(name: str, column: pa.Array, rows: Rows) -> pa.Array:
    """Each row's entry in the map of features."""
    if isinstance(column, pa.ExtensionArray):
        if len(getattr(column.type, "shape", ())) > 1:
            rows.note(name, "written as flat lists, in row-major order")
        column = column.storage
    present = column.is_valid()
    if arrays.is_list(column.type):
        values, counts = column.flatten(), pc.list_value_length(column).fill_null(0).to_numpy()
    else:
        values, counts = column.drop_null(), arrays.mask(present)
    number, data, edges = _encoded(name, values, rows)
    content = wire.pieces(data, edges[np.append(0, counts.cumsum())])
    feature = wire.delimited(number, content if number == BYTES else wire.delimited(1, content))
    key = wire.nested(1, name.encode())
    entries = wire.delimited(1, wire.concatenated(key, wire.delimited(2, feature)))
    return pc.if_else(present, entries, pa.scalar(None, entries.type))


def _encoded(name: str, values: pa.Array, rows: Rows) -> tuple[int, wire.Bytes, wire.Offsets]:
    """The number of the feature's kind, its values' bytes end to end, and the edges between them."""
    kind = values.type
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        exact = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        with np.errstate(over="ignore"):
            single = exact.astype("<f4")
        if (np.isinf(single) & np.isfinite(exact)).any():
            raise cannot_hold("tf.Example", name, "a number too large for float32")
        if not np.array_equal(single, exact, equal_nan=True):
            rows.note(name, "rounded to float32, the only float that tf.Example has")
        return FLOATS, single.view(np.uint8), 4 * np.arange(len(single) + 1)
    if pa.types.is_nested(kind) or pa.types.is_duration(kind):
        raise cannot_hold("tf.Example", name, f"values of {kind}")
    if values.null_count:
        raise cannot_hold("tf.Example", name, "a missing value within a list")
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        if kind == pa.uint64() and (pc.max(values).as_py() or 0) >= 2**63:
            raise cannot_hold("tf.Example", name, "a number too large for int64")
        return INTEGERS, *wire.varints(values.to_numpy(zero_copy_only=False))
    if pa.types.is_temporal(kind):
        rows.note(name, "written as ISO text, since tf.Example has no times")
        values = values.cast(pa.string())
    items = wire.delimited(1, values.cast(pa.large_binary()))
    edges = np.append(0, pc.binary_length(items).to_numpy().cumsum())
    return BYTES, np.frombuffer(items.buffers()[2] or b"", np.uint8, edges[-1]), edges
