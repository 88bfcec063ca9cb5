"""These tests need the built images in the Docker engine and the cluster that DOCKER_HOST and KUBECONFIG name.

They also need an S3 server that containers, pods and this process all reach at AWS_ENDPOINT_URL, with its key in
AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Each module gets a bucket and a namespace, and removes them.
"""

import os
import uuid

import fsspec
import pytest
from kubernetes import client, config

import shardline

_S3 = ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


@pytest.fixture(scope="session")
def images():
    """The `resources` settings that name the images under test."""
    return {
        "registry": os.environ.get("SHARDLINE_TEST_REGISTRY", "localhost"),
        "tag": os.environ.get("SHARDLINE_TEST_TAG", shardline.__version__),
    }


@pytest.fixture(scope="session")
def s3_variables():
    if missing := [name for name in _S3 if not os.environ.get(name)]:
        pytest.fail(
            f"set {', '.join(missing)} for an S3 server that pods can reach; see docs/contributing/development.md",
            pytrace=False,
        )
    return {name: os.environ[name] for name in _S3} | {"AWS_EC2_METADATA_DISABLED": "true"}


@pytest.fixture(scope="module")
def bucket(s3_variables):
    store, name = fsspec.filesystem("s3", use_listings_cache=False), f"shardline-test-{uuid.uuid4().hex[:8]}"
    store.mkdir(name)
    yield f"s3://{name}"
    store.rm(name, recursive=True)


@pytest.fixture(scope="session")
def core():
    config.load_kube_config()
    return client.CoreV1Api()


@pytest.fixture(scope="module")
def namespace(core):
    name = f"shardline-test-{uuid.uuid4().hex[:8]}"
    core.create_namespace({"metadata": {"name": name}})
    yield name
    core.delete_namespace(name)
