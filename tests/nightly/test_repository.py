"""Numbering versions, with publishers that race and publishers that die."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from shardline.store import files
from shardline.store.artifact import Input
from shardline.store.repository import Repository, Version


@pytest.fixture(params=["disk", "s3"])
def repository(request, tmp_path):
    return Repository(str(tmp_path) if request.param == "disk" else request.getfixturevalue("s3"), "churn")


def add(repository, model, midway=lambda: None):
    def fill(folder):
        files.write(files.join(folder, "variables/data"), model.encode())
        midway()
        files.write(files.join(folder, "model.onnx"), model.encode())

    return repository.add(Version(artifacts={"export": Input(uri="", digest=model)}, metrics={}), fill)


def test_publishers_at_once_take_different_numbers(repository):
    with ThreadPoolExecutor(8) as pool:
        added = list(pool.map(lambda model: add(repository, model), "abcdefgh"))
    assert sorted(version.number for version in added) == repository.numbers() == list(range(1, 9))
    for version in added:
        assert (
            files.read(f"{version.uri}/model.onnx")
            == files.read(f"{version.uri}/variables/data")
            == version.model.encode()
        )


def test_publishers_of_one_model_share_a_number(repository):
    with ThreadPoolExecutor(4) as pool:
        assert {version.number for version in pool.map(lambda model: add(repository, model), "aaaa")} == {1}
    assert repository.leftovers() == []


def test_a_publisher_that_dies_shows_no_version_and_its_retry_finishes_it(repository):
    add(repository, "a")

    def die():
        assert repository.current().number == 1
        assert not files.exists(f"{repository.uri}/2/model.onnx")
        assert not (files.local_path(repository.uri) and files.exists(f"{repository.uri}/2"))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        add(repository, "b", die)
    assert repository.numbers() == [1]
    assert add(repository, "b").number == 2


def test_no_number_is_used_twice(repository):
    files.write(f"{repository.uri}/7/saved_model.pb", b"put here by other means")
    files.remove(add(repository, "a").uri)
    assert add(repository, "b").number == 9
    assert repository.leftovers() == []
