"""One table, saved in each format by a library that is not ours. A new format adds a function here."""

import io
import json
from xml.etree import ElementTree

import fastavro
import h5py
import netCDF4
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import xlwt

from shardline.sources.opening import open_source
from shardline.spec.source import SourceSettings
from shardline.tables.source import ReadLog, revised_source


def parquet(table, path):
    pq.write_table(table, path, row_group_size=50)


def orc(table, path):
    pyarrow.orc.write_table(table, path, stripe_size=1024, batch_size=50)


def arrow(table, path):
    pyarrow.feather.write_feather(table, path, chunksize=50)


def arrow_stream(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


def csv(table, path):
    pyarrow.csv.write_csv(table, path)


def tsv(table, path):
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(delimiter="\t"))


def jsonl(table, path):
    path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))


def json_array(table, path):
    path.write_text(json.dumps(table.to_pylist(), indent=2))


def xml(table, path):
    root = ElementTree.Element("rows")
    for row in table.to_pylist():
        element = ElementTree.SubElement(root, "row")
        for name, value in row.items():
            ElementTree.SubElement(element, name).text = None if value is None else str(value)
    ElementTree.ElementTree(root).write(path, "utf-8")


def avro(table, path, codec="null"):
    kinds = {pa.int64(): "long", pa.float64(): "double", pa.string(): "string"}
    fields = [{"name": field.name, "type": ["null", kinds[field.type]]} for field in table.schema]
    with open(path, "wb") as file:
        fastavro.writer(file, {"type": "record", "name": "Row", "fields": fields}, table.to_pylist(), codec)


def workbook(sheets, path, **properties):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for name, value in properties.items():
        setattr(book, name, value)
    book.save(path)
    return path


def _cells(table):
    return [table.column_names, *(list(row.values()) for row in table.to_pylist())]


def xlsx(table, path):
    workbook({"data": _cells(table)}, path)


def xls(table, path):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    for row, cells in enumerate(_cells(table)):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(str(path))


def feature(value):
    from tensorflow.core.example.feature_pb2 import Feature

    values = value if isinstance(value, list) else [] if value is None else [value]
    if not values:
        return Feature()
    kind = {int: "int64_list", float: "float_list"}.get(type(values[0]), "bytes_list")
    return Feature(**{kind: {"value": [one.encode() if isinstance(one, str) else one for one in values]}})


def example(row):
    from tensorflow.core.example.example_pb2 import Example

    return Example(features={"feature": {name: feature(value) for name, value in row.items()}})


def write_records(messages, path, compression=None):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for message in messages:
            writer.write(message if isinstance(message, bytes) else message.SerializeToString())
    return path


def tfrecord(table, path):
    write_records(map(example, table.to_pylist()), path)


def _arrays(table):
    return {
        name: np.array(column.fill_null("").to_pylist()) if column.type == pa.string() else column.to_numpy()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }


def npz(table, path):
    with open(path, "wb") as file:
        np.savez_compressed(file, **_arrays(table))


def npy(table, path):
    path.write_bytes(npy_bytes(np.rec.fromarrays(_arrays(table).values(), names=table.column_names)))


def npy_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def hdf5(table, path):
    with h5py.File(path, "w") as file:
        for name, values in _arrays(table).items():
            file[name] = values.astype(h5py.string_dtype()) if values.dtype.kind == "U" else values


def netcdf4(table, path, format="NETCDF4"):
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.createDimension("row", None)
        file.createDimension("characters", 16)
        for name, values in _arrays(table).items():
            if values.dtype.kind == "U":
                characters = np.strings.encode(values).astype("S16").view("S1").reshape(-1, 16)
                file.createVariable(name, "S1", ("row", "characters"))[:] = characters
            else:
                file.createVariable(name, "i4" if values.dtype.kind == "i" else "f8", ("row",))[:] = values


def netcdf3(table, path):
    netcdf4(table, path, "NETCDF3_CLASSIC")


# By the name in the registry.
SAVERS = {
    "csv": [csv, tsv],
    "parquet": [parquet],
    "orc": [orc],
    "avro": [avro],
    "arrow": [arrow, arrow_stream],
    "json": [jsonl, json_array],
    "xml": [xml],
    "workbook": [xlsx, xls],
    "tfrecord": [tfrecord],
    "npy": [npy],
    "npz": [npz],
    "hdf5": [hdf5, netcdf4],
    "netcdf": [netcdf3],
}


def read(uri, **settings):
    """A source's rows, without the cost of Beam: every partition is read until no guess is revised."""
    revision = open_source(SourceSettings(uri=str(uri), **settings), {})
    while revision:
        source, partitions = revision, revision.partitions()
        logs = [ReadLog(limit=1000) for _ in partitions]
        tables = [batch.table for pair in zip(partitions, logs, strict=True) for batch in source.read(*pair)]
        revision = revised_source(source, [log.observations for log in logs])
    assert [rejection for log in logs for rejection in log.rejections] == []
    return pa.concat_tables([source.schema.empty_table(), *(table.cast(source.schema) for table in tables)])
