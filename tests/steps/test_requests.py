"""How often the steps ask a store for a file."""

import threading
from collections import Counter

import pyarrow.parquet as pq
import pytest
from support.counted_store import counted_uri, requests
from support.data import SPLITS, churn_pipeline

import shardline
from shardline.compute.dataset import Dataset
from shardline.store.artifact import Artifact


@pytest.fixture(scope="module")
def ingested(tmp_path_factory):
    """An artifact of ingest with several files in each split."""
    file = churn_pipeline(tmp_path_factory.mktemp("churn"))
    run = shardline.run(file, until="ingest", set={"source.partition_size": "16KiB"})
    artifact = Artifact.open(run.steps["ingest"].uri)
    assert len(artifact.files_in("train")) > 3
    return artifact


def test_a_manifest_tells_the_row_groups_that_the_footers_do(ingested):
    for file in ingested.manifest.files:
        footer = pq.read_metadata(ingested.uri_of(file.path))
        assert file.row_groups == [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]


def test_cutting_a_dataset_into_chunks_opens_one_file(ingested):
    dataset = Dataset(counted_uri(ingested.uri), ingested.manifest.files)
    with requests() as made:
        rows = {split: sum(chunk.rows for chunk in dataset.chunks(split)) for split in SPLITS}
    assert rows == ingested.manifest.rows
    assert len(made) == 1


def test_files_whose_row_groups_were_not_recorded_give_the_same_chunks(ingested):
    listed = ingested.manifest.files
    some_unrecorded = [
        file.model_copy(update={"row_groups": None}) if index % 2 else file for index, file in enumerate(listed)
    ]
    for split in SPLITS:
        assert Dataset(ingested.uri, some_unrecorded).parts(split) == Dataset.of(ingested).parts(split)


def requests_in_turn(folder, partitions):
    """What the driver itself asks of the root in a first run and a second, on a source with bad rows throughout."""
    folder.mkdir()
    rows = "".join(f"{row},{row % 2}\n" if row % 20 else "short\n" for row in range(1001, 3001))
    (folder / "rows.csv").write_text(f"x,y\n{rows}")
    source = {"uri": str(folder / "rows.csv"), "partition_size": len(rows) // partitions, "max_bad_rows": 100}
    pipeline = {"name": "many", "source": source, "label": "y"}
    with requests() as made:
        for _ in range(2):
            run = shardline.run(pipeline, root=counted_uri(folder / "root"), until="transform")
    assert run.steps["ingest"].manifest.details["partitions"] >= partitions
    of_driver = [request for request in made if request.thread == threading.get_ident()]
    # This store removes a folder file by file, as only FTP and SFTP do.
    return Counter(request.kind for request in of_driver if "/_scratch" not in request.path)


def test_the_driver_makes_no_request_for_each_partition_in_turn(tmp_path):
    assert requests_in_turn(tmp_path / "many", 24) == requests_in_turn(tmp_path / "few", 4)
