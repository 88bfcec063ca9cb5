import csv
import shutil

import pyarrow.parquet as pq
import pytest
from support.data import customers
from support.joined import plans_join
from support.nightly import new_job
from support.our_server import our_server

import shardline


@pytest.fixture(scope="session")
def two_nights(tmp_path_factory):
    """A job with a derived column and a join, which has published two versions."""
    folder = tmp_path_factory.mktemp("served")
    source = {"uri": "customers.csv", "derive": {"decade": "age // 10"}}
    job = new_job(folder, source=source, joins={"plans": plans_join(folder)}, gates={"enforce": False})
    job.run(customers(2000, seed=1))
    job.run(customers(2000, seed=2))
    return job


@pytest.fixture
def job(two_nights, tmp_path):
    """A copy of the job, whose repository a test may change."""
    shutil.copytree(two_nights.folder / "models", tmp_path / "models")
    for name in ("pipeline.yaml", "plans.csv"):
        shutil.copy(two_nights.folder / name, tmp_path)
    return type(two_nights)(tmp_path)


@pytest.fixture(scope="session")
def rows(two_nights):
    """The rows of the last night's file, as a client that reads it would send them."""
    with open(two_nights.folder / "customers.csv", newline="") as file:
        return [{name: cell or None for name, cell in row.items()} for row in csv.DictReader(file)]


@pytest.fixture(scope="session")
def predicted(two_nights, tmp_path_factory):
    """What `predict` gives for those rows, by version."""
    folder = tmp_path_factory.mktemp("predicted")
    predictions = {}
    for version in ("1", "2"):
        out = folder / f"{version}.parquet"
        shardline.predict(two_nights.models / version, two_nights.folder / "customers.csv", out)
        predictions[version] = pq.read_table(out).to_pylist()
    assert predictions["1"][0] != predictions["2"][0]
    return predictions


@pytest.fixture(scope="session")
def server(two_nights, tmp_path_factory):
    """A server with the default settings, for tests that do not change it."""
    with our_server(tmp_path_factory.mktemp("server"), two_nights.models) as running:
        yield running
