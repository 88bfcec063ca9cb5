"""Someone else's folder of Parquet in place of ingest's artifact."""

from pathlib import Path

import fsspec
import pyarrow.parquet as pq
import pytest
from support.data import churn_pipeline, customers
from support.orchestrators import manifest, shards

import shardline


@pytest.fixture
def file(tmp_path):
    return churn_pipeline(tmp_path, 500, split={"key": "customer_id"})


def write(table, uri):
    with fsspec.open(str(uri), "wb") as stream:
        pq.write_table(table, stream)


def test_a_plain_folder_gives_the_shards_that_ingesting_it_would(file, tmp_path):
    write(customers(500), tmp_path / "theirs/0.parquet")
    (tmp_path / "theirs/_SUCCESS").touch()
    adopted = shardline.step("transform", file, inputs={"ingest": tmp_path / "theirs"})
    direct = shardline.run(file, until="transform", root=tmp_path / "other", set={"source.uri": "theirs"})
    assert shards(adopted.uri) == shards(direct.steps["transform"].uri)

    assert shardline.step("transform", file, inputs={"ingest": tmp_path / "theirs"}).cached
    write(customers(400), tmp_path / "theirs/0.parquet")
    assert sum(shardline.step("transform", file, inputs={"ingest": tmp_path / "theirs"}).rows.values()) == 400


def test_folders_named_for_the_splits_are_kept(file, s3):
    table = customers(500)
    for path, rows in {"train/a": table[:200], "train/b": table[200:450], "test/a": table[450:]}.items():
        write(rows, f"{s3}/theirs/{path}.parquet")
    done = shardline.step("transform", file, inputs={"ingest": f"{s3}/theirs/"})
    assert done.rows == {"train": 450, "validation": 0, "test": 50}
    held = pq.read_table(f"{manifest(done.uri)['inputs']['ingest']['uri']}/test")
    assert held["customer_id"].to_pylist() == table["customer_id"][450:].to_pylist()


@pytest.mark.parametrize("path", ["{}.parquet", "{}.parquet/part-0.parquet"])
def test_files_named_for_the_splits_are_kept_unless_there_is_only_one(file, tmp_path, path):
    table = customers(500)
    write(table[:450], tmp_path / "theirs" / path.format("train"))
    assert all(shardline.step("transform", file, inputs={"ingest": tmp_path / "theirs"}).rows.values())
    write(table[450:], tmp_path / "theirs" / path.format("test"))
    done = shardline.step("transform", file, inputs={"ingest": tmp_path / "theirs"})
    assert done.rows == {"train": 450, "validation": 0, "test": 50}


@pytest.mark.parametrize(("path", "pattern"), [("{}.parquet", "*.parquet"), ("{}/0.parquet", "*/*.parquet")])
def test_a_glob_keeps_the_splits_too(file, tmp_path, path, pattern):
    for split, rows in (("train", customers(500)[:450]), ("test", customers(500)[450:])):
        write(rows, tmp_path / "theirs" / path.format(split))
    done = shardline.step("transform", file, inputs={"ingest": tmp_path / "theirs" / pattern})
    assert done.rows == {"train": 450, "validation": 0, "test": 50}


def test_a_lone_step_needs_the_name_under_which_a_model_is_published(tmp_path):
    with pytest.raises(shardline.InputError, match="name: is required"):
        shardline.step("transform", {"label": "churned", "publish": "models"}, inputs={"ingest": tmp_path})


def test_a_lone_transform_needs_only_a_label_and_leaves_out_pandas_index(tmp_path):
    (tmp_path / "theirs").mkdir()
    customers(300).to_pandas().sample(frac=1, random_state=0).to_parquet(tmp_path / "theirs/rows.parquet")
    done = shardline.step("transform", {"label": "churned"}, inputs={"ingest": tmp_path / "theirs"}, root=tmp_path)
    assert "left out '__index_level_0__': it is the row number that pandas saved" in done.manifest.notices
    assert not any("index" in name for name in done.manifest.details["features"])
    assert Path(done.report).is_file()


def test_a_source_that_was_split_already_is_split_anew_with_a_note(tmp_path):
    for name in ("train", "test"):
        write(customers(100, seed=len(name)), tmp_path / f"theirs/{name}.parquet")
    (notice,) = shardline.step("ingest", churn_pipeline(tmp_path, source="theirs")).manifest.notices
    assert notice.startswith("the source has files for train and for test")


def test_partitions_named_for_the_splits_are_not_split_again_unasked(tmp_path):
    table, inputs = customers(500), {"ingest": tmp_path / "theirs"}
    write(table[:450], tmp_path / "theirs/part=train/0.parquet")
    write(table[450:], tmp_path / "theirs/part=test/0.parquet")
    with pytest.raises(shardline.InputError, match="set `split: {column: part}`"):
        shardline.step("transform", churn_pipeline(tmp_path, 10), inputs=inputs)
    done = shardline.step("transform", churn_pipeline(tmp_path, 10, split={"column": "part"}), inputs=inputs)
    assert done.rows == {"train": 450, "validation": 0, "test": 50}


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([], "the input ingest: there is no file or folder"),
        (["a.parquet", "b.csv"], "is no folder of Parquet either: it holds .*b.csv"),
        (["train/a.parquet", "holdout/a.parquet"], "must all be in train, validation or test: .*holdout"),
        (["training/a.parquet", "test/a.parquet"], "must all be in train, validation or test: .*training"),
    ],
)
def test_other_folders_are_refused(file, tmp_path, paths, message):
    for path in paths:
        write(customers(20), tmp_path / "theirs" / path)
        if path.endswith(".csv"):
            (tmp_path / "theirs" / path).write_text("a,b\n")
    with pytest.raises(shardline.InputError, match=message):
        shardline.step("transform", file, inputs={"ingest": tmp_path / "theirs"})
