import json
import os
from pathlib import Path

import pytest
from support.cli import shardline as cli
from support.nightly import new_job, tonight

import shardline


def age(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (then := path.stat().st_mtime - days * 86_400, then))


def artifacts(*runs):
    return {step.uri for run in runs for step in run.steps.values()}


def test_clean_removes_only_what_nothing_refers_to(tmp_path):
    job, root = new_job(tmp_path), tmp_path / ".shardline"
    first, unpublished = job.run(tonight(1)), job.run(tonight(2), until="transform")
    other = job.run(tonight(3), name="other", publish__uri="elsewhere")
    job.run(tonight(3), until="ingest", name="other")
    reused, second = job.run(tonight(4), until="transform"), job.run(tonight(5))
    last = job.run(tonight(6), until="transform", features__plan=reused.steps["transform"].uri)
    for path in ("notes.txt", "train/mine/weights.bin", f"train/{'a' * 24}/{'b' * 8}/half", "_scratch/ab-12/begun"):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("x")

    def left():
        return {str(path.parent) for path in root.rglob("manifest.json")}

    assert shardline.clean(job.file) == []
    age(tmp_path, 40)
    everything, listed = left(), sorted(root.rglob("*"))
    assert "Would remove" in cli("clean", job.file).stdout
    assert sorted(root.rglob("*")) == listed

    shardline.clean(job.file, delete=True)
    assert everything - left() == artifacts(unpublished) | {reused.steps["validate"].uri}
    assert not (root / f"train/{'a' * 24}/{'b' * 8}").exists()
    assert not (root / "_scratch/ab-12").exists()
    assert (root / "train/mine/weights.bin").exists()
    assert [run.report for run in shardline.runs(job.file)] == [last.report]
    marked = {root / json.loads(path.read_text())["partition"]["folder"] for path in root.glob("_partitions/*.json")}
    assert marked == {
        path.parent for step in ("ingest", "transform") for path in root.glob(f"{step}/*/*/manifest.json")
    }
    assert len(list(root.glob("ingest/*"))) == 5
    assert shardline.clean(job.file) == []

    shardline.clean(job.file, keep_versions=1, delete=True)
    assert job.numbers() == [2]
    assert not left() & artifacts(first)
    assert left() >= artifacts(second, other, last)
    assert Path(job.run(tonight(5)).published).name == "2"


def test_clean_never_goes_near_a_run_that_may_be_under_way(tmp_path):
    with pytest.raises(shardline.InputError, match="at least 1 day"):
        shardline.clean(new_job(tmp_path).file, days=0, delete=True)
