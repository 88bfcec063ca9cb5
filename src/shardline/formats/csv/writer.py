"""CSV, TSV and JSON Lines."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shardline.compute import arrays
from shardline.formats.csv import formulas
from shardline.formats.fitting import cannot_hold, with_lists
from shardline.formats.writing import Rows
from shardline.store.files import Writer
from shardline.tables.expressions import connect, query


def write_csv(sink: Writer, rows: Rows, delimiter: str = ",") -> None:
    """Lists, tensors and structs are written as JSON."""
    schema = with_lists(rows.schema.empty_table()).schema
    for field in schema:
        if pa.types.is_binary(field.type) or pa.types.is_fixed_size_binary(field.type):
            raise cannot_hold("CSV", field.name, field.type)
    names = [_guarded(pa.array([name]), name, rows)[0].as_py() for name in schema.names]
    types = [pa.string() if pa.types.is_nested(kind) else kind for kind in schema.types]
    flat = pa.schema(zip(names, types, strict=True))
    with pyarrow.csv.CSVWriter(sink, flat, write_options=pyarrow.csv.WriteOptions(delimiter=delimiter)) as writer:
        for table in map(with_lists, rows.tables()):
            columns = [_cells(table[name], name, rows) for name in schema.names]
            writer.write_table(pa.table(columns, schema=flat))


def write_tsv(sink: Writer, rows: Rows) -> None:
    write_csv(sink, rows, "\t")


def write_jsonl(sink: Writer, rows: Rows) -> None:
    for table in map(with_lists, rows.tables()):
        for name, column in zip(table.column_names, table.columns, strict=True):
            if _has_infinity(arrays.whole(column)):
                raise cannot_hold("JSON", name, "an infinity")
        # The names are written here, because SQL would take two that differ only in case for one.
        keys = _as_json(pa.array(table.column_names)).to_pylist()
        parts = []
        for place, (key, values) in enumerate(zip(keys, _all_as_json(table), strict=True)):
            parts += [f"{',' if place else '{'}{key}:", arrays.whole(values).fill_null("null")]
        lines = pc.binary_join_element_wise(*parts, "}\n", "")
        sink.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer())


def _cells(values: arrays.Column, name: str, rows: Rows) -> arrays.Column:
    if pa.types.is_nested(values.type):
        return _as_json(values)
    return _guarded(values, name, rows) if arrays.is_text(values.type) else values


def _guarded(texts: arrays.Column, name: str, rows: Rows) -> arrays.Column:
    """The texts, escaped if the caller asked for that. Either way a formula among them is noted."""
    if not pc.any(formulas.are_formulas(texts)).as_py():
        return texts
    if not rows.escape_formulas:
        rows.note(name, "a spreadsheet would run text like =1+1 as a formula; `--escape-formulas` keeps it text")
        return texts
    rows.note(name, "an apostrophe was put before text that a spreadsheet would run as a formula")
    return formulas.escaped(texts)


def _has_infinity(values: pa.Array) -> bool:
    while arrays.is_list(values.type):
        values = values.flatten()
    if pa.types.is_struct(values.type):
        return any(map(_has_infinity, values.flatten()))
    return bool(pa.types.is_floating(values.type) and pc.is_inf(values).true_count)


def _as_json(values: arrays.Column) -> pa.Array:
    return arrays.whole(_all_as_json(pa.table({"value": values}))[0])


def _all_as_json(table: pa.Table) -> list[pa.ChunkedArray]:
    names = [f"c{index}" for index in range(table.num_columns)]
    with connect() as connection:
        connection.register("rows", table.rename_columns(names))
        selection = ", ".join(f"to_json({name})::VARCHAR" for name in names)
        return list(query(connection, f"SELECT {selection} FROM rows").columns)
