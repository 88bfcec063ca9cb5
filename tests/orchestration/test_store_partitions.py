import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from shardline.store import partitions
from shardline.store.cache import Attempt
from shardline.store.keys import make_key
from shardline.store.partitions import Marker, Result

SAMPLE_ROOT = Path(__file__).parents[1] / "compatibility/samples/v1/root"


class Counted(Result):
    rows: int


def new_marker(root, day="monday", step_key="a" * 24):
    return Marker.of(Attempt(str(root), "ingest", step_key), Counted, day)


def finish(marker, path="train/part-0"):
    def make():
        file = marker.attempt.write(path, b"rows")
        return Counted(files=[file], attachments=[marker.attach("rejected.jsonl", b"bad row")], rows=4)

    return marker.resume_or_make(make, [path])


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
