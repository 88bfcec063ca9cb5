"""The registry when runs overlap, and when versions or journals are gone. The repository is an earlier release's."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import mlflow
import pytest

from shardline.store.repository import Repository
from shardline.store.runs import Journal, journals
from shardline.tracking.experiment import Experiment
from shardline.tracking.records import RunRecord, Tracker
from shardline.tracking.registry import Registry

SAMPLE = Path(__file__).parents[1] / "compatibility/samples/v2"


@pytest.fixture
def repository(tmp_path):
    [folder] = shutil.copytree(SAMPLE / "models", tmp_path / "models").iterdir()
    return Repository(str(folder.parent), folder.name)


@pytest.fixture
def tracker(server, repository, tmp_path):
    return Tracker(server, repository.name, experiment=tmp_path.name, model=tmp_path.name, alias="champion")


def update(client, tracker, repository):
    """With a root that has no journals."""
    Registry(client, tracker, Experiment(client, tracker)).update(repository, f"{repository.base}/no-root")


def numbers(client, tracker):
    copies = client.search_model_versions(f"name = '{tracker.model}'")
    return sorted(int(copy.tags["shardline.version"]) for copy in copies)


class Overlapping(mlflow.MlflowClient):
    """Shared by two threads, each of which creates something only when the other has also found it absent."""

    def __init__(self):
        super().__init__()
        self._barrier = Barrier(2, timeout=120)

    def create_run(self, *args, **kwargs):
        self._barrier.wait()
        return super().create_run(*args, **kwargs)

    def create_model_version(self, *args, **kwargs):
        self._barrier.wait()
        return super().create_model_version(*args, **kwargs)


def test_overlapping_updates_leave_one_version(client, tracker, repository):
    for number in repository.numbers()[1:]:
        shutil.rmtree(repository.folder(number))
    overlapping = Overlapping()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: update(overlapping, tracker, repository), range(2)))
    assert numbers(client, tracker) == [1]
    assert client.get_model_version_by_alias(tracker.model, "champion").tags["shardline.version"] == "1"


def test_an_alias_that_another_run_creates_at_the_same_moment_is_set_again(client, tracker, repository):
    class Overtaken(mlflow.MlflowClient):
        def set_registered_model_alias(self, name, alias, version):
            is_new = alias not in self.get_registered_model(name).aliases
            super().set_registered_model_alias(name, alias, "1" if is_new else version)
            if is_new:
                raise mlflow.MlflowException("UNIQUE constraint failed")

    update(Overtaken(), tracker, repository)
    champion = client.get_model_version_by_alias(tracker.model, "champion")
    assert champion.tags["shardline.version"] == str(repository.numbers()[-1]) != "1"


def test_overlapping_updates_leave_one_run(client, tracker):
    journal = next(iter(journals(str(SAMPLE / "root"))))
    run = RunRecord(journal, journal.entries(), has_ended=True)
    experiment = Experiment(Overlapping(), tracker)
    with ThreadPoolExecutor() as pool:
        updates = [pool.submit(experiment.update, run) for _ in range(2)]
    [copy] = client.search_runs([experiment.id])
    assert copy.info.status == "FINISHED"
    assert copy.info.run_id in [update.result() for update in updates if not update.exception()]


def test_a_damaged_old_version_does_not_hold_up_the_others(client, tracker, repository, terminal):
    Path(repository.folder(1), "model.json").write_text("{")
    for _ in range(2):
        update(client, tracker, repository)
    assert numbers(client, tracker) == repository.numbers()[1:]
    [notice] = terminal.notices
    assert "version 1 is left out" in notice


def test_a_version_is_not_credited_to_a_run_that_gave_its_number_to_another_model(
    client, tracker, repository, tmp_path
):
    root = shutil.copytree(SAMPLE / "root", tmp_path / "root", copy_function=shutil.copy)
    entries = {journal.run: entry for journal in journals(str(root)) for entry in journal.entries() if entry.uri}
    publications = {entry.text: (run, entry) for run, entry in entries.items() if entry.step == "publish"}
    first_run, _ = publications["version 1"]
    second_run, second = publications["version 2"]

    # An earlier run made the second model version 1 of another repository.
    manifest = json.loads(root.joinpath(*Path(second.uri).parts[-3:], "manifest.json").read_text())
    manifest["details"]["version"] = 1
    artifact = root / "publish" / ("0" * 24) / ("0" * 8)
    artifact.mkdir(parents=True)
    (artifact / "manifest.json").write_text(json.dumps(manifest))
    staging = Journal(str(root), repository.name, "staging")
    staging.record(second.model_copy(update={"text": "version 1", "uri": str(artifact)}))
    os.utime(Path(staging.uri, "publish.json"), (time.time() - 60,) * 2)

    Registry(client, tracker, Experiment(client, tracker)).update(repository, str(root))
    copies = client.search_model_versions(f"name = '{tracker.model}'")
    runs = {copy.tags["shardline.version"]: client.get_run(copy.run_id).info.run_name for copy in copies}
    assert (runs["1"], runs["2"]) == (first_run, second_run)
