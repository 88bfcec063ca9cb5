"""ingest and transform: the cache, the shards, and what wrong input does."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import xxhash
from support import cli
from support.data import SPLITS, churn_pipeline, customers, read_split, read_splits, write_csv
from support.programs import wait_until

import shardline
from shardline.features.plan import Plan
from shardline.store.artifact import Artifact

PARQUET = {"shards.format": "parquet"}


def transformed(file, **settings):
    return shardline.run(file, until="transform", set=settings).steps


def cached(steps):
    return [steps[name].cached for name in ("ingest", "transform")]


def checksums(uri):
    return {file.path: file.xxh128 for file in Artifact.open(uri).manifest.files}


def test_the_cache_follows_content_and_settings(tmp_path):
    file = churn_pipeline(tmp_path)
    source = tmp_path / "customers.csv"
    assert cached(transformed(file)) == [False, False]
    source.touch()
    assert cached(transformed(file, **{"beam.workers": 1, "train.epochs": 1})) == [True, True]
    assert cached(transformed(file, **{"features.columns.age": ["minmax"]})) == [True, False]

    before = source.stat()
    source.write_text(source.read_text().replace("c0-000001", "c9-000001"))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cached(transformed(file)) == [False, False]


def test_a_manifest_lists_all_that_its_folder_holds(tmp_path):
    for result in transformed(churn_pipeline(tmp_path)).values():
        paths = [path for path in Path(result.uri).rglob("*") if path.is_file() and path.name != "manifest.json"]
        found = {str(path.relative_to(result.uri)): xxhash.xxh3_128_hexdigest(path.read_bytes()) for path in paths}
        assert found == checksums(result.uri)
    assert not list((tmp_path / ".shardline/_scratch").iterdir())


def test_a_damaged_artifact_is_never_used_and_is_rebuilt(tmp_path):
    file = churn_pipeline(tmp_path)
    first = transformed(file)
    expected = checksums(first["transform"].uri)
    next(Path(first["transform"].uri).glob("train/*")).write_bytes(b"cut")
    assert checksums(transformed(file)["transform"].uri) == expected

    part = next(Path(first["ingest"].uri).glob("train/*"))
    data, column = bytearray(part.read_bytes()), pq.read_metadata(part).row_group(0).column(2)
    data[column.dictionary_page_offset + 100] ^= 1
    part.write_bytes(data)
    with pytest.raises(shardline.ShardlineError, match="a rerun will rebuild it"):
        transformed(file, **PARQUET)
    assert cached(transformed(file, **PARQUET)) == [False, False]


def test_transform_redoes_only_the_shards_that_are_not_whole(tmp_path):
    file = churn_pipeline(tmp_path, 5000, shards={"size": "100KB"})
    first = transformed(file)["transform"]
    expected, (lost, flipped, *_) = checksums(first.uri), sorted(Path(first.uri).glob("train/*"))
    lost.unlink()
    flipped.write_bytes(b"?" + flipped.read_bytes()[1:])
    second = transformed(file)["transform"]
    shards = sum(path.endswith(".tfrecord") for path in expected)
    assert (second.manifest.details["reused_plan"], second.manifest.details["reused_shards"]) == (True, shards - 2)
    assert Path(second.uri, "plan/plan.json").stat().st_nlink == 2  # A retry on a full disk must take no more room.
    assert (checksums(second.uri), second.manifest.notices) == (expected, first.manifest.notices)

    Path(second.uri, "plan/plan.json").unlink()
    third = transformed(file)["transform"]
    assert (third.manifest.details["reused_plan"], checksums(third.uri)) == (False, expected)


@pytest.mark.slow
def test_no_shard_is_kept_that_lacks_the_rows_of_a_failed_task(tmp_path, monkeypatch):
    monkeypatch.setattr("shardline.store.artifact._MOST_VERIFIED", 0)
    monkeypatch.setattr("shardline.compute.dataset._ROWS_PER_CHUNK", 10)
    file = churn_pipeline(tmp_path, source={"uri": "customers.csv", "partition_size": "16KB"})
    first = transformed(file)
    expected, part = checksums(first["transform"].uri), min(Path(first["ingest"].uri).glob("test/*"))
    shutil.rmtree(first["transform"].uri)
    data, column = bytearray(part.read_bytes()), pq.read_metadata(part).row_group(0).column(3)
    data[column.dictionary_page_offset + column.total_compressed_size - 1] ^= 1
    part.write_bytes(data)
    with pytest.raises(shardline.ShardlineError, match="a rerun will rebuild it"):
        shardline.step("transform", file, inputs={"ingest": first["ingest"].uri})
    again = transformed(file)["transform"]
    assert (again.manifest.details["reused_plan"], checksums(again.uri)) == (True, expected)


def test_a_new_day_reads_only_the_new_file(tmp_path):
    file = churn_pipeline(tmp_path, source="days/*.csv")
    (tmp_path / "days").mkdir()
    for day in range(4):
        write_csv(customers(100, day), tmp_path / f"days/{day}.csv")
        if day >= 2:
            ingest = shardline.run(file, until="ingest").steps["ingest"]
            (tmp_path / "days/0.csv").unlink(missing_ok=True)
    assert (ingest.manifest.details["reused_partitions"], ingest.manifest.details["partitions"]) == (2, 3)
    ids = pa.concat_tables(read_splits(ingest.uri).values())["customer_id"].to_pylist()
    assert sorted(ids) == [key for day in (1, 2, 3) for key in customers(100, day)["customer_id"].to_pylist()]


@pytest.mark.slow
def test_many_small_files_share_their_parts_and_a_new_one_redoes_few(tmp_path):
    file = churn_pipeline(tmp_path, source={"uri": "days", "max_bad_rows": 2}, features={})
    (tmp_path / "days").mkdir()
    # The hash of a path ends a part, once in 1,024 files. With few files, some folders would have only one part.
    days = 12_000

    def write(day):
        short = "short\n" * (day in (7, 8))
        (tmp_path / f"days/{day:05d}.csv").write_text(f"x,kind,churned\n{2 * day},a,0\n{short}{2 * day + 1},b,1\n")

    for day in range(days):
        write(day)
    shardline.run(file, until="ingest")
    write(days)
    ingest = shardline.run(file, until="ingest").steps["ingest"]
    assert sorted(pa.concat_tables(read_splits(ingest.uri).values())["x"].to_pylist()) == list(range(2 * days + 2))
    assert len(list(Path(ingest.uri, "train").iterdir())) < 40
    assert ingest.manifest.details["reused_partitions"] > 0
    rejected = [json.loads(line) for line in Path(ingest.uri, "rejected.jsonl").read_text().splitlines()]
    assert [(row["source"][-8:], row["line"]) for row in rejected] == [("0007.csv", 3), ("0008.csv", 3)]


@pytest.mark.slow
def test_two_runs_at_once_end_with_one_artifact(tmp_path):
    file = churn_pipeline(tmp_path)
    with ThreadPoolExecutor() as pool:
        one, other = pool.map(lambda _: cli.run_steps(file, "--until", "transform"), range(2))
    assert one["transform"]["uri"] == other["transform"]["uri"]
    assert len(list(tmp_path.rglob("manifest.json"))) == len(one)


def test_any_fsspec_uri_is_a_root(tmp_path):
    file = churn_pipeline(tmp_path)
    remote = shardline.run(file, root=f"memory://{tmp_path.name}", until="transform").steps["transform"]
    assert checksums(remote.uri) == checksums(transformed(file)["transform"].uri)


def test_plain_readers_find_the_same_rows_in_both_formats(tmp_path):
    table = customers(3000)
    table = table.set_column(6, "churned", pa.array(table["churned"].to_numpy(), mask=np.arange(3000) % 100 == 0))
    file = churn_pipeline(tmp_path, source={"uri": "t.csv", "where": "region > 1"}, shards={"size": "100KB"})
    write_csv(table, tmp_path / "t.csv")
    records, parquet = transformed(file), transformed(file, **PARQUET)
    dropped = records["ingest"].manifest.dropped["filtered"] + records["transform"].manifest.dropped["unlabelled"]
    assert sum(records["transform"].rows.values()) + dropped == 3000

    for split in SPLITS:
        rows = []
        for record in tf.data.TFRecordDataset(sorted(map(str, Path(records["transform"].uri, split).iterdir()))):
            features = tf.train.Example.FromString(record.numpy()).features.feature
            rows.append({name: [*value.float_list.value, *value.int64_list.value] for name, value in features.items()})
        expected = [
            {name: value if isinstance(value, list) else [value] for name, value in row.items()}
            for row in read_split(parquet["transform"].uri, split).to_pylist()
        ]
        assert len(rows) == records["transform"].rows[split]
        assert sorted(json.dumps(row, sort_keys=True) for row in rows) == sorted(
            json.dumps(row, sort_keys=True) for row in expected
        )
    sizes = [path.stat().st_size for path in Path(records["transform"].uri, "train").iterdir()]
    assert len(sizes) > 2
    assert np.allclose(sizes, 100_000, rtol=0.25)


def test_defaults_are_fitted_on_the_train_split_alone(tmp_path):
    steps = transformed(churn_pipeline(tmp_path), **PARQUET)
    assert steps["transform"].manifest.details["features"] == [
        *("age", "age_missing", "visits per week", "plan", "region", "joined", "joined_time")
    ]
    assert steps["transform"].manifest.notices == [
        "left out 'customer_id': its values hardly ever repeat, like an identifier's"
    ]
    raw, shards = read_splits(steps["ingest"].uri), read_splits(steps["transform"].uri)
    train = raw["train"]["visits per week"].to_numpy()
    expected = (raw["test"]["visits per week"].to_numpy() - train.mean()) / train.std()
    np.testing.assert_allclose(np.sort(shards["test"]["visits per week"]), np.sort(expected), atol=1e-6)


def test_a_source_sorted_by_label_gives_mixed_shards(tmp_path, monkeypatch):
    monkeypatch.setattr("shardline.compute.dataset._ROWS_PER_CHUNK", 2000)
    pq.write_table(pa.table({"x": np.arange(40_000.0), "y": np.arange(40_000) // 20_000}), tmp_path / "t", 1000)
    pipeline = {"name": "s", "root": str(tmp_path / "root"), "label": "y"}
    pipeline |= {"source": {"uri": str(tmp_path / "t"), "partition_size": "1KB"}}
    shards = list(Path(transformed(pipeline, **PARQUET, **{"shards.size": "30KB"})["transform"].uri, "train").iterdir())
    assert len(shards) > 3
    for shard in shards:
        labels = pq.read_table(shard)["y"].to_numpy()
        assert abs(labels.mean() - 0.5) < 0.03
        assert abs(labels[:500].mean() - 0.5) < 0.1


@pytest.mark.parametrize(
    ("step", "sign"), [("ingest", "_partitions/*.json"), ("transform", "transform/*/*/train/part*")]
)
@pytest.mark.slow
def test_after_kill_9_a_rerun_gives_a_clean_runs_rows(tmp_path, step, sign):
    source = {"uri": "customers.csv", "partition_size": "64KB"}
    file = churn_pipeline(tmp_path, 60_000, source=source, shards={"size": "30KB"})
    with subprocess.Popen([*cli.COMMAND, "run", file, "--until", "transform"], stderr=subprocess.DEVNULL) as doomed:
        # A partition has two markers, and up to eight are being written at once.
        least = 9 if step == "ingest" else 1
        wait_until(lambda: len(list((tmp_path / ".shardline").glob(sign))) >= least, f"{step} to be under way")
        doomed.kill()
    assert not list((tmp_path / ".shardline" / step).rglob("manifest.json"))
    rerun, clean = transformed(file), transformed(file, root="clean")
    assert cached(rerun) == [step != "ingest", False]
    assert step != "ingest" or rerun["ingest"].manifest.details["reused_partitions"] > 0
    for name in rerun:
        assert checksums(rerun[name].uri) == checksums(clean[name].uri)


def test_a_fitted_plan_is_reused_on_new_data(tmp_path):
    file = churn_pipeline(tmp_path)
    first = transformed(file, **PARQUET)["transform"]
    write_csv(customers(300, seed=1), tmp_path / "customers.csv")
    steps = transformed(file, **PARQUET, features={"plan": first.uri})
    assert checksums(steps["transform"].uri)["plan/plan.json"] == checksums(first.uri)["plan/plan.json"]
    expected = Plan.of(Artifact.open(first.uri)).transform(read_split(steps["ingest"].uri, "train"))["age"]
    assert sorted(read_split(steps["transform"].uri, "train")["age"].to_pylist()) == sorted(expected)


@pytest.mark.parametrize(
    ("values", "label", "task", "classes"),
    [
        (["yes", "no", ""], {}, "binary", ["no", "yes"]),
        (["Y", "n"], {}, "binary", ["n", "Y"]),
        (["1.0", "0.0"], {}, "binary", ["0", "1"]),
        (["spam", "ham"], {"positive": "ham"}, "binary", ["spam", "ham"]),
        (["10", "9", "2"], {}, "multiclass", ["2", "9", "10"]),
        (["1", "2", "3"], {"task": "regression"}, "regression", []),
        (["1.5", "2", "3"], {}, "regression", []),
    ],
)
def test_the_task_and_classes_follow_from_the_label(tmp_path, values, label, task, classes):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{n},{values[n % len(values)]}\n" for n in range(60)))
    file = churn_pipeline(tmp_path, source="t.csv", label={"column": "y", **label}, features={})
    manifest = transformed(file)["transform"].manifest
    assert (manifest.details["label"]["task"], manifest.details["label"]["classes"]) == (task, classes)
    assert manifest.dropped["unlabelled"] == (20 if "" in values else 0)


GOOD = "name: m\nsource: d.csv\nlabel: y\n"


@pytest.mark.parametrize(
    ("pipeline", "data", "expected"),
    [
        (GOOD, None, "p.yaml:2:1: source.uri: there is no file or folder at /"),
        (GOOD, "", "d.csv is empty"),
        (GOOD, "x,y\n", "d.csv has no rows"),
        (GOOD, "x,why\n1,a\n2,b\n", "p.yaml:3:1: label.column: unknown column 'y'"),
        (GOOD, "x,y\n1,a\n2,a\n3,\n", "label: column 'y' has one class, 'a'"),
        (
            GOOD + "features: {exclude: [prise]}",
            "price,y\n1,a\n",
            "4:22: features.exclude[0]: unknown column 'prise'; did",
        ),
        (GOOD + "features: {columns: {x: [{hash: 9}]}}", "x,y\n1,a\n", "standard ONNX cannot hash text"),
        ("name: [\n", "x,y\n1,a\n", "p.yaml:2:1: not valid YAML"),
        ("just words", "x,y\n1,a\n", "a pipeline file is a YAML mapping"),
    ],
)
def test_wrong_input_gives_one_message_and_no_artifact(tmp_path, pipeline, data, expected):
    (tmp_path / "p.yaml").write_text(pipeline)
    if data is not None:
        (tmp_path / "d.csv").write_text(data)
    done = cli.shardline("run", "p.yaml", "--json", status=2, cwd=tmp_path)
    (message,) = [line for line in done.stderr.splitlines() if not line.startswith("  ingest")]
    assert expected in message
    assert done.stdout == ""
    assert not list(tmp_path.rglob("manifest.json")) + list(tmp_path.rglob("*.parquet"))


@pytest.mark.slow
def test_init_writes_what_a_run_would_do_and_steps_run_alone(tmp_path):
    write_csv(customers().drop(["tier", "spend"]), tmp_path / "my data.csv")
    cli.shardline("init", "my data.csv", "--label", "churned", "-o", "conf/p.yaml", cwd=tmp_path)
    pipeline = shardline.load(tmp_path / "conf/p.yaml")
    assert pipeline.source.types["joined"] == "timestamp"
    assert (pipeline.label.positive, pipeline.split.key) == ("yes", ("customer_id",))
    assert (
        "exists"
        in cli.shardline("init", "my data.csv", "--label", "x", "-o", "conf/p.yaml", status=2, cwd=tmp_path).stderr
    )

    ingest = shardline.step("ingest", pipeline)
    done = cli.shardline("step", "transform", tmp_path / "conf/p.yaml", "--input", f"ingest={ingest.uri}", "--json")
    pinned = Artifact.open(json.loads(done.stdout)["steps"]["transform"]["uri"])
    defaults = transformed(pipeline, features={})["transform"]
    assert sorted(pinned.manifest.details["features"]) == sorted(defaults.manifest.details["features"])
