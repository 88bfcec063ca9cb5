"""Numbering versions, with publishers that race and publishers that die."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.counted_store import counted_uri, requests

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


def requests_of_a_night(folder, versions):
    repository = Repository(counted_uri(folder), "churn")
    for number in range(versions):
        add(repository, f"model {number}")
    with requests() as made:
        assert repository.current().number == versions
        assert repository.last_mention("model 0").number == 1
        assert repository.last_mention("new") is None
        add(repository, "new")
    return sorted(request.kind for request in made)


def test_a_night_makes_the_same_requests_however_many_versions_there_are(tmp_path):
    assert requests_of_a_night(tmp_path / "many", 40) == requests_of_a_night(tmp_path / "few", 2)


def test_listing_the_versions_lists_none_of_their_folders(tmp_path):
    repository = Repository(counted_uri(tmp_path), "churn")
    for model in "abc":
        add(repository, model)
    with requests() as made:
        assert [version.model for version in repository.versions()] == ["a", "b", "c"]
    assert [request.path for request in made if request.kind == "list"] == [str(tmp_path / "churn")]


@pytest.mark.parametrize("index", [None, b'{"1": ["a"]}', b'{"1": ["a"], "2"', b"[]"])
def test_claims_are_found_whatever_has_become_of_their_index(tmp_path, index):
    repository = Repository(str(tmp_path), "churn")
    first = add(repository, "a")
    add(repository, "b")
    repository.add(first.model_copy(update={"restores": 1, "withdraws": ["b"]}), lambda folder: None)
    add(repository, "c")
    file = tmp_path / "churn/_shardline/models.json"
    file.unlink()
    if index is not None:
        file.write_bytes(index)
    assert [repository.last_mention(model).number for model in "abc"] == [3, 3, 4]


def test_the_index_is_not_believed_of_a_claim_that_was_made_anew(tmp_path):
    """A damaged version is removed by hand, and a publisher that writes no index takes its number."""
    repository = Repository(str(tmp_path), "churn")
    add(repository, "a")
    files.remove(add(repository, "b").uri)
    (tmp_path / "churn/_shardline/2.json").unlink()
    index = tmp_path / "churn/_shardline/models.json"
    outdated = index.read_bytes()
    assert add(repository, "c").number == 2
    index.write_bytes(outdated)
    assert repository.last_mention("b") is None
