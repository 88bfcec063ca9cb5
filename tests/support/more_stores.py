"""More real stores on loopback. Each `*_store` context manager gives the URI of a new, empty place.

Azurite, fake-gcs-server and HDFS take long to install. rclone (HTTP, SFTP) and pyftpdlib (FTP) do not.
"""

import base64
import json
import os
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import fsspec
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper, HadoopFileSystem
from pyarrow.fs import LocalFileSystem

from shardline.spec.urls import URLS_VARIABLE
from support.programs import conda, free_port, go, maven, npm, pypi, serving, wait_until
from support.stores import pointed_at

AZURE_ACCOUNT = "testaccount"
AZURE_KEY = base64.b64encode(b"the key of the test account").decode()
HDFS_USER = "tester"
_HDFS = Path(__file__).with_name("hdfs")


def certificate(folder):
    """The files of a new certificate for 127.0.0.1, and of its key."""
    public = folder / "certificate.pem"
    private = folder / "key.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=127.0.0.1"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request, *names, "-out", public, "-keyout", private], check=True, capture_output=True)
    return public, private


@contextmanager
def fake_gcs(folder):
    """The variables for its plain port, and those for its TLS port.

    gcsfs uses gRPC only with TLS. A process must have those variables from its start, to trust the certificate.
    """
    plain_port = free_port()
    tls_port = free_port()
    public, private = certificate(folder)
    command = [
        go("github.com/fsouza/fake-gcs-server@v1.56.1"),
        *("-backend", "memory", "-log-level", "error", "-host", "127.0.0.1", "-public-host", "127.0.0.1"),
        *("-scheme", "both", "-port-http", str(plain_port), "-port", str(tls_port)),
        *("-external-url", f"http://127.0.0.1:{plain_port}"),
        *("-cert-location", public, "-private-key-location", private),
    ]
    plain = {"STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{plain_port}", "FSSPEC_GS": json.dumps({"token": "anon"})}
    tls = {
        "STORAGE_EMULATOR_HOST": f"https://127.0.0.1:{tls_port}",
        "SSL_CERT_FILE": str(public),
        "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(public),
    }
    with serving(command, tls_port, folder / "log"):
        yield plain, tls


@contextmanager
def azurite(folder, *options):
    """The server's port."""
    port = free_port()
    command = [
        npm("azurite@3.35.0") / "azurite-blob",
        *("--blobHost", "127.0.0.1", "--blobPort", str(port), "--disableTelemetry", "--inMemoryPersistence"),
        *("--silent", "--skipApiVersionCheck", *options),
    ]
    accounts = {"AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}"}
    with serving(command, port, folder / "log", cwd=folder, env=os.environ | accounts):
        yield port


def azure_variables(port, key=AZURE_KEY, scheme="http"):
    """With a connection string, adlfs asks no other address for a token."""
    endpoint = f"{scheme}://127.0.0.1:{port}/{AZURE_ACCOUNT}"
    text = f"DefaultEndpointsProtocol={scheme};AccountName={AZURE_ACCOUNT};AccountKey={key};BlobEndpoint={endpoint}"
    return {"AZURE_STORAGE_CONNECTION_STRING": text}


@contextmanager
def azure_store(port, with_account=False):
    with pointed_at(azure_variables(port), "az") as name:
        fsspec.filesystem("az").mkdir(name)
        # The connection string gives the address. The host in the URI only names the account.
        yield f"abfss://{name}@{AZURE_ACCOUNT}.dfs.core.windows.net" if with_account else f"az://{name}"


def hadoop_classpath():
    return os.pathsep.join(map(str, maven(_HDFS / "hadoop-minicluster.xml").glob("*.jar")))


@contextmanager
def hdfs(folder, native_port=None):
    """The port of WebHDFS."""
    port = free_port()
    ports = [str(native_port or free_port()), str(port)]
    command = ["java", "-Xmx1g", "-cp", hadoop_classpath(), _HDFS / "MiniCluster.java", folder, *ports]
    with serving(command, port, folder / "log", cwd=folder):
        wait_until((folder / "ready").exists, "HDFS")
        yield port


@contextmanager
def hdfs_store(port):
    uri = f"webhdfs://{HDFS_USER}@127.0.0.1:{port}/{uuid.uuid4().hex}"
    fs, path = fsspec.url_to_fs(uri)
    fs.mkdir(path)
    yield uri


class _HadoopOnDisk(HadoopFileSystem):
    """fsspec's client for hdfs://, over Arrow's file system for a disk. It needs no libhdfs."""

    protocol = "arrow"  # A disk lacks the rename that makes create-if-absent atomic on HDFS.

    def __init__(self, host, port, **options):
        assert (host, port) == ("127.0.0.1", 8020)
        ArrowFSWrapper.__init__(self, LocalFileSystem(), **options)


@contextmanager
def arrow_store(folder):
    (folder / "arrow").mkdir()
    fsspec.register_implementation("hdfs", _HadoopOnDisk, clobber=True)
    try:
        yield f"hdfs://127.0.0.1:8020{folder}/arrow"
    finally:
        fsspec.register_implementation("hdfs", HadoopFileSystem, clobber=True)


@contextmanager
def served(protocol, folder, password):
    """The URL, with a user and the password, at which `folder/served` is served over `http`, `sftp` or `ftp`."""
    port = free_port()
    top = folder / "served"
    top.mkdir(parents=True, exist_ok=True)
    variables = dict(os.environ)
    if protocol == "ftp":
        variables["PYTHONPATH"] = str(pypi("pyftpdlib==2.0.1"))
        command = [sys.executable, "-m", "pyftpdlib", "--interface", "127.0.0.1", "--port", str(port), "--write"]
        command += ["--directory", top, "--username", "me", "--password", password]
    else:
        command = [conda("rclone") / "bin/rclone", "serve", protocol, top, "--addr", f"127.0.0.1:{port}"]
        command += ["--user", "me", "--pass", password]
        command += ["--config", os.devnull, "--cache-dir", folder / "cache"]
    with serving(command, port, folder / "log", env=variables), forgetting_secrets():
        yield f"{protocol}://me:{quote(password, safe='')}@127.0.0.1:{port}"


@contextmanager
def forgetting_secrets():
    """Forget, after the block, the secrets of URLs that this process has come to know in it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(URLS_VARIABLE, "")
        yield
