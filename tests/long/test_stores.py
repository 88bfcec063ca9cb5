"""The whole storage contract on MinIO, fake-gcs-server, Azurite, HDFS, and servers for SFTP and FTP."""

import json
import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from azure.storage.blob import BlobServiceClient, generate_container_sas
from support import cli, more_stores
from support import store_contract as contract
from support.data import FAST, churn_pipeline
from support.programs import free_port
from support.stores import gcs_bucket, minio_server, s3_bucket  # noqa: F401
from support.training import write_shards
from torch.utils.data import DataLoader

import shardline
from shardline.shards import Shards
from shardline.spec import urls
from shardline.store import files


class Everything(contract.Files, contract.Sources, contract.Races, contract.Jobs, contract.RacingJobs):
    @pytest.fixture
    def variables(self, store):
        return dict(os.environ)


class ObjectStore(Everything, contract.Encodings):
    """MinIO lists nothing below an object that has a folder's name, so it is not one of these."""

    def test_an_empty_object_may_stand_for_a_folder(self, store, tmp_path):
        for marker in ("table", "table/day=1"):
            contract.put(f"{store}/{marker}", b"")
        contract.put(f"{store}/table/day=1/a.csv", b"n\n1\n")
        for source in ("table", "table/day=*", ""):
            assert contract.converted(f"{store}/{source}", tmp_path) == [{"n": 1, "day": 1}]

    def test_a_missing_bucket_is_refused(self, store, tmp_path):
        absent = store.replace("://", "://absent-")
        file = churn_pipeline(tmp_path, 300)
        assert "create the bucket first" in contract.refusal(shardline.run, file, root=absent, until="ingest")
        source = tmp_path / "customers.csv"
        assert "create the bucket first" in contract.refusal(shardline.convert, source, f"{absent}/out.csv")
        assert "there is no file" in contract.refusal(shardline.convert, f"{absent}/in.csv", tmp_path / "out.csv")


class TestS3(Everything):
    @pytest.fixture
    def store(self, minio_server):  # noqa: F811
        with s3_bucket(minio_server) as uri:
            yield uri


class TestGcs(ObjectStore):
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

    def put_encoded(self, uri, data):
        fs, path = contract.other_client(uri)
        fs.pipe_file(path, data, fixed_key_metadata={"content_encoding": "gzip"})
        assert fs.info(path)["contentEncoding"] == "gzip"

    def test_jobs_run_on_the_default_class_with_a_grpc_channel(self, store, variables):
        """Else the forked loaders would prove nothing."""
        code = (
            "import sys, gcsfs; from shardline.store import files; files.write(sys.argv[1], b'x');"
            "files.checksum(sys.argv[1]); fs = files.locate(sys.argv[1])[0];"
            "print(type(fs) is gcsfs.GCSFileSystem, fs._storage_control_client is not None)"
        )
        printed = subprocess.check_output([sys.executable, "-c", code, f"{store}/file"], env=variables, text=True)
        assert printed.split() == ["True", "True"]

    def test_a_key_file_that_is_no_key_is_refused(self, store, variables, tmp_path):
        (tmp_path / "key.json").write_text('{"type": "service_account"}')
        variables["FSSPEC_GS"] = json.dumps({"token": str(tmp_path / "key.json")})
        done = cli.shardline("convert", f"{store}/in.csv", tmp_path / "out.csv", status=2, env=variables)
        assert len(done.stderr.splitlines()) == 1
        assert "docs/reference/storage.md" in done.stderr


