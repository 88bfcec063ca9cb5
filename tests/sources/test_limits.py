"""Each limit refuses by name. Those on bytes are lowered here, so that the fixtures stay small."""

import gzip
import json
import pickle
import zipfile

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.formats import example, npy_bytes, write_records

from shardline import InputError
from shardline.tables import limits


def test_columns(convert):
    names = [f"c{n}" for n in range(limits.COLUMNS + 1)]
    for text in (",".join(names) + "\n", json.dumps([dict.fromkeys(names, 1)])):
        with pytest.raises(InputError, match="has 50,001 columns, and the limit is 50,000"):
            convert(text)


def test_nesting(convert, tmp_path):
    deep = 1
    for _ in range(40):
        deep = {"a": deep}
    pq.write_table(pa.table({"a": [deep]}), tmp_path / "t")
    endless = '{"a":' * 100_000 + "1" + "}" * 100_000
    for content in (tmp_path / "t", json.dumps(deep), endless, f"{endless}\n" * 2, "<a>" * 40 + "</a>" * 40):
        with pytest.raises(InputError, match="nested more than 32 levels"):
            convert(content)


def test_the_size_of_a_row(convert, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "TEXT_ROW", 2**20)
    monkeypatch.setattr(limits, "RECORD", 2**20)
    monkeypatch.setattr("shardline.formats.csv.reader._BLOCK", 2**20)
    monkeypatch.setattr("shardline.formats.documents.reader.BLOCK", 2**20)
    long = "x" * 5 * 2**20
    np.savez(tmp_path / "t.npz", x=np.ones((1, 2**18)))
    for content, options in (
        ("a,b\n" + "1,2\n" * 30 + f"1,{long}\n", {}),
        ('{"a": "x"}\n' * 5 + f'{{"a": "{long}"}}\n', {}),
        (f'[{{"a": "{long}"}}]', {}),
        (f"<?xml version='1.0'?><r><a><b>{long}</b></a></r>", {"records": "a"}),
        (write_records([example({"a": long})], tmp_path / "t"), {}),
        (tmp_path / "t.npz", {}),
    ):
        with pytest.raises(InputError, match="than 1 MiB"):
            convert(content, **options)


def test_the_unpacked_size(convert, monkeypatch, tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.create_dataset("never written", (10**12,), "f4", chunks=(1000,))
    with pytest.raises(InputError, match="unpacks to more than 1 GiB and more than 500 times its size"):
        convert(tmp_path / "t.h5")
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED", 2**20)
    data = b"a,b\n" + b"1,2\n" * 10**6
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", data)
    for content in (gzip.compress(data), tmp_path / "t.zip"):
        with pytest.raises(InputError, match="unpacks to more than"):
            convert(content)


def test_a_stray_cell_far_out_in_a_sheet(convert, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="reaches XFD1048576; the limit is 100,000,000 cells"):
        convert(tmp_path / "t.xlsx")


def test_no_pickle_is_loaded(convert, tmp_path):
    objects = np.array([{"a": 1}, None])
    np.savez(tmp_path / "t.npz", n=[1, 2], objects=objects)
    for content in (pickle.dumps({"a": [1]}), npy_bytes(objects), tmp_path / "t.npz"):
        with pytest.raises(InputError, match="pickle.* never loaded"):
            convert(content)
    assert convert(tmp_path / "t.npz", variables="n").to_pydict() == {"n": [1, 2]}


def test_a_file_never_brings_in_another(convert, tmp_path):
    (other := tmp_path / "other.txt").write_text("words")
    for doctype in ('[<!ENTITY e "x">]', f'[<!ENTITY e SYSTEM "{other.as_uri()}">]', f'SYSTEM "{other.as_uri()}"'):
        with pytest.raises(InputError, match="the XML entity 'e' is never resolved"):
            convert(f"<!DOCTYPE r {doctype}><r><a><b>&e;</b></a></r>")
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.create_dataset("a", (5,), "u1", external=[(str(other), 0, 5)])
    with pytest.raises(InputError, match="its values are in other files"):
        convert(tmp_path / "t.h5")
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["a"] = h5py.ExternalLink(str(other), "/")
    with pytest.raises(InputError, match="links 'a' to another file"):
        convert(tmp_path / "t.h5")
