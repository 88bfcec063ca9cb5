"""A store's failure is one line. It has status 2 if a retry would meet it again, and 1 if not."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import fsspec
import pytest
from support import cli
from support.data import churn_pipeline
from support.more_stores import arrow_store, served
from support.programs import free_port, serving
from support.store_contract import put, refusal
from support.training import write_shards

import shardline
from shardline.source_files.listing import list_files
from shardline.store import files


@pytest.fixture
def file(tmp_path):
    return churn_pipeline(tmp_path, 300)


def test_a_missing_bucket_is_refused_wherever_it_is_named(bucket, file, tmp_path):
    absent = f"{bucket}-not-there"
    source = tmp_path / "customers.csv"
    assert "create the bucket first" in refusal(shardline.run, file, root=absent, until="ingest")
    assert "create the bucket first" in refusal(shardline.convert, source, f"{absent}/out.csv")
    assert "there is no file or folder" in refusal(shardline.convert, f"{absent}/in.csv", tmp_path / "out.csv")


@pytest.mark.parametrize("variable", ["AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"])
@pytest.mark.parametrize("value", ["wrong", ""])
def test_a_wrong_or_missing_key_is_refused_wherever_it_is_needed(s3, file, tmp_path, monkeypatch, variable, value):
    put(f"{s3}/in.csv", b"n\n1\n")
    monkeypatch.setenv(variable, value)
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    for message in (
        refusal(shardline.run, file, root=s3, until="ingest"),
        refusal(shardline.convert, f"{s3}/in.csv", tmp_path / "out.csv"),
        refusal(shardline.convert, f"{s3}/*.csv", tmp_path / "out.csv"),
        refusal(shardline.convert, tmp_path / "customers.csv", f"{s3}/out.csv"),
        refusal(shardline.predict, f"{s3}/model", tmp_path / "customers.csv", tmp_path / "out.csv"),
    ):
        assert f"cannot use {s3}" in message
        assert "where credentials are looked for" in message


def test_a_web_server_that_sends_no_ranges_is_refused(tmp_path):
    churn_pipeline(tmp_path, 5000)
    port = free_port()
    command = [sys.executable, "-m", "http.server", str(port), "--bind", "127.0.0.1", "--directory", tmp_path]
    with serving(command, port, tmp_path / "server.log"):
        message = refusal(shardline.convert, f"http://127.0.0.1:{port}/customers.csv", tmp_path / "out.csv")
    assert "does not send parts of a file" in message


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_by_gcs_is_asked_for_no_second_time(status, tmp_path):
    """Neither emulator checks who asks, so this server answers as Google's JSON API does."""
    requests = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(status)
            self.end_headers()
            error = {"code": status, "message": "Anonymous caller does not have storage.objects.get access."}
            self.wfile.write(json.dumps({"error": error}).encode())

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = {"STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{server.server_port}", "FSSPEC_GS": '{"token": "anon"}'}
        done = cli.shardline("step", "ingest", "gs://bucket/pipeline.yaml", status=2, env=os.environ | address)
        server.shutdown()
    assert len(requests) == 1
    assert len(done.stderr.splitlines()) == 1
    assert "does not have storage.objects.get access" in done.stderr


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("s4://bucket/root", "unknown scheme 's4'"),
        ("s3://not a bucket/root", "Invalid bucket name"),
        ("s3a://key:secret@bucket/root", "takes no key from a URL"),
    ],
)
def test_a_uri_that_can_name_nothing(s3, file, monkeypatch, uri, expected):
    monkeypatch.setenv("SHARDLINE_SECRET_URLS", "")
    assert expected in refusal(shardline.run, file, root=uri, until="ingest")


@pytest.mark.parametrize(
    ("module", "uri", "extra"),
    [
        ("adlfs", "abfss://a@b.dfs.core.windows.net/c", "azure"),
        ("requests", "webhdfs://127.0.0.1:1/c", "hdfs"),
        ("s3fs", "zip://a.csv::s3://b/c.zip", "s3"),
    ],
)
def test_a_missing_extra_is_named(module, uri, extra, tmp_path):
    code = f"import sys; sys.modules[{module!r}] = None; from shardline.cli.main import main; main()"
    command = [sys.executable, "-c", code, "convert", uri, tmp_path / "out.csv"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert f'pip install ".[{extra}]"' in done.stderr


def test_hdfs_without_hadoop_points_to_webhdfs(tmp_path):
    no_hadoop = {"JAVA_HOME": str(tmp_path), "HADOOP_HOME": str(tmp_path), "ARROW_LIBHDFS_DIR": str(tmp_path)}
    done = cli.shardline(
        "convert", "hdfs://127.0.0.1:1/a.csv", tmp_path / "out.csv", status=2, env=os.environ | no_hadoop
    )
    assert "use webhdfs://" in done.stderr


def test_a_forked_loader_is_told_that_hdfs_needs_spawn(tmp_path):
    from torch.utils.data import DataLoader

    from shardline.shards import Shards

    with arrow_store(tmp_path) as store:
        dataset = Shards(write_shards(store, [20])).torch_dataset("train", 8)
        with pytest.raises(shardline.InputError, match='multiprocessing_context="spawn"'):
            list(DataLoader(dataset, batch_size=None, num_workers=1, multiprocessing_context="fork"))


@pytest.mark.parametrize("protocol", ["http", "sftp", pytest.param("ftp", marks=pytest.mark.slow)])
def test_a_wrong_password_is_refused(protocol, tmp_path):
    put(f"{tmp_path}/served/a.csv", b"n\n1\n")
    with served(protocol, tmp_path, "right") as url:
        assert list_files(f"{url}/a.csv")[0].head == b"n\n1\n"
        assert "there is no file" in refusal(shardline.convert, f"{url}/b.csv", tmp_path / "out.csv")
        if protocol == "http":
            assert "only read from" in refusal(shardline.run, churn_pipeline(tmp_path, 300), root=f"{url}/root")
            assert "only read from" in refusal(files.create, f"{url}/new", b"")
        message = refusal(shardline.convert, f"{url.replace('right', 'wr0ng')}/a.csv", tmp_path / "out.csv")
    assert "where credentials are looked for" in message
    assert "wr0ng" not in message


@pytest.mark.parametrize("scheme", ["http", "webhdfs", "ftp"])
def test_a_server_that_is_down_is_not_taken_for_an_empty_one(scheme, tmp_path):
    uri = f"{scheme}://127.0.0.1:{free_port()}/data"
    for ask in (files.exists, list_files):
        with pytest.raises(OSError, match=f"^the server failed at {uri}: "):
            ask(uri)
    if scheme != "http":
        with pytest.raises(OSError, match=f"^the server failed at {uri}: "):
            files.sizes(uri)
    done = cli.shardline("convert", uri, tmp_path / "out.csv", status=1)
    assert len(done.stderr.splitlines()) == 1
