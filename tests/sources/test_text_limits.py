"""Text, documents and workbooks past a limit are refused before the work is done that the limit is to spare."""

import bz2
import gzip
import io
import lzma
import re
import zipfile

import pyarrow as pa
import pytest
import xlwt
from support.formats import workbook

from shardline import InputError
from shardline.formats.csv.blocks import BlockReader, EndlessRow
from shardline.formats.json import values
from shardline.source_files.listing import list_files
from shardline.tables import limits

MIB = 2**20
PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}
TOO_LARGE_TO_LOAD = "has a sheet that takes more than 512 MiB"


@pytest.mark.parametrize("codec", PACKERS)
@pytest.mark.parametrize("unit", [b"1,2\n", b"xxxx"])
def test_a_stream_of_four_gigabytes_is_refused_before_its_reader_has_eight_megabytes(
    tmp_path, monkeypatch, codec, unit
):
    monkeypatch.setattr(limits, "UNPACKED_SAMPLE", 16 * MIB)
    (tmp_path / "data").write_bytes(PACKERS[codec](unit * MIB) * 1024)
    (file,) = list_files(str(tmp_path / "data"))
    with file.open() as stream:
        with pytest.raises(InputError, match="at the rate of its first 16 MiB, unpacks to more than 1 GiB"):
            list(iter(lambda: len(stream.read(MIB)), 0))
        assert stream.tell() < 8 * MIB


def test_a_dense_stream_within_the_limit_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_SAMPLE", 16 * MIB)
    (tmp_path / "data").write_bytes(gzip.compress(b"1,2\n" * MIB) * 10)
    (file,) = list_files(str(tmp_path / "data"))
    with file.open() as stream:
        assert stream.read() == b"1,2\n" * 10 * MIB


@pytest.mark.parametrize("cell", [b"x" * 9 * MIB, b'"' + b'say ""hi""\n' * MIB + b'"'], ids=["bare", "quoted"])
def test_no_more_of_a_long_row_is_read_than_the_limit(monkeypatch, cell):
    monkeypatch.setattr(limits, "TEXT_ROW", MIB)
    stream = io.BytesIO(b"1,a\n2," + cell + b"\n3,b\n")
    with pytest.raises(EndlessRow) as refusal:
        BlockReader(stream, ",", 0).take(100)
    assert refusal.value.lines == 1
    assert stream.tell() < 1.1 * MIB


@pytest.mark.parametrize("row", ["1,{}\n", '1,"{}"\n', '{{"a": "{}"}}\n'])
def test_the_limit_on_a_row_is_the_same_in_every_partition(convert, monkeypatch, row):
    monkeypatch.setattr(limits, "TEXT_ROW", 2 * MIB)
    monkeypatch.setattr("shardline.formats.csv.reader._BLOCK", MIB)
    monkeypatch.setattr("shardline.formats.documents.reader.BLOCK", MIB)
    before = row.format("x" * 1000) * 1500
    for size in ("300KB", "32MB"):
        assert len(convert(before + row.format("x" * (2 * MIB - 20)), header=False, partition_size=size)) == 1501
        with pytest.raises(InputError, match="line 1501: .* 2 MiB"):
            convert(before + row.format("x" * 2 * MIB), header=False, partition_size=size)


def test_a_long_json_string_is_refused_with_its_line(convert, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_ROW", 2 * MIB)
    with pytest.raises(InputError, match="line 2: a string is longer than 2 MiB"):
        convert('[{"a": "x"},\n{"a": "' + "x" * 9 * MIB + '"}]', "data")


def test_json_objects_are_measured_by_the_braces_outside_their_strings(monkeypatch):
    monkeypatch.setattr(limits, "RECORD", 200)
    monkeypatch.setattr(values, "_CHUNK", 7)
    records = rb'{"a": "{{ \" {", "b": "\\", "c": {"d": 1}},' * 100
    values.check_object_sizes(io.BytesIO(b"[" + records + b"{}]"), "many small")
    stream = io.BytesIO(b'{"rows": [' + records.replace(b"{{", b"}}") + b"{}]}")
    with pytest.raises(InputError, match="has a JSON object of more than"):
        values.check_object_sizes(stream, "one large")
    assert stream.tell() < 250


@pytest.mark.parametrize(
    "record", ["<a>" + "<b>1</b>" * MIB + "</a>", f"<a b='{'x' * 8 * MIB}'/>"], ids=["children", "attribute"]
)
def test_a_long_xml_record_is_refused_with_its_line(convert, monkeypatch, record):
    monkeypatch.setattr(limits, "TEXT_ROW", MIB)
    with pytest.raises(InputError, match="line 2: a record is longer than 1 MiB"):
        convert(f"<?xml version='1.0'?><r>\n<a b='1'/>{record}</r>", "data", records="a")


def test_a_long_xml_record_within_the_limit_is_read(convert):
    text = "x" * 5 * MIB
    table = convert(f"<r xmlns:n='urn:n'><n:a><b>{text}</b></n:a ><n:a><b>y</b></n:a></r>", "data.xml", records="a")
    assert table["b"].to_pylist() == [text, "y"]


def test_a_line_of_millions_of_cells(convert):
    with pytest.raises(InputError, match="has 3,000,001 columns"):
        convert("1," * 3_000_000 + "1\n")


def with_sheet(path, chunks):
    """A workbook whose sheet holds this XML."""
    workbook({"data": [["a", "b"]]}, path.with_suffix(".base"))
    with (
        zipfile.ZipFile(path.with_suffix(".base")) as base,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name in base.namelist():
            before, *after = re.split(b"(?<=<sheetData>).*(?=</sheetData>)", base.read(name))
            with archive.open(name, "w") as part:
                part.writelines([before, *chunks, *after] if after else [before])
    return path


def test_a_workbook_with_too_much_xml(convert, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "WORKBOOK_XML", MIB)
    with pytest.raises(InputError, match="unpacks to more than 1 MiB and more than 100 times its size"):
        convert(with_sheet(tmp_path / "t.xlsx", [b"<row><c><v>1</v></c></row>" * 200_000]))


def test_a_sheet_that_is_mostly_a_gap(convert, tmp_path):
    corners = b'<row><c r="A1"><v>1</v></c><c r="BZ1000000"><v>1</v></c></row>'
    with pytest.raises(InputError, match=TOO_LARGE_TO_LOAD):
        convert(with_sheet(tmp_path / "t.xlsx", [corners]))


def test_a_long_string_that_many_cells_share(convert, tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    text = "x" * 32_000
    for number in range(20_000):
        sheet.write(number, 0, text)
    book.save(tmp_path / "t.xls")
    with pytest.raises(InputError, match=TOO_LARGE_TO_LOAD):
        convert(tmp_path / "t.xls")


def test_a_cell_that_an_ods_sheet_repeats(convert, tmp_path):
    cell = '<table:table-cell table:number-columns-repeated="1000" office:value-type="float" office:value="1"/>'
    row = f'<table:table-row table:number-rows-repeated="90000">{cell}</table:table-row>'
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="data">{row}</table:table>')
    with pytest.raises(InputError, match=TOO_LARGE_TO_LOAD):
        convert(tmp_path / "t.ods")
