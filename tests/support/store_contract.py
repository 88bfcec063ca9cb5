"""What Shardline needs of every store. A test class inherits these, and gives them a `store` fixture.

`store` is the URI of an empty folder or bucket. Results are checked through a client of the test's own.
"""

import gzip
import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardline
from shardline.source_files.listing import list_files
from shardline.spec import urls
from shardline.store import cache, files
from shardline.store.artifact import Manifest, digest
from shardline.store.cache import Attempt
from shardline.store.partitions import Marker, Result
from support import cli
from support.data import FAST, churn_pipeline, customers, write_csv
from support.training import write_shards

MIB = 2**20

_FORKED_LOADER = """
import gc, json, sys
from torch.utils.data import DataLoader
from shardline.shards import Shards

dataset = Shards(sys.argv[1]).torch_dataset("train", 16, seed=1)
epochs = [[row for features, _ in dataset for row in features["row"].tolist()]]
for _ in range(3):
    # A collection is what frees the clients that a worker has inherited.
    forked = {"num_workers": 4, "multiprocessing_context": "fork", "worker_init_fn": lambda _: gc.collect()}
    loader = DataLoader(dataset, batch_size=None, timeout=120, **forked)
    epochs.append([row for features, _ in loader for row in features["row"].tolist()])
print(json.dumps(epochs))
"""


def other_client(uri):
    """A client that shares no cache with ours, as another machine would have, and its path for the URI."""
    secrets = urls.with_secrets(uri).secrets
    login = {"password": secrets.password} if secrets and secrets.password else {}
    no_cache = {} if uri.startswith("sftp") else {"use_listings_cache": False}
    return fsspec.url_to_fs(uri, skip_instance_cache=True, **login, **no_cache)


def put(uri, data):
    fs, path = other_client(uri)
    if not fs.async_impl:
        fs.makedirs(path.rpartition("/")[0], exist_ok=True)
    fs.pipe_file(path, data)


def get(uri):
    fs, path = other_client(uri)
    return fs.cat_file(path)


def names_in(uri):
    fs, path = other_client(uri)
    return {name.removeprefix(path).lstrip("/") for name in fs.find(path)}


def converted(source, folder):
    shardline.convert(source, folder / "converted.parquet")
    return pq.read_table(folder / "converted.parquet").to_pylist()


def refusal(call, *arguments, **options):
    """The message of the InputError that a call raises, which must be one line."""
    with pytest.raises(shardline.InputError) as raised:
        call(*arguments, **options)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def at_once(work, count):
    """The results of `work(0)`, `work(1)` and so on, in threads that start together."""
    start = threading.Barrier(count)

    def wait_and_work(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(wait_and_work, range(count)))


