"""Small files are read as one, and give what they would give one by one."""

import gzip
import json
import pickle
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.counted_store import counted_uri, requests
from support.data import read_splits

import shardline
from shardline.source_files.listing import list_files
from shardline.sources.reader import Reader
from shardline.spec.source import SourceSettings

MANY = 300


def write_all(folder, contents):
    for name, content in contents.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content)
    return folder


def numbered(contents, extension):
    return {f"{number:03d}.{extension}": content for number, content in enumerate(contents)}


def ingest(folder, root, **source):
    pipeline = {"name": "small", "source": {"uri": str(folder), **source}, "label": "y"}
    step = shardline.run(pipeline, root=str(root), until="ingest").steps["ingest"]
    rejected_file = Path(step.uri, "rejected.jsonl")
    lines = rejected_file.read_text().splitlines() if rejected_file.exists() else []
    return {
        "rows": {split: table.to_pylist() for split, table in read_splits(step.uri).items()},
        "columns": step.manifest.details["columns"],
        "dropped": step.manifest.dropped,
        "notices": step.manifest.notices,
        "rejected": [json.loads(line) for line in lines],
    }


def places(ingested, unit):
    return [(Path(row["source"]).name, row[unit]) for row in ingested["rejected"]]


def run_lengths(folder, **source):
    reader = Reader.open(SourceSettings(uri=str(folder), **source), {})
    return [len(joined.members) for joined in reader.joined(reader.source.partitions())]


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    """Ingest a few files one by one, and then as if they were among many. Both must give the same."""

    def run(folder, **source):
        alone = ingest(folder, tmp_path / "alone", **source)
        monkeypatch.setattr("shardline.sources.landing_tasks._MOST_UNBUNDLED", 0)
        monkeypatch.setattr("shardline.sources.landing_tasks._USUAL_BUNDLE_OF_TINY_FILES", 2**90)
        together = ingest(folder, tmp_path / "together", **source)
        assert together == alone
        return together

    return run


def test_csv_files_keep_their_own_lines_footers_and_remarks(tmp_path, both_ways):
    contents = [
        b"x,note,y\n1,a,0\n2,b,1\n",
        b"x,note,y\n3,no line end,0",
        b"x,note,y\r\n4,c,1\r\n\r\nshort\r\n,,\r\n",
        b"x,note,y\r5,d,0\rshort\r",
        b'\xef\xbb\xbfx,note,y\n6,"two\nlines",1\nshort\n',
        b"x,note,y\n",
        gzip.compress(b"x,note,y\n7,packed,0\n8,e,1,long\n"),
        b"A title\n\nx,note,y\n9,f,1\nshort\n10,g,0\n11,h,0\n",
        b"x,note,y\n12,i,1\n13,j,0\nTotal,,1\n",
        b'x,note,y\n14,5" nail,1\n',
        b"y,note,x\n0,other order,15\n",
        b"x,note,y\nkg,,m\n16,k,1\n17,l,0\n",
        b"x,note,y\n18,Z\xfcrich,1\n",
        b"x,note,y\n19,m,0\n  ",
        b"x,note,y\n20,n,1\nword,o,0\n",
        b"x,note,y\n21,p,0\n-1,filtered,1\n",
    ]
    folder = write_all(tmp_path / "source", numbered(contents, "csv"))
    settings = {"max_bad_rows": 9, "types": {"x": "int"}, "where": "x > 0"}
    assert run_lengths(folder, **settings) == [8, 1, 1, 1, 1, 1, 1, 2]
    ingested = both_ways(folder, **settings)
    expected = [("002.csv", 4), ("003.csv", 3), ("004.csv", 4), ("006.csv", 3), ("007.csv", 5), ("014.csv", 3)]
    assert places(ingested, "line") == expected


def test_json_lines_keep_their_own_lines(tmp_path, both_ways):
    contents = [
        b'{"x": 1, "y": 0}\n{"x": 2, "y": 1}\n',
        b'{"x": 3, "y": 0}',
        b'\xef\xbb\xbf{"x": 4, "y": 1}\r\n\r\n{"x": \r\n{"x": 5, "y": 1}\r\n',
        gzip.compress(b'{"x": 6, "y": 0, "late": "a"}\n{"x": "word", "y": 1}\n'),
    ]
    folder = write_all(tmp_path / "source", numbered(contents, "jsonl"))
    settings = {"max_bad_rows": 9, "types": {"x": "int"}}
    assert run_lengths(folder, **settings) == [4]
    assert places(both_ways(folder, **settings), "line") == [("002.jsonl", 3), ("003.jsonl", 2)]


def test_parquet_files_keep_their_own_rows_and_folders(tmp_path, both_ways):
    contents = {
        "day=1/a.parquet": pa.table({"x": ["1", "2"], "y": [0, 1]}),
        "day=2/b.parquet": pa.table({"x": ["3", "word", "4"], "y": [0, 1, 1]}),
        "day=3/c.parquet": pa.table({"x": ["word", "5"], "y": [1, 0]}),
        "day=4/d.parquet": pa.table({"y": pa.array([1], pa.int8()), "x": ["6"]}),
    }
    folder = write_all(tmp_path / "source", contents)
    settings = {"max_bad_rows": 9, "types": {"x": "int"}}
    assert run_lengths(folder, **settings) == [3, 1]
    ingested = both_ways(folder, **settings)
    assert places(ingested, "row") == [("b.parquet", 2), ("c.parquet", 1)]
    days = {row["x"]: row["day"] for rows in ingested["rows"].values() for row in rows}
    assert days == {1: 1, 2: 1, 3: 2, 4: 2, 5: 3, 6: 4}


