import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from support.cli import shardline as cli
from support.nightly import new_job, tonight
from support.store_contract import manifest_of

import shardline
from shardline.store import cleaning, files
from shardline.store.cache import Attempt
from shardline.store.partitions import Marker, Result


def age(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (then := path.stat().st_mtime - days * 86_400, then))


def artifacts(*runs):
    return {step.uri for run in runs for step in run.steps.values()}


@pytest.mark.slow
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
    kept = {path.parent for path in root.glob("*/*/*/manifest.json")}
    assert {folder for folder in kept if folder.parts[-3] in ("ingest", "transform")} <= marked <= kept
    assert len(list(root.glob("ingest/*"))) == 5
    assert shardline.clean(job.file) == []

    shardline.clean(job.file, keep_versions=1, delete=True)
    assert job.numbers() == [2]
    assert not left() & artifacts(first)
    assert left() >= artifacts(second, other, last)
    assert Path(job.run(tonight(5)).published).name == "2"


def clean_root(root):
    garbage = cleaning.find(str(root), datetime.now(UTC) - timedelta(days=30), None, None, [])
    for item in garbage:
        cleaning.remove(item)
    return garbage


@pytest.mark.parametrize("has_scratch", [True, False])
def test_clean_spares_a_running_attempt_that_has_only_taken_old_files(tmp_path, has_scratch):
    old = Marker.of(Attempt(str(tmp_path), "ingest", "a" * 24), Result, "monday")
    old.save(Result(files=[old.attempt.write("part", b"rows")], attachments=[old.attach("rejected", b"bad row")]))
    age(tmp_path, 40)
    running = Marker.of(Attempt(str(tmp_path), "ingest", "b" * 24), Result, "monday")
    if has_scratch:
        running.attempt.begin()
    assert running.resume()

    assert [item.uri for item in clean_root(tmp_path)] == [old.attempt.uri]
    assert Path(running.attempt.uri, "part").read_bytes() == b"rows"
    assert running.read_attachment("rejected") == b"bad row"

    age(tmp_path, 40)
    clean_root(tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_clean_spares_the_files_that_a_running_attempt_refers_to(s3):
    old = Attempt(s3, "ingest", "a" * 24)
    written = {day: old.write(day, b"rows") for day in ("monday", "tuesday")}
    for day, file in written.items():
        Marker.of(old, Result, day).save(Result(files=[file]))
    old.commit(manifest_of(old, list(written.values())))
    before = datetime.now(UTC)
    running = Attempt(s3, "ingest", "b" * 24, may_refer=True)
    running.begin()
    taken = Marker.of(running, Result, "tuesday").resume()

    for item in cleaning.find(s3, before, None, None, []):
        cleaning.remove(item)
    assert set(files.sizes(old.uri)) == {"tuesday"}
    assert running.commit(manifest_of(running, taken.files)).read("tuesday") == b"rows"


def test_a_linked_file_counts_as_freed_once_and_only_with_its_last_link(tmp_path):
    markers = [Marker.of(Attempt(str(tmp_path), "ingest", key * 24), Result, "monday") for key in "abc"]
    markers[0].save(Result(files=[markers[0].attempt.write("part", b"rows")]))
    markers[1].resume()
    markers[2].resume()
    age(tmp_path, 40)
    before = datetime.now(UTC) - timedelta(days=30)

    def freed(kept):
        garbage = cleaning.find(str(tmp_path), before, None, None, kept)
        return sum(item.size for item in garbage if item.kind == "ingest attempt")

    assert freed([markers[2].attempt.uri]) == 0
    assert freed([]) == len(b"rows")


def test_a_result_without_files_stays_while_the_last_step_that_used_it_is_needed(tmp_path):
    def use(step_key, days):
        attempt = Attempt(str(tmp_path), "validate", step_key * 24)
        for day in days:
            marker = Marker.of(attempt, Result, day)
            if marker.resume() is None:
                marker.save(Result(attachments=[marker.attach("summary", day.encode())]))
        return attempt.commit(manifest_of(attempt, []))

    use("a", ["monday", "tuesday"])
    last = use("b", ["tuesday", "wednesday"])
    age(tmp_path, 40)
    for item in cleaning.find(str(tmp_path), datetime.now(UTC) - timedelta(days=30), None, None, [last.uri]):
        cleaning.remove(item)
    assert {path.read_text() for path in tmp_path.glob("_partitions/*.summary")} == {"tuesday", "wednesday"}


def test_the_first_releases_markers_and_checkpoints_go_when_nothing_needs_them(tmp_path):
    root = shutil.copytree(Path(__file__).parents[1] / "compatibility/samples/v1/root", tmp_path / "root")
    age(root, 40)
    clean_root(root)
    assert not list(root.glob("_checkpoints/*"))
    marked = {root / json.loads(path.read_text())["partition"]["folder"] for path in root.glob("_partitions/*.json")}
    assert {folder.parts[-3] for folder in marked} == {"ingest", "transform"}
    assert all((folder / "manifest.json").exists() for folder in marked)

    shutil.rmtree(root / "runs")
    shutil.rmtree(root / "publish")
    clean_root(root)
    assert not [path for path in root.rglob("*") if path.is_file()]


def test_clean_never_goes_near_a_run_that_may_be_under_way(tmp_path):
    with pytest.raises(shardline.InputError, match="at least 1 day"):
        shardline.clean(new_job(tmp_path).file, days=0, delete=True)
