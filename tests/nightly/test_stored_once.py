"""A window of three daily files moves on, a day each night, with its root on MinIO."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.data import FAST, churn_pipeline, customers, write_csv

import shardline
from shardline.compute.dataset import Dataset
from shardline.spec.split import SPLITS
from shardline.store import cleaning, files
from shardline.store.artifact import Artifact, DamagedArtifactError

DAYS_IN_WINDOW = 3
ROWS_A_DAY = 300


@dataclass
class Window:
    file: Path
    root: str

    def move_to(self, first_day):
        folder = self.file.with_name("days")
        folder.mkdir(exist_ok=True)
        for path in folder.iterdir():
            path.unlink()
        for day in range(first_day, first_day + DAYS_IN_WINDOW):
            write_csv(customers(ROWS_A_DAY, seed=day), folder / f"{day}.csv")

    def ingest(self, first_day, **settings):
        self.move_to(first_day)
        return Artifact.open(shardline.step("ingest", self.file, set=settings).uri)

    def parquet_files(self):
        return {path for path in files.sizes(self.root) if path.endswith(".parquet")}


@pytest.fixture
def window(tmp_path, s3):
    settings = {"root": s3, "reused_files": "refer", "source": "days/", "split": {"key": "customer_id"}}
    return Window(churn_pipeline(tmp_path, rows=1, **settings, **FAST), s3)


def ids_of_days(first_day):
    days = range(first_day, first_day + DAYS_IN_WINDOW)
    return sorted(pa.concat_tables(customers(ROWS_A_DAY, seed=day) for day in days)["customer_id"].to_pylist())


def ids_in(artifact):
    dataset = Dataset.of(artifact)
    tables = [table for split in SPLITS for table in dataset.tables(split, ["customer_id"])]
    return sorted(pa.concat_tables(tables)["customer_id"].to_pylist())


def ids_in_folder(artifact):
    """As a program finds them that knows nothing of manifests."""
    fs = fsspec.filesystem("s3")
    fs.invalidate_cache()
    tables = [pq.read_table(path, filesystem=fs) for path in fs.glob(f"{artifact.uri}/*/*.parquet")]
    return sorted(pa.concat_tables(tables)["customer_id"].to_pylist())


def stored_version(artifact):
    return files.read_json(f"{artifact.uri}/manifest.json")["format_version"]


def test_each_day_is_stored_once_and_references_never_chain(window):
    nights = [window.ingest(first_day) for first_day in (1, 2, 3)]

    stored = window.parquet_files()
    assert len(stored) == 5 * len(SPLITS)
    assert len(nights[2].manifest.references) == 2 * len(SPLITS)
    assert set(nights[2].manifest.references) <= stored
    assert ids_in(nights[2]) == ids_of_days(3)
    assert [stored_version(night) for night in nights] == [1, 2, 2]
    assert window.ingest(3).uri == nights[2].uri


def test_without_the_setting_the_folder_is_whole_and_has_the_same_digest(window):
    window.ingest(1)
    referring = window.ingest(2)
    whole = window.ingest(2, reused_files="copy")

    assert ids_in_folder(whole) == ids_of_days(2)
    assert whole.manifest.details["reused_partitions"] == DAYS_IN_WINDOW
    assert whole.digest == referring.digest
    assert stored_version(whole) == 1
    assert window.ingest(2).uri == whole.uri


def test_references_hold_when_the_root_has_another_name(window, tmp_path):
    window.ingest(1)
    night = window.ingest(2)
    for path in files.sizes(window.root):
        files.copy(f"{window.root}/{path}", f"{tmp_path}/mounted/{path}")
    files.remove(f"{window.root}/ingest")

    moved = Artifact.open(night.uri.replace(window.root, f"{tmp_path}/mounted"))
    moved.verify()
    assert moved.is_whole()
    assert ids_in(moved) == ids_of_days(2)
    assert all(len(moved.read(file.path)) == file.size for file in moved.manifest.files)


def test_a_rerun_reads_again_only_the_day_whose_file_has_expired(window):
    window.ingest(1)
    night = window.ingest(2)
    expired = f"{window.root}/{night.manifest.references[0]}"
    files.remove(expired)
    with pytest.raises(DamagedArtifactError, match=expired):
        ids_in(night)

    mended = window.ingest(2)
    assert mended.manifest.details["reused_partitions"] == DAYS_IN_WINDOW - 1
    assert mended.digest == night.digest
    assert ids_in(mended) == ids_of_days(2)


def test_a_rerun_mends_a_file_that_changed_after_it_was_referred_to(window):
    window.ingest(1)
    night = window.ingest(2)
    damaged = f"{window.root}/{night.manifest.references[0]}"
    files.write(damaged, files.read(damaged)[::-1])
    with pytest.raises(shardline.ShardlineError, match=f"{damaged} does not match its manifest"):
        shardline.run(window.file, until="validate")

    mended = window.ingest(2)
    assert mended.digest == night.digest
    assert ids_in(mended) == ids_of_days(2)


def test_clean_keeps_exactly_the_files_that_are_referred_to(window):
    window.ingest(1)
    window.ingest(2)
    before = datetime.now(UTC)
    last = window.ingest(3)
    bytes_before = sum(files.sizes(window.root).values())

    garbage = cleaning.find(window.root, before, None, None, [])
    for item in garbage:
        cleaning.remove(item)

    needed = {last.uri_of(file.path).removeprefix(f"{window.root}/") for file in last.manifest.files}
    assert window.parquet_files() == needed
    assert sum(item.size for item in garbage) == bytes_before - sum(files.sizes(window.root).values())
    assert cleaning.find(window.root, before, None, None, []) == []
    next_night = window.ingest(4)
    assert next_night.manifest.details["reused_partitions"] == DAYS_IN_WINDOW - 1
    assert ids_in(next_night) == ids_of_days(4)


@pytest.mark.slow
def test_a_night_of_references_gives_the_model_of_a_run_from_scratch(window, tmp_path):
    window.ingest(1)
    window.move_to(2)
    night = shardline.run(window.file)
    from_scratch = shardline.run(window.file, root=tmp_path / "empty")

    assert night.steps["ingest"].manifest.references
    for step in ("ingest", "validate", "transform"):
        assert Artifact.open(night.steps[step].uri).digest == Artifact.open(from_scratch.steps[step].uri).digest
    metrics = [run.steps["evaluate"].manifest.details["metrics"] for run in (night, from_scratch)]
    assert metrics[0] == metrics[1]
