"""The promises of store/files.py, on real object stores."""

import os
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from shardline.store import files

MIB = 2**20


def other_client(uri):
    """A client that shares no cache with ours, as another machine would have."""
    return fsspec.filesystem(uri.partition("://")[0], skip_instance_cache=True, use_listings_cache=False)


@pytest.mark.parametrize("size", [0, 1, 256 * 1024, 20 * MIB + 1])
def test_a_streamed_file_reads_back(bucket, size):
    data = os.urandom(size)
    with files.open_to_write(f"{bucket}/a/file") as writer:
        for start in range(0, size, 3 * MIB):
            writer.write(data[start : start + 3 * MIB])
    assert other_client(bucket).cat_file(f"{bucket}/a/file") == data
    assert files.copy(f"{bucket}/a/file", f"{bucket}/b") == writer.written
    assert files.checksum(f"{bucket}/b") == writer.written.xxh128


# The GCS emulator cannot cancel an upload that has begun, and gcsfs asks it again for half a minute.
@pytest.mark.parametrize(("bucket", "size"), [("s3", 10), ("s3", 60 * MIB), ("gcs", 10)], indirect=["bucket"])
def test_an_aborted_upload_leaves_the_old_file(bucket, size):
    files.write(f"{bucket}/file", b"old")

    def fail_half_way():
        with files.open_to_write(f"{bucket}/file") as writer:
            writer.write(bytes(size))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_half_way()
    assert files.read(f"{bucket}/file") == b"old"
    if bucket.startswith("s3"):  # Parts that are left behind are billed.
        assert other_client(bucket).list_multipart_uploads(bucket.removeprefix("s3://")) == []


def test_create_keeps_the_first_file(bucket):
    assert [files.create(f"{bucket}/pointer", content) for content in (b"first", b"second")] == [True, False]
    assert files.read(f"{bucket}/pointer") == b"first"


def test_one_of_many_racing_creators_wins(s3):
    """Only on MinIO: the GCS emulator ignores the precondition that makes this atomic."""
    for race in range(5):
        uri = f"{s3}/pointer-{race}"
        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(files.create, [uri] * 8, [b"%d" % n for n in range(8)]))
        assert won.count(True) == 1
        assert files.read(uri) == b"%d" % won.index(True)


def test_what_another_machine_writes_is_seen_at_once(bucket):
    files.write(f"{bucket}/folder/a", b"short")
    fs, path = files.locate(f"{bucket}/folder")
    fs.ls(path)
    other = other_client(bucket)
    other.pipe_file(f"{bucket}/folder/a", b"much longer")
    other.pipe_file(f"{bucket}/folder/b", b"new")
    assert files.read(f"{bucket}/folder/a", 5, 11) == b"longer"
    with files.open_to_read(f"{bucket}/folder/b") as stream:
        assert stream.read() == b"new"
    assert files.sizes(f"{bucket}/folder") == {"a": 11, "b": 3}
    other.rm_file(f"{bucket}/folder/b")
    assert not files.exists(f"{bucket}/folder/b")
    assert files.read_json(f"{bucket}/folder/b") is None


def test_a_folder_is_not_a_prefix_or_a_glob(bucket):
    for name in ("run/a", "run/deep/b", "run-2/c", "r[u]n/d"):
        files.write(f"{bucket}/{name}", b"x")
    assert files.sizes(f"{bucket}/run") == {"a": 1, "deep/b": 1}
    files.remove(f"{bucket}/r[u]n")
    assert set(files.sizes(bucket)) == {"run/a", "run/deep/b", "run-2/c"}
    files.remove(f"{bucket}/run")
    files.remove(f"{bucket}/run-2/c")
    files.remove(f"{bucket}/never-there")
    assert files.sizes(bucket) == {}
