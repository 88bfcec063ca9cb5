"""What holds for every file format."""

import bz2
import gzip
import lzma
import pickle
import zipfile

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from support.formats import SAVERS, read

from shardline import InputError
from shardline.formats.base import FILE_FORMATS
from shardline.sources.reader import Reader
from shardline.spec.source import SourceSettings

TABLE = pa.table(
    {
        "city": [[None, "Zürich", "a, b", "東京"][n % 4] for n in range(200)],
        "n": range(-100, 100),
        "x": [None if n % 7 == 3 else n / 4 for n in range(200)],
    }
)
ROWS = TABLE.to_pydict()


@pytest.fixture(params=[save for savers in SAVERS.values() for save in savers], ids=lambda save: save.__name__)
def save(request, tmp_path):
    """Saves a table under a name that does not tell its format."""

    def saved(table=TABLE, name="data"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        request.param(table, path)
        return path

    saved.name = request.param.__name__
    return saved


def test_every_format_has_a_fixture():
    assert set(FILE_FORMATS) == set(SAVERS)


def test_the_content_tells_the_format_and_the_partitions_change_nothing(save):
    assert read(path := save()).to_pydict() == ROWS
    assert read(path, partition_size=700).to_pydict() == ROWS


def test_a_compressed_or_remote_file_gives_the_same_rows(save, tmp_path):
    data = save().read_bytes()
    for pack in (gzip.compress, bz2.compress, lzma.compress, lambda data: pa.compress(data, "zstd", asbytes=True)):
        (tmp_path / "packed").write_bytes(pack(data))
        assert read(tmp_path / "packed").to_pydict() == ROWS
    with zipfile.ZipFile(tmp_path / "zipped", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("folder/data", data)
    assert read(tmp_path / "zipped").to_pydict() == ROWS
    fsspec.filesystem("memory").pipe_file("/contract/data", data)
    assert read("memory://contract/data").to_pydict() == ROWS


def test_a_folder_is_matched_by_name_and_takes_the_settings(save, convert, tmp_path):
    save(TABLE[:120], "parts/part=1/a")
    save(TABLE[120:].select(["x", "n", "city"]), "parts/part=2/a")
    (tmp_path / "parts/_SUCCESS").touch()
    settings = {"select": ["n", "city", "part"], "types": {"n": "string"}, "null_values": ["a, b"], "where": "n <> '5'"}
    assert convert(tmp_path / "parts", **settings).to_pylist() == [
        {"city": None if row["city"] == "a, b" else row["city"], "n": str(row["n"]), "part": 1 + (row["n"] >= 20)}
        for row in TABLE.to_pylist()
        if row["n"] != 5
    ]
    assert convert.result.dropped == {"filtered": 1, "rejected": 0}


def test_a_source_travels_without_its_list_of_files_and_notices_a_change(save):
    reader = Reader.open(SourceSettings(uri=str(path := save())), {})
    assert not hasattr(pickle.loads(pickle.dumps(reader)).source, "files")
    before = reader.source.fingerprint(), [partition.identity for partition in reader.source.partitions()]
    save(TABLE[::-1])
    source = Reader.open(SourceSettings(uri=str(path)), {}).source
    assert source.fingerprint() != before[0]
    assert not [partition for partition in source.partitions() if partition.identity in before[1]]


def test_a_cut_file_is_refused_by_name(save, convert):
    data = save().read_bytes()
    cut = data[: data.rindex(b'"', 0, -3)] if save.name in ("csv", "tsv") else data[: len(data) * 2 // 3 + 1]
    with pytest.raises(InputError, match="broken"):
        convert(cut, "broken")


def test_damage_is_never_a_crash(save, tmp_path):
    data, random, refused = save(TABLE[:20]).read_bytes(), np.random.default_rng(0), 0
    # These libraries may abort the process on a damaged file, which no caller can catch.
    for _ in range(0 if save.name in ("xls", "hdf5", "netcdf4") else 25):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[random.integers(len(data), size=3)] = random.integers(256, size=3)
        (tmp_path / "damaged").write_bytes(damaged.tobytes())
        try:
            read(tmp_path / "damaged")
        except (InputError, AssertionError):  # The second is for rejected rows.
            refused += 1
    (tmp_path / "damaged").write_bytes(data[:12] + bytes(len(data)))
    with pytest.raises(InputError):
        read(tmp_path / "damaged")
