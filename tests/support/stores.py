"""Real object stores on loopback: MinIO for `s3://`, and an emulator for `gs://`.

Import the fixtures into a test module or a conftest.py. `s3` and `gcs` each give the URI of a new, empty bucket,
and set the variables by which this process and its children find the server. `bucket` gives each in turn.
"""

import json
import os
import sys
import urllib.request
import uuid
from contextlib import contextmanager

import fsspec
import pytest

from support.programs import conda, free_port, serving, wait_until

ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-key"


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    """The environment variables for a running MinIO."""
    with minio(tmp_path_factory.mktemp("minio"), free_port()) as (_, environment):
        yield environment


@contextmanager
def minio(folder, port):
    """The server's process, and the variables by which clients find it."""
    command = [conda("minio-server") / "bin/minio", "server", folder / "data", "--address", f"127.0.0.1:{port}"]
    settings = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY, "HOME": str(folder)}
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    with serving(command, port, folder / "log", env=os.environ | settings | quiet) as process:
        wait_until(lambda: _answers(f"http://127.0.0.1:{port}/minio/health/cluster"), "MinIO")
        environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        yield process, environment


@pytest.fixture(scope="session")
def gcs_server(tmp_path_factory):
    """The environment variables for a running GCS emulator."""
    folder, port = tmp_path_factory.mktemp("gcs"), free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "-q", "-M", "-H", "127.0.0.1", f"--port={port}"]
    with serving(command, port, folder / "log", cwd=folder):
        yield {
            "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{port}",
            "FSSPEC_GS": json.dumps({"token": "anon"}),
        }


@pytest.fixture
def s3(minio_server):
    with s3_bucket(minio_server) as uri:
        yield uri


@pytest.fixture
def gcs(gcs_server):
    with gcs_bucket(gcs_server) as uri:
        yield uri


@pytest.fixture(params=["s3", "gcs"])
def bucket(request):
    return request.getfixturevalue(request.param)


@contextmanager
def s3_bucket(server):
    """What the `s3` fixture gives, for fixtures of a wider scope."""
    with pointed_at(server, "s3") as name:
        fsspec.filesystem("s3").mkdir(name)
        yield f"s3://{name}"


@contextmanager
def gcs_bucket(server):
    with pointed_at(server, "gs") as name:
        url, body = f"{server['STORAGE_EMULATOR_HOST']}/storage/v1/b", json.dumps({"name": name}).encode()
        urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})).close()
        yield f"gs://{name}"


@contextmanager
def pointed_at(server, protocol):
    """Set a server's variables for the length of the block, which gets a new name for a bucket."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
            patch.delenv(name, raising=False)
        for name, value in server.items():
            patch.setenv(name, value)
        if "FSSPEC_GS" in server:  # fsspec read its variables when it was imported.
            patch.setitem(fsspec.config.conf, "gs", json.loads(server["FSSPEC_GS"]))
        client = fsspec.get_filesystem_class(protocol)
        client.clear_instance_cache()
        yield f"bucket-{uuid.uuid4().hex[:12]}"
        client.clear_instance_cache()


def _answers(url):
    try:
        with urllib.request.urlopen(url, timeout=5):
            return True
    except OSError:
        return False
