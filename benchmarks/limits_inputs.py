"""An input past each limit in docs/reference/limits.md, and the words with which it must be refused."""

import gzip
import io
import itertools
import json
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import fastavro
import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq

from shardline.compute.tfrecord import framing

PIPELINE = "pipeline.yaml"
_CELL = 200_000_000
_SHEET = "xl/worksheets/sheet1.xml"
_SPREADSHEET = b'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'


@dataclass(frozen=True)
class Case:
    name: str
    refusal: str
    write: Callable[[Path], object]
    """Writes the source."""
    settings: str = ""
    """Further lines of the pipeline file, which continue its `source` section if they are indented."""


def text(*parts: str | tuple[str, int]) -> Callable[[Path], None]:
    """A file of these parts, of which a pair is a text and how often it repeats."""

    def write(path: Path) -> None:
        with open(path, "w") as file:
            for part in parts:
                file.write(part if isinstance(part, str) else part[0] * part[1])

    return write


def classes(count: int) -> Callable[[Path], None]:
    return lambda path: path.write_text("x,y\n" + "".join(f"{n % 97},class {n % count}\n" for n in range(4 * count)))


def anchors(first: str, later: str) -> str:
    """Ten levels, each of which names the one before it ten times."""
    lines = [f"a{n}: &a{n} " + later.format(", ".join([f"*a{n - 1}"] * 10)) for n in range(1, 10)]
    return "\n".join([f"a0: &a0 {first}", *lines])


def gzip_bomb(path: Path) -> None:
    path.write_bytes(gzip.compress(b"x,y\n") + gzip.compress(b"1234,567\n" * 2**23) * 56)


def workbook(path: Path, rows: Iterable[bytes], shared: bytes = b"x") -> None:
    """An xlsx file with this XML for its rows, and one shared string."""
    empty = io.BytesIO()
    openpyxl.Workbook().save(empty)
    with zipfile.ZipFile(empty) as parts, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in set(parts.namelist()) - {_SHEET, "xl/sharedStrings.xml"}:
            archive.writestr(name, parts.read(name))
        archive.writestr("xl/sharedStrings.xml", b"<sst %s><si><t>%s</t></si></sst>" % (_SPREADSHEET, shared))
        with archive.open(_SHEET, "w", force_zip64=True) as sheet:
            sheet.write(b"<worksheet %s><sheetData>" % _SPREADSHEET)
            sheet.writelines(rows)
            sheet.write(b"</sheetData></worksheet>")


def zeros(path: Path, open_writer: Callable[[Path, pa.Schema], pq.ParquetWriter]) -> None:
    table = pa.table({"y": np.zeros(10**7, np.int8)})
    with open_writer(path, table.schema) as writer:
        for _ in range(30):
            writer.write(table)


def orc_writer(path: Path, schema: pa.Schema) -> pyarrow.orc.ORCWriter:
    return pyarrow.orc.ORCWriter(path, compression="zstd")


def parquet_dictionary(path: Path) -> None:
    column = pa.DictionaryArray.from_arrays(np.zeros(200_000, np.int32), ["x" * 2**20])
    table = pa.table({"x": column, "y": np.arange(len(column)) % 2})
    pq.write_table(table, path, compression="zstd", store_schema=False, dictionary_pagesize_limit=2**22)