def test_categories_that_outgrow_their_index_when_joined(tmp_path, both_ways):
    narrow = pa.dictionary(pa.int8(), pa.string())
    kinds = [pa.array([f"{file}-{row}" for row in range(100)], narrow) for file in range(3)]
    tables = [pa.table({"kind": of_file, "y": [0, 1] * 50}) for of_file in kinds]
    ingested = both_ways(write_all(tmp_path / "source", numbered(tables, "parquet")))
    assert len({row["kind"] for rows in ingested["rows"].values() for row in rows}) == 300


def plain_file(extension, number):
    if extension == "csv":
        return f"x,y\n{number},0\n{number},1\n".encode()
    if extension == "jsonl":
        return f'{{"x": {number}, "y": 0}}\n{{"x": {number}, "y": 1}}\n'.encode()
    return pa.table({"x": [number, number], "y": [0, 1]})


def many_files(folder, extension, odd_ones):
    contents = [odd_ones.get(number, plain_file(extension, number)) for number in range(MANY)]
    return write_all(folder, numbered(contents, extension))


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_a_late_file_widens_a_type_and_each_file_is_read_once(tmp_path, extension):
    folder = many_files(tmp_path / "source", extension, {290: plain_file(extension, 0.5)})
    with requests() as made:
        ingested = ingest(counted_uri(folder), tmp_path / "root")
    values = sorted(row["x"] for rows in ingested["rows"].values() for row in rows)
    assert values == sorted(2 * [0.5, *range(290), *range(291, MANY)])
    reads = Counter(request.path for request in made if request.kind == "read")
    assert {reads[str(path)] for path in sorted(folder.iterdir())[1:]} == {1}


DEEP = b'{"x": 1, "y": 0}\n{"x": ' + b"[" * 200 + b"]" * 200 + b"}\n"


@pytest.mark.parametrize(
    ("extension", "content", "message"),
    [
        ("csv", b"x,y\n1,0\nshort\n", "290.csv, line 3: the row has 1 cell"),
        ("csv", b'x,y\n1,0\n"2,1\n', "290.csv, line 3: a quote opens here and is never closed"),
        ("csv", b"x,z\n1,0\n", "290.csv does not have the columns of .*000.csv"),
        ("jsonl", b'{"x": 1, "y": 0}\n{"x"\n', "290.jsonl, line 2: the line is not a JSON object"),
        ("jsonl", DEEP, "290.jsonl is nested more than"),
        ("parquet", pa.table({"x": [1], "z": [0]}), "290.parquet does not have the columns of .*000.parquet"),
        ("parquet", b"PAR1\x15\x00cut short", "290.parquet is not a readable Parquet file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_its_own_file(tmp_path, extension, content, message):
    folder = many_files(tmp_path / "source", extension, {290: content})
    with pytest.raises(shardline.InputError, match=message):
        ingest(folder, tmp_path / "root")


def test_empty_parquet_files_may_have_any_columns_however_many_come_first(tmp_path):
    empty = pa.table({"made_up": pa.array([], pa.string())})
    for name, numbers in {"first": range(20), "late": [290]}.items():
        folder = many_files(tmp_path / name, "parquet", dict.fromkeys(numbers, empty))
        ingested = ingest(folder, tmp_path / "root")
        assert sum(map(len, ingested["rows"].values())) == 2 * (MANY - len(numbers))


def test_derive_may_use_a_field_that_only_late_parquet_files_have(tmp_path):
    tables = [pa.table({"s": [{"a": number}] * 2, "y": [0, 1]}) for number in range(MANY)]
    tables[290] = pa.table({"s": [{"a": 0, "b": 7}] * 2, "y": [0, 1]})
    folder = write_all(tmp_path / "source", numbered(tables, "parquet"))
    ingested = ingest(folder, tmp_path / "root", derive={"b": "s.b"})
    assert Counter(row["b"] for rows in ingested["rows"].values() for row in rows) == {7: 2, None: 2 * MANY - 2}


def test_a_column_that_only_late_parquet_files_fill_has_its_type_before_the_read(tmp_path):
    tables = [pa.table({"x": [1.5 if number == 290 else None]}) for number in range(MANY)]
    folder = write_all(tmp_path / "source", numbered(tables, "parquet"))
    assert Reader.open(SourceSettings(uri=str(folder)), {}).schema == tables[290].schema


def test_the_footers_of_many_small_parquet_files_are_left_to_the_tasks(tmp_path, monkeypatch):
    monkeypatch.setattr("shardline.source_files.listing._MOST_HELD_BYTES", 0)
    folder = many_files(tmp_path / "source", "parquet", {290: b"PAR1\x15\x00cut short"})
    reader = Reader.open(SourceSettings(uri=str(folder)), {})
    assert len(reader.source.partitions()) == MANY


def test_a_file_that_changes_after_it_was_listed_is_noticed(tmp_path):
    folder = many_files(tmp_path / "source", "csv", {})
    reader = Reader.open(SourceSettings(uri=str(folder)), {})
    (folder / "290.csv").write_bytes(b"x,y\n1,0\n")
    with pytest.raises(OSError, match=r"290\.csv changed while it was being read"):
        list(reader.joined(reader.source.partitions()))


def test_a_file_reaches_a_worker_without_its_bytes(tmp_path):
    content = b"x\n" + b"1\n" * 5000
    (file,) = list_files(str(write_all(tmp_path, {"a.csv": content})))
    sent = pickle.dumps(file)
    assert len(sent) < len(content) / 4
    with pickle.loads(sent).open() as stream:
        assert stream.read() == content
