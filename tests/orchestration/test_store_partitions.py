import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.proxy import failing_after
from support.store_contract import manifest_of
from support.stores import pointed_at

from shardline.store import cache, files, partitions
from shardline.store.cache import Attempt
from shardline.store.keys import make_key
from shardline.store.partitions import Marker, Result

SAMPLE_ROOT = Path(__file__).parents[1] / "compatibility/samples/v1/root"


class Counted(Result):
    rows: int


def new_marker(root, day="monday", step_key="a" * 24, may_refer=False):
    return Marker.of(Attempt(str(root), "ingest", step_key, may_refer=may_refer), Counted, day)


def finish(marker, path="train/part-0", content=b"rows"):
    def make():
        file = marker.attempt.write(path, content)
        return Counted(files=[file], attachments=[marker.attach("rejected.jsonl", b"bad row")], rows=4)

    return marker.resume_or_make(make, [path])


def commit(marker, content=b"rows"):
    result, _ = finish(marker, content=content)
    return marker.attempt.commit(manifest_of(marker.attempt, result.files))


def test_another_window_takes_a_finished_partition_under_its_own_name(tmp_path):
    assert not finish(new_marker(tmp_path))[1]
    later = new_marker(tmp_path, step_key="b" * 24)
    result, reused = finish(later, "train/part-7")
    assert (reused, result.rows, result.files[0].path) == (True, 4, "train/part-7")
    assert Path(later.attempt.uri, "train/part-7").read_bytes() == b"rows"
    assert later.read_attachment("rejected.jsonl") == b"bad row"
    assert not finish(new_marker(tmp_path, "tuesday"))[1]


def test_a_result_outlives_the_attempt_that_made_it(tmp_path):
    first = new_marker(tmp_path)
    finish(first)
    finish(new_marker(tmp_path))
    first.attempt.discard()
    assert finish(new_marker(tmp_path))[1]


def test_a_disk_links_even_where_it_may_refer(tmp_path):
    first = commit(new_marker(tmp_path))
    second = commit(new_marker(tmp_path, step_key="b" * 24, may_refer=True))
    assert Path(second.uri, "train/part-0").samefile(Path(first.uri, "train/part-0"))


def test_the_files_of_an_attempt_that_may_yet_be_discarded_are_copied(s3):
    loser = new_marker(s3, may_refer=True)
    result, _ = finish(loser)
    winner = commit(new_marker(s3, may_refer=True), b"would be made anew")

    assert loser.attempt.commit(manifest_of(loser.attempt, result.files)).uri == winner.uri
    assert not files.exists(loser.attempt.uri)
    assert winner.read("train/part-0") == b"rows"


def test_a_reference_outlives_the_discarded_attempt_that_last_took_it(s3):
    first = commit(new_marker(s3))
    failed = new_marker(s3, step_key="b" * 24, may_refer=True)
    finish(failed)
    failed.attempt.discard()
    third = commit(new_marker(s3, step_key="c" * 24, may_refer=True))
    assert third.uri_of("train/part-0") == first.uri_of("train/part-0")


@pytest.mark.parametrize("may_refer", [False, True])
def test_after_a_withdrawal_the_stores_tag_is_not_trusted(s3, may_refer):
    """The marker gets the tag of other bytes, as if the store had damaged the file and kept its tag."""
    first = new_marker(s3)
    artifact = commit(first)
    files.write(artifact.uri_of("train/part-0"), b"sows")
    first.save(first.peek())
    damaged = commit(new_marker(s3, step_key="b" * 24, may_refer=may_refer))
    cache.withdraw(damaged.uri)

    rerun = commit(new_marker(s3, step_key="b" * 24, may_refer=may_refer))
    assert rerun.read("train/part-0") == b"rows"


@pytest.mark.parametrize("may_refer", [False, True])
def test_a_reused_file_does_not_pass_through_the_worker(s3, minio_server, may_refer):
    content = os.urandom(2**20)
    commit(new_marker(s3), content)
    port = int(minio_server["AWS_ENDPOINT_URL"].rpartition(":")[2])
    with failing_after(len(content) // 10, port) as (proxy_port, has_failed):
        through_proxy = minio_server | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{proxy_port}"}
        with pointed_at(through_proxy, "s3"):
            artifact = commit(new_marker(s3, step_key="b" * 24, may_refer=may_refer))
        assert not has_failed.is_set()
    assert artifact.read("train/part-0") == content


@pytest.mark.parametrize("pattern", ["ingest/*/*/train/*", "_partitions/*.jsonl", "_partitions/*.json"])
@pytest.mark.parametrize("content", [None, b"", b"\xff", b"[1]", b'{"format_version": 1, "partition": {"folder": ""}}'])
def test_a_damaged_file_attachment_or_marker_is_made_again(tmp_path, pattern, content):
    finish(new_marker(tmp_path))
    (path,) = tmp_path.glob(pattern)
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    retry = new_marker(tmp_path)
    assert not finish(retry)[1]
    assert Path(retry.attempt.uri, "train/part-0").read_bytes() == b"rows"
    assert retry.peek().rows == 4


def test_the_first_releases_markers_resume(tmp_path):
    root = shutil.copytree(SAMPLE_ROOT, tmp_path / "root")
    steps = set()
    for path in root.glob("_partitions/*.json"):
        steps.add(partitions.read_marker(str(root), path.stem)["folder"].split("/")[0])
        assert Marker(Attempt(str(root), "ingest", "a" * 24), path.stem, Result).resume().files
    assert steps >= {"ingest", "transform"}


def test_keys_change_with_the_version_of_a_plugin(tmp_path):
    def key_with(version):
        package = tmp_path / version / f"extra-{version}.dist-info"
        package.mkdir(parents=True)
        (package / "METADATA").write_text(f"Metadata-Version: 2.1\nName: extra\nVersion: {version}\n")
        (package / "entry_points.txt").write_text("[shardline.ops]\nextra = extra:Extra\n")
        script = "import json; from shardline.store.keys import make_key; print(json.dumps(make_key('work')))"
        environment = os.environ | {"PYTHONPATH": str(package.parent)}
        return json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))

    assert len({make_key("work"), key_with("1.0"), key_with("1.1")}) == 3
