"""The tutorial's last part, for the tests that have a cluster."""

import shardline
from shardline.sample.files import write_sample
from support.manual.pages import files_of


def write_cluster_pipeline(folder, bucket):
    """The page's cluster.yaml, with its two tables in the bucket."""
    write_sample(folder)
    for table in ("orders", "customers"):
        shardline.convert(folder / f"{table}.csv", f"{bucket}/{table}.parquet")
    file = folder / "cluster.yaml"
    file.write_text(files_of("tutorial.md")["cluster.yaml"].replace("s3://my-bucket", bucket))
    return file


def assert_published_with_its_join(file):
    [version] = shardline.versions(file)
    assert version.metrics["auc"] > 0.8
    assert "customer" in shardline.lineage(version.uri)["source"]["joins"]
