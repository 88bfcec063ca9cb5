"""Bytes that are not UTF-8, in a format whose types promise that they are."""

import json
import os

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather, orc

import shardline
from shardline import InputError

WORDS = ["é", "cafX", None, "tea"]
COMPLAINT = r"row 2: column 'word' has b'caf\\xe9', which is not valid UTF-8; write it again"
AVRO_TYPES = {
    "plain": "string",
    "list": {"type": "array", "items": ["null", "string"]},
    "struct": {"type": "record", "name": "Inner", "fields": [{"name": "a", "type": ["null", "string"]}]},
    "map": {"type": "map", "values": "long"},
}
COLUMNS = {
    "plain": pa.array(WORDS),
    "list": pa.array([word and [None, word] for word in WORDS]),
    "struct": pa.array([word and {"a": word} for word in WORDS]),
    "map": pa.array([word and [(word, 1)] for word in WORDS], pa.map_(pa.string(), pa.int64())),
    "large": pa.array(WORDS, pa.large_string()),
    "view": pa.array(WORDS, pa.string_view()),
    "encoded": pa.array(WORDS).dictionary_encode(),
    "list_of_views": pa.array([word and [word] for word in WORDS], pa.large_list(pa.string_view())),
    "extension": pa.array(WORDS, pa.json_()),
    "union": pa.UnionArray.from_sparse(pa.array([0, 0, 1, 0], pa.int8()), [pa.array(WORDS), pa.array([1, 2, 3, 4])]),
}
CASES = [
    *(("avro", shape) for shape in AVRO_TYPES),
    *(("orc", shape) for shape in AVRO_TYPES),
    *(("arrow", shape) for shape in COLUMNS if shape not in ("extension", "union")),
    *(("parquet", shape) for shape in COLUMNS if shape != "union"),
]


def saved(folder, format, table, shape="plain"):
    """A file of the table, in which each `cafX` has become `café` in Latin-1."""
    path = folder / f"t.{format}"
    if format == "parquet":
        pq.write_table(table, path, compression="none")
    elif format == "orc":
        orc.write_table(table, path)
    elif format == "arrow":
        feather.write_feather(table, path, compression="uncompressed")
    else:
        fields = [{"name": "n", "type": "long"}, {"name": "word", "type": ["null", AVRO_TYPES[shape]]}]
        with path.open("wb") as stream:
            records = table.to_pylist(maps_as_pydicts="strict")
            fastavro.writer(stream, {"type": "record", "name": "Row", "fields": fields}, records)
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    return path


def numbered(words):
    return pa.table({"n": range(len(words)), "word": words})


@pytest.mark.parametrize(("format", "shape"), CASES)
def test_it_makes_a_bad_row(convert, tmp_path, format, shape):
    table = numbered(COLUMNS[shape])
    path = saved(tmp_path, format, table, shape)
    with pytest.raises(InputError, match=f"t.{format}, {COMPLAINT}"):
        convert(path)

    rest = convert(path, max_bad_rows=1)
    rest.validate(full=True)
    assert rest.to_pylist() == [row for row in table.to_pylist() if row["n"] != 1]
    assert convert(path, select=["n"])["n"].to_pylist() == [0, 1, 2, 3]


@pytest.mark.parametrize("shape", ["extension", "union"])
def test_within_a_rare_type_of_an_arrow_file_it_is_an_error(convert, tmp_path, shape):
    with pytest.raises(InputError, match="t.arrow is not a readable Arrow file: in column 'word': .*UTF8"):
        convert(saved(tmp_path, "arrow", numbered(COLUMNS[shape])))


def test_a_declared_type_has_its_own_bad_rows_beside_it(convert, tmp_path):
    path = saved(tmp_path, "parquet", numbered(["1", "cafX", "x", "4"]))
    with pytest.raises(InputError, match=COMPLAINT):
        convert(path, types={"word": "int"}, max_bad_rows=1)
    assert convert(path, types={"word": "int"}, max_bad_rows=2)["word"].to_pylist() == [1, 4]


def test_it_leaves_the_dictionaries_of_batches_that_do_not_use_it(convert, tmp_path, monkeypatch):
    monkeypatch.setattr("shardline.formats.typed_files._MOST_ROWS_PER_BATCH", 7000)
    path = saved(tmp_path, "parquet", numbered(["tea"] * 20_000 + ["cafX"]))
    rest = convert(path, max_bad_rows=1, derive={"loud": "upper(word)"})
    assert rest["loud"].to_pylist() == ["TEA"] * 20_000


def test_a_frame_has_it_as_a_bad_row(convert):
    words = pa.array([b"tea", b"caf\xe9"]).view(pa.string())
    with pytest.raises(InputError, match=COMPLAINT):
        convert(numbered(words))


@pytest.mark.parametrize(("shape", "shown"), [("encoded", r"caf\xe9"), ("list", [None, r"caf\xe9"])])
def test_the_row_that_is_set_aside_shows_its_bytes(tmp_path, shape, shown):
    path = saved(tmp_path, "parquet", numbered(COLUMNS[shape]))
    shardline.convert(path, tmp_path / "out.parquet", set={"max_bad_rows": 1})
    (rejected,) = tmp_path.rglob("*rejected*")
    assert json.loads(json.loads(rejected.read_text())["content"]) == {"n": 1, "word": shown}


def test_in_the_value_of_a_folder_it_is_an_error(convert, tmp_path):
    folder = tmp_path / "parts" / os.fsdecode(b"word=caf\xe9")
    folder.mkdir(parents=True)
    (folder / "a.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=r"the folder b'word=caf\\xe9' is not valid UTF-8"):
        convert(folder.parent)


@pytest.mark.parametrize("name", ["word=caf%E9", "caf%E9=word"])
def test_in_the_escapes_of_a_folder_it_is_an_error(convert, tmp_path, name):
    folder = tmp_path / "parts" / name
    folder.mkdir(parents=True)
    (folder / "a.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=f"the %-escapes in the name of the folder '{name}' are not valid UTF-8"):
        convert(folder.parent)


@pytest.mark.parametrize("format", ["parquet", "orc", "arrow"])
@pytest.mark.parametrize("columns", [{"cafX": [1]}, {"point": [{"cafX": 1}]}])
def test_in_a_name_it_is_an_error(convert, tmp_path, format, columns):
    with pytest.raises(InputError, match=rf"t.{format} has a column or a field named b'caf\\xe9', which is not valid"):
        convert(saved(tmp_path, format, pa.table(columns)))
