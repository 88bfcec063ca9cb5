"""Small binary files that stand for vast tables. The limit is lowered to 1 MiB, so that the fixtures stay small."""

import fastavro
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from shardline import InputError
from shardline.tables import limits

LONG = "x" * 2**16


@pytest.fixture(autouse=True)
def lowered(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED", 2**20)


def write_avro(path, kind, values, codec):
    schema = {"type": "record", "name": "r", "fields": [{"name": "a", "type": kind}]}
    with open(path, "wb") as file:
        fastavro.writer(file, schema, ({"a": value} for value in values), codec, sync_interval=2**30)


def test_rows_that_take_no_room(convert, tmp_path):
    table = pa.table({"a": np.zeros(10**6, np.int8)})
    pq.write_table(table, tmp_path / "parquet")
    pyarrow.orc.write_table(table, tmp_path / "orc", compression="zstd")
    pyarrow.feather.write_feather(table, tmp_path / "feather", "zstd", chunksize=10**6)
    with pa.ipc.new_stream(tmp_path / "stream", pa.schema({"a": pa.null()})) as writer:
        writer.write(pa.table({"a": pa.nulls(10**6)}))
    write_avro(tmp_path / "avro", "null", [None] * 10**6, "null")
    with h5py.File(tmp_path / "hdf5", "w") as file:
        file.create_dataset("a", (10**6,), "u1", chunks=(1000,))
    for name in ("parquet", "orc", "feather", "stream", "avro", "hdf5"):
        with pytest.raises(InputError, match=f"{name} has 1,000,000 rows or more in .* bytes, and the limit"):
            convert(tmp_path / name)


@pytest.mark.parametrize("codec", ["deflate", "bzip2", "xz", "zstandard"])
def test_an_avro_block(convert, tmp_path, codec):
    write_avro(tmp_path / "t", "string", [LONG] * 100, codec)
    with pytest.raises(InputError, match="unpacks to more than 1 MiB"):
        convert(tmp_path / "t")
    write_avro(tmp_path / "t", "string", [LONG] * 10, codec)
    assert convert(tmp_path / "t")["a"].to_pylist() == [LONG] * 10


@pytest.mark.parametrize("dictionary", [True, False])
@pytest.mark.parametrize(
    "value", [LONG, LONG.encode(), [LONG], {"b": LONG}, [0] * 2**15], ids=lambda v: type(v).__name__
)
def test_parquet_values_that_repeat(convert, tmp_path, value, dictionary):
    pq.write_table(pa.table({"a": [value] * 100}), tmp_path / "t", compression="zstd", use_dictionary=dictionary)
    with pytest.raises(InputError, match="unpacks to more than 1 MiB"):
        convert(tmp_path / "t")


def test_one_long_text_among_short_ones_is_no_bomb(convert, tmp_path):
    texts = ["a"] * 5000 + [LONG, None] + ["b"] * 5000
    pq.write_table(pa.table({"a": texts}), tmp_path / "t", compression="zstd")
    assert convert(tmp_path / "t")["a"].to_pylist() == texts


def test_arrow_batches_and_an_hdf5_chunk(convert, tmp_path):
    pyarrow.feather.write_feather(pa.table({"a": [LONG] * 100}), tmp_path / "t", "zstd")
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.create_dataset("a", (10,), "u1", maxshape=(None,), chunks=(2**22,))
    for name in ("t", "t.h5"):
        with pytest.raises(InputError, match="unpacks to more than 1 MiB"):
            convert(tmp_path / name)