class TestAzure(ObjectStore):
    @pytest.fixture(scope="class")
    @classmethod
    def port(cls, tmp_path_factory):
        with more_stores.azurite(tmp_path_factory.mktemp("azurite")) as port:
            yield port

    @pytest.fixture
    def store(self, port):
        with more_stores.azure_store(port, with_account=True) as uri:
            yield uri

    def put_encoded(self, uri, data):
        fs, path = contract.other_client(uri)
        fs.pipe_file(path, data, content_settings={"content_encoding": "gzip"})

    def test_a_uri_may_name_the_container_alone(self, port, tmp_path):
        with more_stores.azure_store(port) as store:
            contract.put(f"{store}/in/a.csv", b"n\n1\n")
            assert contract.converted(f"{store}/in/*.csv", tmp_path) == [{"n": 1}]

    def test_another_accounts_container_is_not_read_in_its_place(self, store, tmp_path):
        contract.put(f"{store}/a.csv", b"n\n1\n")
        elsewhere = store.replace(more_stores.AZURE_ACCOUNT, "another")
        message = contract.refusal(shardline.convert, f"{elsewhere}/a.csv", tmp_path / "out.csv")
        assert "is in the account another" in message

    def test_a_wrong_key_is_refused(self, port, store, variables, tmp_path):
        variables |= more_stores.azure_variables(port, key="d3Jvbmc=")
        file = churn_pipeline(tmp_path, 300)
        for arguments in (["run", file, "--root", store], ["convert", f"{store}/*.csv", tmp_path / "out.csv"]):
            done = cli.shardline(*arguments, status=2, env=variables)
            assert len(done.stderr.splitlines()) == 1
            assert "where credentials are looked for" in done.stderr

    def test_a_signature_in_the_url_logs_in_and_is_written_nowhere(self, tmp_path):
        """Without a connection string adlfs speaks only TLS, so this has a server of its own."""
        public, private = more_stores.certificate(tmp_path)
        with more_stores.azurite(tmp_path, "--cert", public, "--key", private) as port:
            [connection] = more_stores.azure_variables(port, scheme="https").values()
            service = BlobServiceClient.from_connection_string(connection, connection_verify=str(public))
            container = service.create_container("signed")
            file = churn_pipeline(tmp_path, 300)
            container.upload_blob("in/a.csv", (tmp_path / "customers.csv").read_bytes())
            tomorrow = datetime.now(UTC) + timedelta(days=1)
            login = {"account_key": more_stores.AZURE_KEY, "permission": "racwdl", "expiry": tomorrow}
            query = generate_container_sas(more_stores.AZURE_ACCOUNT, "signed", **login)
            # `anon` keeps adlfs from looking for any other credential.
            client = {"account_host": f"127.0.0.1:{port}/{more_stores.AZURE_ACCOUNT}", "anon": True}
            variables = os.environ | {"FSSPEC_ABFS": json.dumps(client), "SSL_CERT_FILE": str(public)}
            place = f"abfss://signed@{more_stores.AZURE_ACCOUNT}.dfs.core.windows.net"
            uris = ["--root", f"{place}/root?{query}", "--set", f"source.uri={place}/in/*.csv?{query}"]
            done = cli.shardline("run", file, *uris, "--until", "transform", "--json", env=variables)
            stored = b"".join(container.download_blob(name).readall() for name in container.list_blob_names())
        assert sum(json.loads(done.stdout)["steps"]["transform"]["rows"].values()) == 300
        assert f"{place}/in/*.csv".encode() in stored
        assert b"sig=" not in stored + done.stdout.encode() + done.stderr.encode()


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

    def test_a_folder_that_may_not_be_read_is_not_passed_over(self, store, tmp_path):
        for name in ("day=1/a.csv", "day=2/a.csv", "_temporary/a.csv"):
            contract.put(f"{store}/table/{name}", b"n\n1\n")
        fs, path = contract.other_client(store)
        fs.chmod(f"{path}/table/_temporary", "000")
        assert len(contract.converted(f"{store}/table", tmp_path)) == 2
        fs.chmod(f"{path}/table/day=2", "000")
        for source in ("table", "table/day=*/*.csv"):
            message = contract.refusal(shardline.convert, f"{store}/{source}", tmp_path / "out.csv")
            assert "Permission denied" in message
            assert "day=2" in message
        assert len(contract.converted(f"{store}/table/*=1/*.csv", tmp_path)) == 1

    def test_a_data_nodes_error_is_not_taken_for_the_files_bytes(self, store):
        contract.put(f"{store}/file", bytes(5000))
        fs, path = contract.other_client(f"{store}/file")
        with files.open_to_read(f"{store}/file") as stream:
            fs.pipe_file(path, bytes(10))  # The name node sends a client on, and the data node finds no such range.
            stream.seek(4000)
            with pytest.raises(OSError, match=r"[Oo]ffset|EOF"):
                stream.read(100)

    def test_a_root_that_may_not_be_written_is_refused(self, store, tmp_path):
        stranger = store.replace(more_stores.HDFS_USER, "stranger")
        message = contract.refusal(shardline.run, churn_pipeline(tmp_path, 300), root=stranger, until="ingest")
        assert f"root: cannot use {stranger}: Permission denied: user=stranger" in message


@pytest.mark.skipif("ARROW_LIBHDFS_DIR" not in os.environ, reason="set ARROW_LIBHDFS_DIR and JAVA_HOME for hdfs://")
class TestNativeHdfs(Everything):
    @pytest.fixture(scope="class")
    @classmethod
    def port(cls, tmp_path_factory):
        port = free_port()
        with more_stores.hdfs(tmp_path_factory.mktemp("hdfs"), port), pytest.MonkeyPatch.context() as patch:
            patch.setenv("CLASSPATH", more_stores.hadoop_classpath())
            yield port

    @pytest.fixture
    def store(self, port):
        uri = f"hdfs://{more_stores.HDFS_USER}@127.0.0.1:{port}/{uuid.uuid4().hex}"
        fs, path = contract.other_client(uri)
        fs.mkdir(path)
        return uri

    def test_forked_loaders_see_every_row_once(self, store, variables):
        """Java does not survive a fork, so the workers are spawned."""
        uri = write_shards(store, [100, 37, 64, 99])
        dataset = Shards(uri).torch_dataset("train", 16, seed=1)

        def rows(context):
            loader = DataLoader(dataset, batch_size=None, timeout=120, num_workers=2, multiprocessing_context=context)
            return sorted(row for features, _ in loader for row in features["row"].tolist())

        assert rows("spawn") == list(range(300))
        with pytest.raises(shardline.InputError, match='multiprocessing_context="spawn"'):
            rows("fork")

    def test_a_run_prints_no_stack_trace_of_javas(self, store, tmp_path):
        done = cli.shardline("run", churn_pipeline(tmp_path, 600, **FAST), "--root", store)
        assert "Exception" not in done.stderr

    def test_a_root_that_may_not_be_written_is_refused(self, store, tmp_path):
        stranger = store.replace(more_stores.HDFS_USER, "stranger")
        done = cli.shardline("run", churn_pipeline(tmp_path, 300), "--root", stranger, status=2)
        assert "Permission denied" in done.stderr.splitlines()[-1]


class TestSftp(contract.Files, contract.Sources, contract.Jobs):
    @pytest.fixture
    def store(self, tmp_path_factory):
        folder = tmp_path_factory.mktemp("server")
        (folder / "served/place").mkdir(parents=True)
        with more_stores.served("sftp", folder, "p@ss/word") as url:
            yield urls.hide(f"{url}/place")

    @pytest.fixture
    def variables(self, store):
        return dict(os.environ)


class TestFtp(contract.Files, contract.Sources):
    @pytest.fixture
    def store(self, tmp_path_factory):
        folder = tmp_path_factory.mktemp("server")
        (folder / "served/place").mkdir(parents=True)
        with more_stores.served("ftp", folder, "p@ss/word") as url:
            yield urls.hide(f"{url}/place")
