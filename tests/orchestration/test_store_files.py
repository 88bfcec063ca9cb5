"""The storage contract on the stores that are quick to start. `make test-stores` has the others, and whole jobs."""

import errno
import os
import shutil

import pytest
from support import store_contract as contract
from support.data import churn_pipeline
from support.more_stores import arrow_store

import shardline
from shardline.store import files


class TestDisk(contract.Files, contract.Sources, contract.Races):
    @pytest.fixture
    def store(self, tmp_path_factory):
        return str(tmp_path_factory.mktemp("store"))


@pytest.mark.slow
class TestS3(contract.Files, contract.Sources, contract.Encodings, contract.Races):
    @pytest.fixture
    def store(self, s3):
        return s3

    def put_encoded(self, uri, data):
        fs, path = contract.other_client(uri)
        fs.pipe_file(path, data, ContentEncoding="gzip")

    def test_an_aborted_upload_leaves_no_parts_to_be_billed(self, store):
        contract.abort_writing(f"{store}/file", 60 * contract.MIB)
        fs, bucket = contract.other_client(store)
        assert fs.list_multipart_uploads(bucket) == []


class TestArrowWrapper(contract.Files, contract.Sources):
    @pytest.fixture
    def store(self, tmp_path):
        with arrow_store(tmp_path) as uri:
            yield uri


def test_a_store_that_spells_a_time_in_two_ways_is_not_taken_to_have_changed(tmp_path):
    folder = f"memory://{tmp_path.name}"
    contract.put(f"{folder}/a.csv", b"n\n1\n")
    assert contract.converted(folder, tmp_path) == [{"n": 1}]


def test_chains_on_a_disk_are_relative_to_the_pipeline_file(tmp_path):
    file = churn_pipeline(tmp_path, 200)
    for kind in ("zip", "tar"):
        shutil.make_archive(tmp_path / "packed", kind, tmp_path, "customers.csv")
        source = f"{kind}://*.csv::packed.{kind}"
        ingest = shardline.run(file, until="ingest", set={"source.uri": source}).steps["ingest"]
        assert sum(ingest.rows.values()) == 200
    absent = {"source.uri": "zip://other.csv::packed.zip"}
    assert "there are no files" in contract.refusal(shardline.run, file, until="ingest", set=absent)


@pytest.mark.parametrize("refusal", [errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS], ids=errno.errorcode.get)
def test_a_mount_without_hard_links_still_creates_a_file_only_once(tmp_path, monkeypatch, refusal):
    def link(source, target):
        raise OSError(refusal, os.strerror(refusal))

    monkeypatch.setattr(os, "link", link)
    file = tmp_path / "claim"
    assert files.create(str(file), b"first")
    assert not files.create(str(file), b"second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]
