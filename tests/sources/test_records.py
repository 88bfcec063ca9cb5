"""TFRecord, Avro, ORC and Petastorm, beyond the contract."""

import datetime as dt
import decimal
import io
import uuid

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import formats
from support.formats import example, feature, npy_bytes, read, write_records

from shardline import InputError
from shardline.formats.tfrecord import reader, source


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_compressed_tfrecords_and_features_with_no_kind(tmp_path, compression):
    rows = [{"n": 1, "x": [0.5, 1.5], "raw": b"\xff", "none": None}, {"n": None, "x": [2.0, 3.0], "ids": [1, -2]}]
    table = read(write_records(map(example, rows), tmp_path / "t", compression))
    assert read(tmp_path / "t", types={"never": "int"})["never"].to_pylist() == [None, None]
    assert table.to_pylist() == [dict.fromkeys(table.column_names) | row for row in rows]
    assert table.schema.types == [pa.list_(pa.int64()), pa.int64(), pa.string(), pa.binary(), pa.list_(pa.float32(), 2)]


VALUES = {"i": st.integers(-(2**63), 2**63 - 1), "f": st.floats(allow_nan=False, width=32), "s": st.text(max_size=200)}
ROW = st.fixed_dictionaries({}, optional={name: st.lists(one, max_size=3) for name, one in VALUES.items()})


@settings(max_examples=30)
@given(rows=st.lists(ROW, min_size=1, max_size=6), block=st.integers(12, 300))
def test_examples_are_read_as_protobuf_wrote_them_whatever_the_first_ones_hold(tmp_path_factory, rows, block):
    path = write_records((example(row | {"id": 0}) for row in rows), tmp_path_factory.mktemp("records") / "t")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "_SAMPLE", 12)
        patch.setattr(reader, "_BLOCK", block)
        table = read(path)
    for name in {name for row in rows for name in row}:
        lists = [row.get(name) or None for row in rows]
        scalar = all(len(one or ()) < 2 for one in lists)
        assert table[name].to_pylist() == [one[0] if one and scalar else one for one in lists]


def test_sequence_examples(tmp_path):
    from tensorflow.core.example.example_pb2 import SequenceExample

    def sequence(user, **lists):
        steps = {name: {"feature": map(feature, values)} for name, values in lists.items()}
        return SequenceExample(context={"feature": {"user": feature(user)}}, feature_lists={"feature_list": steps})

    records = [sequence("a", item=[1, None, 3], xy=[[0.5, 1.0], [2.0]]), sequence("b", item=[])]
    assert read(write_records(records, tmp_path / "t")).to_pylist() == [
        {"user": "a", "item": [1, None, 3], "xy": [[0.5, 1.0], [2.0]]},
        {"user": "b", "item": [], "xy": None},
    ]


def test_unpacked_values_and_a_length_that_looks_like_gzip(tmp_path):
    unpacked = b"\x0a\x10\x0a\x0e\x0a\x01n\x12\x09\x1a\x07\x08\x01\x08\xac\x02\x08\x03"
    assert type(example({})).FromString(unpacked) == example({"n": [1, 300, 3]})
    assert read(write_records([unpacked], tmp_path / "t")).to_pydict() == {"n": [[1, 300, 3]]}
    path = write_records([example({"s": "x" * (0x8B1F - 23)})], tmp_path / "t")
    assert path.read_bytes().startswith(b"\x1f\x8b")
    assert len(read(path)) == 1


def test_tfrecords_that_cannot_be_a_table(convert, tmp_path):
    assert read(write_records([example({"n": 1}), example({"n": 0.5})], tmp_path / "t"))["n"].to_pylist() == [1, 0.5]
    with pytest.raises(InputError, match="'n' has numbers in some records and bytes in others"):
        read(write_records([example({"n": 1}), example({"n": "a"})], tmp_path / "t"))
    with pytest.raises(InputError, match="not a tf.Example"):
        read(write_records([b"plain words"], tmp_path / "t"))
    data = write_records([example({"s": "one"}), example({"s": "two"})], tmp_path / "t").read_bytes()
    with pytest.raises(InputError, match="record 2 fails its checksum"):
        convert(data.replace(b"two", b"too"))


