"""The whole storage contract on MinIO, fake-gcs-server, Azurite, HDFS, and servers for SFTP and FTP."""

import os

import pytest
from support import more_stores
from support import store_contract as contract
from support.stores import gcs_bucket, minio_server, s3_bucket  # noqa: F401

from shardline.spec import file_urls


class Everything(contract.Files, contract.Sources, contract.Races, contract.Jobs, contract.RacingJobs):
    @pytest.fixture
    def variables(self, store):
        return dict(os.environ)


class TestS3(Everything):
    @pytest.fixture
    def store(self, minio_server):  # noqa: F811
        with s3_bucket(minio_server) as uri:
            yield uri


class TestGcs(Everything):
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, tmp_path_factory):
        with more_stores.fake_gcs(tmp_path_factory.mktemp("gcs")) as server:
            yield server

    @pytest.fixture
    def store(self, server):
        plain, _ = server
        with gcs_bucket(plain) as uri:
            yield uri

    @pytest.fixture
    def variables(self, server, store):
        _, tls = server
        return os.environ | tls


class TestAzure(Everything):
    @pytest.fixture(scope="class")
    @classmethod
    def port(cls, tmp_path_factory):
        with more_stores.azurite(tmp_path_factory.mktemp("azurite")) as port:
            yield port

    @pytest.fixture
    def store(self, port):
        with more_stores.azure_store(port, with_account=True) as uri:
            yield uri


class TestHdfs(Everything):
    @pytest.fixture(scope="class")
    @classmethod
    def port(cls, tmp_path_factory):
        with more_stores.hdfs(tmp_path_factory.mktemp("hdfs")) as port:
            yield port

    @pytest.fixture
    def store(self, port):
        with more_stores.hdfs_store(port) as uri:
            yield uri


class TestSftp(contract.Files, contract.Sources, contract.Jobs):
    @pytest.fixture
    def store(self, tmp_path_factory):
        folder = tmp_path_factory.mktemp("server")
        (folder / "served/place").mkdir(parents=True)
        with more_stores.served("sftp", folder, "p@ss/word") as url:
            yield file_urls.hide(f"{url}/place")

    @pytest.fixture
    def variables(self, store):
        return dict(os.environ)


class TestFtp(contract.Files, contract.Sources):
    @pytest.fixture
    def store(self, tmp_path_factory):
        folder = tmp_path_factory.mktemp("server")
        (folder / "served/place").mkdir(parents=True)
        with more_stores.served("ftp", folder, "p@ss/word") as url:
            yield file_urls.hide(f"{url}/place")
