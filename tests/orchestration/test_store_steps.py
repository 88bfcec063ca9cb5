"""The cache on object stores. The orchestrators' tests run all the steps there: Airflow's on S3, KFP's on GCS."""

import json
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from support import cli
from support.data import churn_pipeline, customers, write_csv
from support.orchestrators import shards

import shardline


@pytest.fixture
def file(tmp_path):
    return churn_pipeline(tmp_path, 400)


def upload(table, uri, folder):
    store, path = fsspec.url_to_fs(uri)
    store.pipe_file(path, write_csv(table, folder / "upload.csv").read_bytes())


@pytest.mark.slow
def test_a_rerun_redoes_only_what_changed_or_was_lost(bucket, file, tmp_path):
    def run():
        return shardline.run(file, root=f"{bucket}/root", until="transform", set={"source.uri": f"{bucket}/in/*.csv"})

    upload(customers(400), f"{bucket}/in/1.csv", tmp_path)
    first, store = run().steps, fsspec.url_to_fs(bucket, use_listings_cache=False)[0]
    assert shards(first["transform"].uri) == shards(shardline.run(file, until="transform").steps["transform"].uri)
    assert all(result.cached for result in run().steps.values())
    assert not store.find(f"{bucket}/root/_scratch")

    store.rm_file(store.find(f"{first['transform'].uri}/train")[0])
    mended = run().steps
    assert (mended["ingest"].cached, mended["transform"].cached) == (True, False)
    assert run().steps["transform"].uri == mended["transform"].uri

    upload(customers(400, seed=1), f"{bucket}/in/2.csv", tmp_path)
    assert run().steps["ingest"].manifest.details["reused_partitions"] == 1
    upload(customers(100, seed=2), f"{bucket}/in/1.csv", tmp_path)
    assert sum(run().steps["ingest"].rows.values()) == 500


@pytest.mark.slow
def test_two_runs_at_once_end_with_one_artifact(s3, file):
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: cli.run_steps(file, "--root", s3, "--until", "ingest"), range(2)))
    assert runs[0]["ingest"]["uri"] == runs[1]["ingest"]["uri"]
    assert len(fsspec.filesystem("s3", use_listings_cache=False).glob(f"{s3}/ingest/*/*/manifest.json")) == 1


def test_convert_goes_from_one_store_to_the_other(s3, gcs, tmp_path):
    upload(customers(50), f"{s3}/in.csv", tmp_path)
    shardline.convert(f"{s3}/in.csv", f"{gcs}/out.jsonl")
    rows = [json.loads(line) for line in fsspec.filesystem("gs").cat_file(f"{gcs}/out.jsonl").splitlines()]
    assert [row["customer_id"] for row in rows] == customers(50)["customer_id"].to_pylist()