class Files:
    @pytest.mark.parametrize("size", [0, 1, 256 * 1024, 20 * MIB + 1])
    def test_a_streamed_file_reads_back(self, store, size):
        data = os.urandom(size)
        with files.open_to_write(f"{store}/a/file") as writer:
            for start in range(0, size, 3 * MIB):
                writer.write(data[start : start + 3 * MIB])
        assert get(f"{store}/a/file") == data
        assert files.copy(f"{store}/a/file", f"{store}/b") == writer.written
        assert files.checksum(f"{store}/b") == writer.written.xxh128
        assert names_in(store) == {"a/file", "b"}

    def test_ranges_are_read_exactly(self, store):
        data = os.urandom(5 * MIB)
        put(f"{store}/file", data)
        ranges = [(0, 10), (7, 7), (3, 4 * MIB + 5), (5 * MIB - 3, None), (None, 9), (5 * MIB - 3, 6 * MIB)]
        for start, end in ranges:
            assert files.read(f"{store}/file", start, end) == data[start:end]
        with files.open_to_read(f"{store}/file") as stream:
            stream.seek(-8, os.SEEK_END)
            assert stream.read() == data[-8:]
            stream.seek(MIB)
            assert stream.read(5) == data[MIB : MIB + 5]

    def test_a_file_is_replaced_only_when_the_new_one_is_whole(self, store):
        files.write(f"{store}/file", b"old")
        with files.open_to_write(f"{store}/file") as writer:
            writer.write(bytes(9 * MIB))
            assert get(f"{store}/file") == b"old"
        assert get(f"{store}/file") == bytes(9 * MIB)
        files.write(f"{store}/file", b"newest")
        assert get(f"{store}/file") == b"newest"
        assert names_in(store) == {"file"}

    def test_an_aborted_write_leaves_the_old_file(self, store):
        files.write(f"{store}/file", b"old")
        abort_writing(f"{store}/file", 10)
        assert get(f"{store}/file") == b"old"
        assert names_in(store) == {"file"}

    def test_create_keeps_the_first_file(self, store):
        assert files.create(f"{store}/new/pointer", b"first")
        assert not files.create(f"{store}/new/pointer", b"second")
        assert get(f"{store}/new/pointer") == b"first"
        assert files.children(f"{store}/new") == ["pointer"]

    def test_what_another_machine_writes_is_seen_at_once(self, store):
        files.write(f"{store}/folder/a", b"short")
        assert files.children(f"{store}/folder") == ["a"]
        put(f"{store}/folder/a", b"much longer")
        put(f"{store}/folder/b", b"new")
        assert files.read(f"{store}/folder/a", 5, 11) == b"longer"
        with files.open_to_read(f"{store}/folder/b") as stream:
            assert stream.read() == b"new"
        assert files.sizes(f"{store}/folder") == {"a": 11, "b": 3}
        fs, path = other_client(f"{store}/folder/b")
        fs.rm_file(path)
        assert not files.exists(f"{store}/folder/b")
        assert files.read_json(f"{store}/folder/b") is None

    def test_a_folder_is_not_a_prefix_or_a_glob(self, store):
        store = f"{store}/top"  # adlfs takes brackets in a blob's first folder for an IPv6 address.
        for name in ("run/a", "run/deep/b", "run-2/c", "r[u]n/d"):
            files.write(f"{store}/{name}", b"x")
        assert files.sizes(f"{store}/run") == {"a": 1, "deep/b": 1}
        assert files.sizes(f"{store}/run/a") == {}
        assert files.children(f"{store}/never-there") == []
        files.remove(f"{store}/r[u]n")
        assert set(files.sizes(store)) == {"run/a", "run/deep/b", "run-2/c"}
        files.remove(f"{store}/run")
        assert files.children(store) == ["run-2"]
        files.remove(f"{store}/run-2/c")
        files.remove(f"{store}/never-there")
        assert files.sizes(store) == {}

    @pytest.mark.parametrize("may_refer", [False, True])
    def test_a_finished_partition_is_taken_unless_it_has_changed(self, store, may_refer):
        def marker(key):
            return Marker.of(Attempt(store, "ingest", key * 24, may_refer=may_refer), Result, "monday")

        def commit(marker, result):
            return marker.attempt.commit(manifest_of(marker.attempt, result.files))

        first = marker("a")
        result = Result(files=[first.attempt.write("train/part-1", b"rows")])
        first.save(result)
        commit(first, result)
        second = marker("b")
        artifact = commit(second, second.resume(["train/part-0"]))
        assert artifact.is_whole()
        assert artifact.read("train/part-0") == b"rows"

        put(artifact.uri_of("train/part-0"), b"sows")
        assert marker("c").resume() is None
        files.remove(artifact.uri_of("train/part-0"))
        assert not artifact.is_whole()
        assert marker("c").resume() is None

    def test_a_listing_has_the_stores_own_times(self, store):
        """Else `shardline clean` would take every file for new."""
        files.write(f"{store}/file", b"x")
        first = files.listing(store)["file"].modified
        assert files.listing(store)["file"].modified == first
        assert abs(first - datetime.now(UTC)) < timedelta(minutes=30)


