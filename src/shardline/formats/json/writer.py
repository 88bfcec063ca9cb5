"""Writing JSON Lines."""

import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.formats.rows import Rows
from shardline.formats.type_narrowing import cannot_hold, with_lists
from shardline.store.files import Writer
from shardline.tables.json_cells import column_as_json, columns_as_json


def write_jsonl(sink: Writer, rows: Rows) -> None:
    for table in map(with_lists, rows.tables()):
        for name, column in zip(table.column_names, table.columns, strict=True):
            if _has_infinity(arrays.whole(column)):
                raise cannot_hold("JSON", name, "an infinity")
        lines = _lines(table)
        all_lines = pa.ListArray.from_arrays([0, len(lines)], lines)
        sink.write(pc.binary_join(all_lines, "")[0].as_buffer())


def _lines(table: pa.Table) -> pa.Array:
    # The names are not left to SQL, which would take two that differ only in case for one.
    keys = column_as_json(pa.array(table.column_names)).to_pylist()
    parts: list[str | pa.Array] = []
    for key, values in zip(keys, columns_as_json(table), strict=True):
        separator = "," if parts else "{"
        parts += [f"{separator}{key}:", values.fill_null("null")]
    return pc.binary_join_element_wise(*parts, "}\n", "")


def _has_infinity(values: pa.Array) -> bool:
    while arrays.is_list(values.type):
        values = values.flatten()
    if pa.types.is_struct(values.type):
        return any(map(_has_infinity, values.flatten()))
    return pa.types.is_floating(values.type) and pc.is_inf(values).true_count > 0
