"""Stores that fill up or go away, files that rot, and sources that move."""

import os
import random
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.faults import Night, content, result, write_day
from support.programs import free_port, unavailable, wait_until
from support.stores import minio, s3_bucket

import shardline


@contextmanager
def small_disk(folder, size):
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], capture_output=True).returncode:
        unavailable("mounting a small disk needs root")
    try:
        yield lambda: subprocess.run(["mount", "-o", "remount,size=1G", folder], check=True)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("kilobytes", [8, 100, 300, 450, 600, 900, 1300, 1600, 1800, 1950])
def test_a_full_disk(tmp_path, clean, kilobytes):
    night = Night(tmp_path, store=tmp_path / "disk", struck="transform" if kilobytes < 1400 else "predict")
    with small_disk(tmp_path / "disk", f"{kilobytes}k") as enlarge:
        with night.started() as process:
            assert "No space left on device" in night.ends_clearly(process, clean)
        enlarge()
        night.recovers(clean)


@pytest.mark.parametrize(("seed", "seconds_away"), [(seed, away) for seed in range(3) for away in (1, None)])
def test_the_object_store_dies_in_mid_write(tmp_path, clean, seed, seconds_away):
    """It comes back within the client's own retries, or only after the run has given up."""
    port, objects = free_port(), random.Random(seed).randint(3, 50)
    with minio(tmp_path, port) as (server, environment), s3_bucket(environment) as bucket:
        night = Night(tmp_path, store=bucket, struck="transform")
        with night.started() as process:
            wait_until(
                lambda: sum("xl.meta" in names for *_, names in os.walk(tmp_path / "data" / bucket[5:])) >= objects,
                "objects",
            )
            server.kill()
            if seconds_away is None:
                assert "object store" in night.ends_clearly(process, clean)
            time.sleep(seconds_away or 0)
            with minio(tmp_path, port):
                if seconds_away:
                    night.ends_clearly(process, clean)
                night.recovers(clean)


KINDS = ("cut", "flipped", "flipped near the end")
DAMAGED = [
    *(("ingest", f"{split}/*", damage) for split in ("train", "test") for damage in KINDS),
    *(("transform", "train/*", damage) for damage in KINDS),
    ("validate", "profile.json", "flipped"),
    ("transform", "plan/*", "flipped"),
    ("train", "network/*", "flipped"),
    ("export", "model.onnx", "flipped"),
    ("export", "manifest.json", "cut"),
]


@pytest.mark.parametrize(("step", "pattern", "damage"), DAMAGED)
def test_a_damaged_file(tmp_path, clean, step, pattern, damage):
    night = Night(tmp_path, struck="ingest" if step == "ingest" else "predict")
    chance = random.Random(f"{step} {pattern} {damage}")
    path = chance.choice(sorted(Path(shardline.run(night.file, until=step).steps[step].uri).glob(pattern)))
    data = bytearray(path.read_bytes())
    place = chance.randrange(max(0, len(data) - 1000) if "end" in damage else 0, len(data) - 1)
    data[place] ^= 1 << chance.randrange(8)
    path.write_bytes(data[:place] if damage == "cut" else data)
    with night.started() as process:
        message = night.ends_clearly(process, clean)
    assert (message is None) == (damage == "cut")  # The cache notices a wrong size, and builds the artifact again.
    assert message is None or "does not match its manifest" in message
    night.recovers(clean, keeps_work=False)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("change", ["rewritten", "replaced", "removed"])
def test_a_source_that_changes_while_it_is_read(tmp_path, clean, operations, tmp_path_factory, change, seed):
    night = Night(tmp_path, struck="ingest")
    reading = operations[: next(n for n, path in enumerate(operations) if path.startswith("root/runs/"))]
    opened = [n for n, path in enumerate(reading, 1) if path.startswith("source/")]
    other, file = Night(tmp_path_factory.mktemp("changed")), night.folder / "work/source/2.csv"
    write_day(other.folder / "work", 2, 77)
    changed = result(shardline.run(other.file, until="transform").as_json()["steps"])
    with night.started(hold_at=random.Random(f"{change} {seed}").choice(opened[len(opened) // 4 :])) as process:
        held = night.held(process)
        if change != "rewritten":
            file.unlink()
        if change != "removed":
            shutil.copy(other.folder / "work/source/2.csv", file)
        held.resume()
        _, err = process.communicate(timeout=300)
    assert process.returncode in (0, 1), err
    assert process.returncode == 0 or re.search(
        r"error: .*(2.csv changed while it was being read|No such file.*2.csv)", err
    ), err
    for manifest in night.folder.glob("work/root/ingest/*/*/manifest.json"):
        parts = {str(path.relative_to(manifest.parent)) for path in manifest.parent.rglob("*.parquet")}
        assert {name: content(str(manifest.parent))[name] for name in parts} in (
            clean["ingest"],
            changed["ingest"],
        )
    shutil.copy(other.folder / "work/source/2.csv", file)
    night.recovers(changed, keeps_work=False)