class Sources:
    def test_a_file_a_folder_and_a_pattern_keep_their_server(self, store):
        for name in ("a1.csv", "deep/a2.csv", "deep/b.csv", "_SUCCESS", "_temporary/c.csv", ".a1.csv.crc"):
            put(f"{store}/in/{name}", b"n\n1\n")
        put(f"{store}/in-2/other.csv", b"n\n1\n")
        expected = {
            "in": ["a1.csv", "deep/a2.csv", "deep/b.csv"],
            "in/": ["a1.csv", "deep/a2.csv", "deep/b.csv"],
            "in/a1.csv": ["a1.csv"],
            "in/*.csv": ["a1.csv"],
            "in/d*": ["deep/a2.csv", "deep/b.csv"],
            "in/deep/a?.csv": ["deep/a2.csv"],
            "in/**/a*.csv": ["a1.csv", "deep/a2.csv"],
        }
        for pattern, names in expected.items():
            found = list_files(f"{store}/{pattern}")
            assert [file.uri for file in found] == [f"{store}/in/{name}" for name in names], pattern
            found[0].check_unchanged()
        with pytest.raises(shardline.InputError, match="there is no file or folder"):
            list_files(f"{store}/in/absent.csv")
        with pytest.raises(shardline.InputError, match="there are no files"):
            list_files(f"{store}/absent/*.csv")

    def test_a_file_that_is_rewritten_is_noticed(self, store):
        put(f"{store}/a.csv", b"n\n1\n")
        [before] = list_files(f"{store}/a.csv")
        fingerprint = before.fingerprint
        put(f"{store}/a.csv", b"n\n2\n")
        assert list_files(f"{store}/a.csv")[0].fingerprint != fingerprint
        put(f"{store}/a.csv", b"n\n22\n")
        with pytest.raises(OSError, match="changed while it was being read"):
            before.check_unchanged()

    def test_hive_folders_are_read_past_the_markers_of_emr(self, store, tmp_path):
        put(f"{store}/table_$folder$", b"")
        for day in (1, 2):
            sink = io.BytesIO()
            pq.write_table(pa.table({"n": [day * 10]}), sink)
            put(f"{store}/table/day={day}/part-0.parquet", sink.getvalue())
            put(f"{store}/table/day={day}_$folder$", b"")
        for source in ("table", "table/day=*", "tab*"):
            assert converted(f"{store}/{source}", tmp_path) == [{"n": 10, "day": 1}, {"n": 20, "day": 2}]

    def test_a_chain_names_members_of_an_archive(self, store, tmp_path):
        sink = io.BytesIO()
        with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", "n\n1\n")
            archive.writestr("more/b.csv", "n\n2\n")
            archive.writestr("README.txt", "Not a table.")
        put(f"{store}/x.zip", sink.getvalue())
        assert converted(f"zip://a.csv::{store}/x.zip", tmp_path) == [{"n": 1}]
        assert converted(f"zip://**/*.csv::{store}/x.zip", tmp_path) == [{"n": 1}, {"n": 2}]


class Encodings:
    """For object stores. It needs a method `put_encoded(uri, data)`, which sets `Content-Encoding: gzip`."""

    @pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz", "rows.parquet"])
    def test_an_object_with_a_content_encoding_gives_every_row(self, store, tmp_path, name):
        table = pa.table({"n": range(60_000), "noise": [f"x{os.urandom(32).hex()}" for _ in range(60_000)]})
        plain = tmp_path / "plain"
        if name.endswith("parquet"):
            pq.write_table(table, plain)
        else:
            write_csv(table, plain)
        packed = gzip.compress(plain.read_bytes(), 1)
        assert len(packed) > 2 * MIB  # It takes several ranges.
        self.put_encoded(f"{store}/in/{name}", packed)
        assert converted(f"{store}/in", tmp_path) == table.to_pylist()


