"""The storage contract on the stores that are quick to start. `make test-stores` has the others, and whole jobs."""

import pytest
from support import store_contract as contract
from support.more_stores import arrow_store


class TestDisk(contract.Files, contract.Sources, contract.Races):
    @pytest.fixture
    def store(self, tmp_path_factory):
        return str(tmp_path_factory.mktemp("store"))


class TestS3(contract.Files, contract.Sources, contract.Races):
    @pytest.fixture
    def store(self, s3):
        return s3

    def test_an_aborted_upload_leaves_no_parts_to_be_billed(self, store):
        contract.abort_writing(f"{store}/file", 60 * contract.MIB)
        fs, bucket = contract.other_client(store)
        assert fs.list_multipart_uploads(bucket) == []


class TestArrowWrapper(contract.Files, contract.Sources):
    @pytest.fixture
    def store(self, tmp_path):
        with arrow_store(tmp_path) as uri:
            yield uri