@pytest.mark.parametrize("codec", ["deflate", "snappy", "zstandard", "bzip2", "xz", "lz4"])
def test_avro_codecs(tmp_path, codec):
    formats.avro(table := pa.table({"n": [1, None]}), tmp_path / "t", codec)
    assert read(tmp_path / "t") == table


def test_avro_types(convert, tmp_path):
    node = {
        "type": "record",
        "name": "Node",
        "namespace": "a.b",
        "fields": [{"name": "next", "type": ["null", "Node"]}],
    }
    same = {
        "money": (
            {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
            decimal.Decimal("1" * 28 + ".25"),
        ),
        "at": ({"type": "long", "logicalType": "timestamp-millis"}, dt.datetime(1500, 1, 1, tzinfo=dt.UTC)),
        "day": (["null", {"type": "int", "logicalType": "date"}], dt.date(2026, 1, 31)),
        "colour": ({"type": "enum", "name": "Colour", "symbols": ["RED"]}, "RED"),
        "colours": ({"type": "array", "items": "Colour"}, ["RED"]),
        "number": (["long", "double"], 3),
    }
    changed = {
        "id": ({"type": "string", "logicalType": "uuid"}, uuid.UUID(int=1), str(uuid.UUID(int=1))),
        "either": ({"type": "map", "values": ["int", "string"]}, {"a": 1, "b": "x"}, [("a", "1"), ("b", "x")]),
        "chain": (node, {"next": {"next": None}}, {"next": '{"next": null}'}),
    }
    fields = [{"name": name, "type": about[0]} for name, about in (same | changed).items()]
    with open(tmp_path / "t", "wb") as file:
        row = {name: about[1] for name, about in (same | changed).items()}
        fastavro.writer(file, {"type": "record", "name": "Row", "fields": fields}, [row])
    assert convert(tmp_path / "t").to_pylist() == [{name: about[-1] for name, about in (same | changed).items()}]


def test_orc_times_never_wrap(convert, tmp_path):
    pyarrow.orc.write_table(pa.table({"n": [1], "until": [dt.datetime(9999, 12, 31)]}), tmp_path / "t")
    with pytest.raises(InputError, match="out of range"):
        convert(tmp_path / "t")
    assert convert(tmp_path / "t", select="n").to_pydict() == {"n": [1]}


def test_a_petastorm_store_is_decoded_from_its_cells_alone(convert, tmp_path):
    def png(pixels):
        Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue()

    def packed(array):
        np.savez_compressed(buffer := io.BytesIO(), arr=array)
        return buffer.getvalue()

    pixels = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    for part in (1, 2):
        table = pa.table(
            {
                "image": [png(pixels * part)],
                "matrix": [packed(np.eye(2, dtype=np.float32) * part)],
                "ragged": [npy_bytes(np.ones((part, 2), np.int16))],
                "late": pa.array([None if part == 1 else npy_bytes(np.array(["a", "b"]))], pa.binary()),
            }
        )
        (folder := tmp_path / f"store/part={part}").mkdir(parents=True)
        pq.write_table(table, folder / "0.parquet")
    described = table.schema.with_metadata({"dataset-toolkit.unischema.v1": "fails if it is ever unpickled"})
    pq.write_metadata(described, tmp_path / "store/_common_metadata")
    found = convert(tmp_path / "store")
    assert found["image"].type == pa.fixed_shape_tensor(pa.uint8(), [2, 2, 3])
    assert found.to_pydict() == {
        "image": [list(range(12)), list(range(0, 24, 2))],
        "matrix": [[1, 0, 0, 1], [2, 0, 0, 2]],
        "ragged": [[[1, 1]], [[1, 1], [1, 1]]],
        "late": [[None, None], ["a", "b"]],
        "part": [1, 2],
    }