class Races:
    """For the stores whose create-if-absent is atomic."""

    def test_one_of_many_racing_creators_wins(self, store):
        for race in range(8):
            uri = f"{store}/pointer-{race}"
            won = at_once(lambda number, uri=uri: files.create(uri, b"%d" % number), 8)
            assert won.count(True) == 1
            assert get(uri) == b"%d" % won.index(True)

    def test_two_racing_commits_end_with_one_artifact(self, store):
        for race in range(5):
            key = digest(race)
            attempts = [Attempt(store, "ingest", key) for _ in range(2)]
            manifests = [_manifest(attempt) for attempt in attempts]
            pairs = list(zip(attempts, manifests, strict=True))
            first, second = at_once(lambda number, pairs=pairs: pairs[number][0].commit(pairs[number][1]), 2)
            assert first.uri == second.uri == cache.find(store, "ingest", key).uri
            winner = first.uri.rpartition("/")[2]
            assert second.read("rows") == winner.encode()
            assert names_in(f"{store}/ingest/{key}") == {"committed.json", f"{winner}/manifest.json", f"{winner}/rows"}

    def test_a_large_aborted_write_leaves_the_old_file(self, store):
        files.write(f"{store}/file", b"old")
        abort_writing(f"{store}/file", 60 * MIB)
        assert get(f"{store}/file") == b"old"
        assert names_in(store) == {"file"}


class Jobs:
    """Whole commands, in processes of their own. They also need a fixture `variables` for those."""

    def test_the_main_job_gives_what_it_gives_on_a_disk(self, store, variables, tmp_path):
        file = churn_pipeline(tmp_path, 1200, **FAST, publish="models", predict="customers.csv")
        on_disk = shardline.run(file).steps
        put(f"{store}/in/customers.csv.gz", gzip.compress((tmp_path / "customers.csv").read_bytes()))
        places = {"source": f"{store}/in/*.gz", "predict": f"{store}/in", "publish": f"{store}/models"}
        arguments = [file, "--root", f"{store}/root", *(f"--set={name}.uri={uri}" for name, uri in places.items())]

        steps = cli.run_steps(*arguments, env=variables)
        assert steps["evaluate"]["metrics"] == on_disk["evaluate"].as_json()["metrics"]
        for step, folder in (("transform", "train"), ("predict", "predictions")):
            [made] = [each for each in on_disk[step].manifest.files if each.path.startswith(f"{folder}/")]
            assert get(f"{steps[step]['uri']}/{made.path}") == get(f"{on_disk[step].uri}/{made.path}")
        assert all(step["cached"] for step in cli.run_steps(*arguments, env=variables).values())
        assert not [name for name in names_in(store) if "_scratch" in name or ".draft" in name]

        cli.shardline("predict", f"{store}/models/churn", f"{store}/in", f"{store}/scores.jsonl", env=variables)
        assert len(get(f"{store}/scores.jsonl").splitlines()) == 1200

        changed = write_csv(customers(1200, seed=1), tmp_path / "next.csv").read_bytes()
        put(f"{store}/in/customers.csv.gz", gzip.compress(changed))
        assert cli.run_steps(*arguments, env=variables)["publish"]["version"] == 2

    def test_forked_loaders_see_every_row_once(self, store, variables):
        uri = write_shards(store, [100, 37, 64, 99])
        command = [sys.executable, "-c", _FORKED_LOADER, uri]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr
        unforked, *forked = json.loads(done.stdout)
        assert sorted(unforked) == list(range(300))
        assert forked == [unforked] * 3


class RacingJobs:
    def test_two_runs_at_once_publish_one_version(self, store, variables, tmp_path):
        file = churn_pipeline(tmp_path, 1200, **FAST, root=f"{store}/root", publish=f"{store}/models")
        first, second = at_once(lambda _: cli.run_steps(file, env=variables), 2)
        assert first["ingest"]["uri"] == second["ingest"]["uri"]
        assert first["export"]["uri"] == second["export"]["uri"]
        assert first["publish"]["version"] == second["publish"]["version"] == 1
        assert len([name for name in names_in(f"{store}/root/ingest") if name.endswith("manifest.json")]) == 1


def abort_writing(uri, size):
    def fail_half_way():
        with files.open_to_write(uri) as writer:
            writer.write(bytes(size))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_half_way()


def _manifest(attempt):
    return manifest_of(attempt, [attempt.write("rows", attempt.name.encode())])


def manifest_of(attempt, written):
    empty = {"inputs": {}, "settings": {}, "libraries": {}, "rows": {}, "dropped": {}, "details": {}, "notices": []}
    names = {"step": attempt.step, "pipeline": "race", "key": attempt.key, "summary": "", "created": "", "seconds": 0}
    return Manifest(**names, **empty, files=written)
