"""Writing CSV and TSV."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shardline.compute import arrays
from shardline.formats.csv import formulas
from shardline.formats.rows import Rows
from shardline.formats.type_narrowing import cannot_hold, with_lists
from shardline.store.files import Writer
from shardline.tables.json_cells import column_as_json


def write_csv(sink: Writer, rows: Rows, delimiter: str) -> None:
    """A list, a tensor or a struct is written as JSON in one cell."""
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


def _cells(values: arrays.Column, name: str, rows: Rows) -> arrays.Column:
    if pa.types.is_nested(values.type):
        return column_as_json(values)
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
