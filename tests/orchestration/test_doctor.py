"""`shardline doctor` without a cluster. tests/cluster has the rest."""

import os

import fsspec
import pytest
from support import cli
from support.data import churn_pipeline


@pytest.fixture
def file(tmp_path):
    return churn_pipeline(tmp_path, 50, root="work/nightly", publish="models")


def test_a_sound_pipeline_passes_and_leaves_nothing(file):
    before = sorted(file.parent.rglob("*"))
    lines = cli.shardline("doctor", file).stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [["✓", "root:"], ["✓", "publish:"], ["✓", "source:"]]
    assert sorted(file.parent.rglob("*")) == before


def test_an_object_store_is_left_as_it_was(file, s3):
    assert f"can write, read and delete in {s3}/root" in cli.shardline("doctor", file, "--root", f"{s3}/root").stdout
    assert fsspec.filesystem("s3", use_listings_cache=False).find(s3) == []


def test_each_fault_gets_one_line_and_hides_no_other(file, s3):
    settings = ["--root", "s3://no-such-bucket", "--set", f"publish={file}/models", "--set", "label=chruned"]
    done = cli.shardline("doctor", file, *settings, status=2)
    root, publish, source = done.stdout.splitlines()
    assert root.endswith("create the bucket first")
    assert publish.endswith("choose another folder")
    assert source.endswith("did you mean 'churned'?")
    assert done.stderr == "error: 3 checks failed\n"


def test_a_file_for_pods_needs_a_cluster_unless_told_otherwise(file):
    arguments = ["doctor", file, "--set", "resources.cpu=1"]
    environment = os.environ | {"KUBECONFIG": str(file.with_name("absent"))}
    last_line = cli.shardline(*arguments, env=environment, status=2).stdout.splitlines()[-1]
    assert "found no Kubernetes cluster" in last_line
    assert last_line.endswith("pass --no-pods")
    cli.shardline(*arguments, "--no-pods", env=environment)


def test_a_failure_names_its_subject_once(file):
    done = cli.shardline("doctor", file, "--root", f"{file}/root", status=2)
    assert done.stdout.startswith("✗ root: cannot use ")