def arrow_batch(path: Path) -> None:
    table = pa.table({"x": np.zeros(3 * 10**8, np.int32), "y": np.zeros(3 * 10**8, np.int32)})
    with pa.ipc.new_file(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write(table)


def avro_block(path: Path) -> None:
    """One record whose one block inflates to 2 GiB."""
    fields = [{"name": "x", "type": "long"}, {"name": "y", "type": "long"}]
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    piece = deflater.compress(bytes(2**24)) + deflater.flush(zlib.Z_FULL_FLUSH)
    with open(path, "wb") as file:
        fastavro.writer(
            file, {"type": "record", "name": "r", "fields": fields}, [], "deflate", sync_marker=bytes(range(16))
        )
        fastavro.schemaless_writer(file, "long", 1)
        fastavro.schemaless_writer(file, "bytes", piece * 128 + deflater.flush())
        file.write(bytes(range(16)))


def hdf5(path: Path, shape: tuple[int, ...], chunks: tuple[int, ...], filler: int = 0) -> None:
    """An array that was never written. `filler` bytes beside it raise what the file may unpack to."""
    with h5py.File(path, "w") as file:
        file.create_dataset("y", shape, "u1", chunks=chunks, maxshape=(None,) * len(shape))
    with open(path, "ab") as file:
        file.write(bytes(filler))


def npz_shape(path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive, archive.open("y.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})


def wide_parquet(path: Path) -> None:
    pq.write_table(pa.table([pa.array([1])] * len(_NAMES), _NAMES), path)


def far_time(path: Path) -> None:
    table = pa.table({"x": pa.array([0, 2**62], pa.timestamp("s")), "y": [0, 1]})
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write(table)


_SMALL = text("x,y\n", ("1,0\n2,1\n", 20))
_NAMES = [f"c{n}" for n in range(50_000)] + ["y"]
_NUMBERS = b"<row>" + b"<c><v>1</v></c>" * 10 + b"</row>"
_CORNERS = b'<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'

CASES = [
    Case(
        "a pipeline file of 200 MB",
        "larger than 4 MiB",
        lambda path: text(("# a\n", _CELL // 4))(path.with_name(PIPELINE)),
    ),
    Case("ten levels of anchors", "500,000 values", _SMALL, anchors("[x]", "[{}]")),
    Case("ten levels of merge keys", "500,000 values", _SMALL, anchors("{x: 1}", "{{<<: [{}]}}")),
    Case("settings nested 5,000 deep", "64 levels", _SMALL, "params: " + "[" * 5000 + "]" * 5000),
    Case("SQL of 300,000 characters", "limit is 200,000", _SMALL, "  where: x in (" + "10," * 100_000 + "1)"),
    Case("SQL nested 5,000 deep", "300 levels", _SMALL, "  where: " + "abs(" * 5000 + "x" + ")" * 5000 + " > 0"),
    Case("30 macros in one another", "10,000 times", _SMALL, "  where: " + "nullif(" * 30 + "x" + ", 1)" * 30),
    Case("50,001 columns of CSV", "limit is 50,000", text(",".join(_NAMES), "\n", ("1," * 50_000 + "1\n", 20))),
    Case("50,001 columns of JSON", "limit is 50,000", text((json.dumps(dict.fromkeys(_NAMES, 1)) + "\n", 20))),
    Case(
        "50,001 columns of Parquet",
        "limit is 50,000",
        wide_parquet,
    ),
    Case("JSON nested 100,000 deep", "32 levels", text(('{"y":', 100_000), "1", ("}", 100_000))),
    Case("a CSV cell of 200 MB", "64 MiB", text("x,y\n", ("1,a\n", 400_000), "1,", ("a", _CELL), "\n2,b\n")),
    Case("a JSON Lines cell of 200 MB", "64 MiB", text(('{"x":1,"y":"a"}\n', 9), '{"y":"', ("a", _CELL), '"}\n')),
    Case(
        "an XML cell of 200 MB",
        "64 MiB",
        text("<r>", ("<a><x>1</x><y>a</y></a>", 9), "<a><y>", ("a", _CELL), "</y></a></r>"),
    ),
    Case(
        "a JSON object of 1.2 GB", "1 GiB", text('{"rows":[', *[('{"x":12345,"y":"abcdefghijk"},', 10**6)] * 40, "{}]}")
    ),
    Case("a TFRecord of 1 TiB", "1 GiB", lambda path: path.write_bytes(framing.header(2**40) + bytes(100))),
    Case("a row of tensors of 2 GiB", "a row of", partial(hdf5, shape=(1, 2**31), chunks=(1, 2**20), filler=2**23)),
    Case("8 MB of gzip that hold 4 GB", "500 times its size", gzip_bomb),
    Case("a Parquet dictionary of one long text", "500 times its size", parquet_dictionary),
    Case("an Avro block of 2 GiB", "500 times its size", avro_block),
    Case("an npz file that declares 8 TB", "500 times its size", npz_shape),
    Case("an HDF5 chunk of 2 GiB", "one chunk", partial(hdf5, shape=(10,), chunks=(2**31,))),
    Case("300 million equal rows of Parquet", "rows or more", partial(zeros, open_writer=pq.ParquetWriter)),
    Case("300 million equal rows of ORC", "rows or more", partial(zeros, open_writer=orc_writer)),
    Case("an Arrow batch of 300 million equal rows", "rows or more", arrow_batch),
    Case(
        "a workbook with 2 GB of XML",
        "limit for a workbook",
        partial(workbook, rows=itertools.repeat(_NUMBERS * 10**4, 1250)),
    ),
    Case(
        "a workbook that repeats one long text",
        "to load",
        partial(workbook, rows=[b'<row><c t="s"><v>0</v></c></row>' * 200_000], shared=b"x" * 32_000),
    ),
    Case("a sheet with a cell at XFD1048576", "100,000,000 cells", partial(workbook, rows=[_CORNERS])),
    Case("a time 146 billion years away", "292,000 years", far_time),
    Case("60,000 classes", "limit is 50,000", classes(60_000)),
    Case("50,000 classes for gbdt", "2,000 classes", classes(50_000), "train: {model: gbdt}"),
]
