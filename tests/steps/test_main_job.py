"""From a CSV to served predictions."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from google.protobuf import text_format
from sklearn import metrics
from support import cli
from support.data import churn_pipeline, customers, read_split, write_csv
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import shardline
from shardline.export import hard_rows, parity
from shardline.export.model import Model, raw_tensors
from shardline.features.plan import Plan
from shardline.store.artifact import Artifact

SOURCE = {"uri": "customers.csv", "derive": {"left": "churned = 'yes'", "young": "age < 30"}, "where": "spend > 0"}
FEATURES = {
    "exclude": ["tier", "spend", "churned"],
    "columns": {"region": ["vocabulary"]},
    "add": {"decile": [{"column": "visits per week"}, "log1p", {"bucketize": 10}]},
}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return churn_pipeline(tmp_path_factory.mktemp("job"), source=SOURCE, label="left", features=FEATURES)


@pytest.fixture(scope="module")
def done(file):
    return cli.shardline("run", file, "--json")


@pytest.fixture(scope="module")
def steps(done):
    return json.loads(done.stdout)["steps"]


@pytest.fixture(scope="module")
def model(steps):
    return Path(steps["export"]["uri"])


@pytest.fixture(scope="module")
def request_file(steps, tmp_path_factory):
    """The test split, written out by the rules of model.json alone."""
    rows = read_split(steps["ingest"]["uri"], "test")
    rows = rows.set_column(5, "joined", rows["joined"].cast(pa.timestamp("s")).cast(pa.int64()))
    description, columns = json.loads(Path(steps["export"]["uri"], "model.json").read_text()), {}
    for input in description["inputs"]:
        convert, missing = (str, "") if input["dtype"] == "string" else (float, description["missing_number"])
        columns[input["name"]] = [missing if v is None else convert(v) for v in rows[input["column"]].to_pylist()]
    path = tmp_path_factory.mktemp("request") / "request.json"
    path.write_text(json.dumps({"inputs": columns}, allow_nan=False))
    return path


@pytest.fixture(scope="module")
def answer(model, request_file):
    return cli.served(model, "onnx", request_file)


def test_the_terminal_shows_progress_and_a_summary_and_no_noise(done, steps):
    assert list(steps) == ["ingest", "validate", "transform", "train", "export", "evaluate"]
    for expected in (*(f"✓ {name}" for name in steps), "Rows", "baseline", "Time", steps["export"]["uri"]):
        assert expected in done.stderr
    for noise in ("warning", "tensorflow", "cuda", "apache_beam", "absl"):
        assert noise not in cli.without_our_warnings(done.stderr).lower()


def test_a_second_run_does_nothing_and_a_new_rate_reruns_from_train(file, steps):
    assert [step["cached"] for step in cli.run_steps(file).values()] == [True] * 6
    changed = cli.run_steps(file, "--set", "train.learning_rate=1e-2", "--until", "train")
    assert [step["cached"] for step in changed.values()] == [True, True, True, False]


def test_model_json_describes_the_inputs_and_where_the_model_came_from(model, steps):
    description = json.loads((model / "model.json").read_text())
    assert {input["column"]: (input["name"], input["dtype"]) for input in description["inputs"]} == {
        "age": ("age", "float64"),
        "visits per week": ("visits_per_week", "float64"),
        "plan": ("plan", "string"),
        "region": ("region", "string"),
        "joined": ("joined", "float64"),
        "young": ("young", "float64"),
    }
    assert description["classes"] == ["false", "true"]
    assert description["source"]["derive"] == SOURCE["derive"]
    assert description["lineage"]["ingest"]["uri"] == steps["ingest"]["uri"]
    assert description["libraries"]["tensorflow"] == tf.__version__
    assert {node.domain for node in onnx.load(model / "model.onnx").graph.node} == {"", "ai.onnx.ml"}


def test_both_exports_take_raw_json_and_the_metrics_are_theirs(model, steps, request_file, answer):
    saved = cli.served(model, "savedmodel", request_file)
    np.testing.assert_allclose(saved["probabilities"], answer["probabilities"], atol=1e-5)
    truth, evaluated = read_split(steps["ingest"]["uri"], "test")["left"].to_numpy(), steps["evaluate"]
    auc = metrics.roc_auc_score(truth, np.array(saved["probabilities"])[:, 1])
    assert evaluated["metrics"]["auc"] == pytest.approx(auc)
    assert evaluated["metrics"]["accuracy"] == pytest.approx(np.mean((np.array(saved["label"]) == "true") == truth))
    assert auc > 0.9
    assert evaluated["baseline"]["auc"] == 0.5


def test_a_published_version_is_laid_out_for_tensorflow_serving(file, model, tmp_path):
    version = Path(shardline.run(file, set={"publish": str(tmp_path / 'a "b"')}).published)
    config = text_format.Parse((version.parent / "models.config").read_text(), ModelServerConfig())
    (served,) = config.model_config_list.config
    assert Path(served.base_path, str(*served.model_version_policy.specific.versions)) == version
    request = json.loads((version / "sample_request.json").read_text())["inputs"]
    tensors = {name: tf.constant(row, tf.string if row[1] == "" else tf.float64) for name, row in request.items()}
    found = tf.saved_model.load(str(version)).signatures["serving_default"](**tensors)["probabilities"]
    np.testing.assert_allclose(
        found, cli.served(model, "onnx", model / "sample_request.json")["probabilities"], atol=1e-5
    )


def test_the_sample_request_is_strict_json_and_its_missing_number_is_nan(model, tmp_path):
    text = (model / "sample_request.json").read_text()
    json.loads(text, parse_constant=pytest.fail)
    assert "1e+308" in text
    (tmp_path / "nan.json").write_text(text.replace("1e+308", "NaN"))
    assert cli.served(model, "onnx", model / "sample_request.json") == cli.served(model, "onnx", tmp_path / "nan.json")


def test_the_example_signature_takes_numbers_of_either_kind(model, steps, answer):
    examples = []
    for index, row in enumerate(read_split(steps["ingest"]["uri"], "test").to_pylist()):
        example, row["joined"] = tf.train.Example(), pa.scalar(row["joined"], pa.timestamp("s")).value
        for name, value in row.items():
            feature = example.features.feature[name]
            if isinstance(value, str):
                feature.bytes_list.value.append(value.encode())
            elif value is not None:
                as_float = isinstance(value, float) or (index % 2 and name != "joined")
                (feature.float_list if as_float else feature.int64_list).value.append(value + 0)
        examples.append(example.SerializeToString())
    loaded = tf.saved_model.load(str(model / "saved_model"))
    found = loaded.signatures["serving_examples"](examples=tf.constant([*examples, b""]))["probabilities"]
    np.testing.assert_allclose(found[:-1], answer["probabilities"], atol=1e-5)
    assert np.isfinite(found[-1]).all()


def test_parity_tries_every_bucket_edge_and_refuses_a_model_that_differs(model, steps):
    plan, table = Plan.of(Artifact.open(steps["transform"]["uri"])), read_split(steps["ingest"]["uri"], "test")[:1]
    tensors = hard_rows.with_hard_rows(plan, raw_tensors(table, plan.inputs))
    features = dict(plan.serving.run(hard_rows.feeds(tensors)))
    assert set(features["decile"]) == set(range(11))
    assert {0, 1} < set(features["plan"])
    right = parity.score("onnx", model, tensors)["probabilities"]
    assert parity.check("onnx", model, tensors, right, plan.label) < 1e-6
    right[3] += 2e-5
    with pytest.raises(shardline.GateError, match="differs from the trainer by up to 2e-05 .* on 1 of"):
        parity.check("onnx", model, tensors, right, plan.label)


def test_predict_derives_and_types_a_source_that_has_no_label(model, steps, answer, tmp_path):
    rows = read_split(steps["ingest"]["uri"], "test").drop(["churned", "left", "young", "spend"])
    write_csv(rows.select(rows.column_names[::-1]), tmp_path / "new.csv")
    shutil.copytree(model, tmp_path / "model")
    done = cli.shardline("predict", "model", "new.csv", "out.parquet", "--keep", "customer_id", cwd=tmp_path)
    assert "`where` was not applied: the source has no 'spend'" in done.stderr
    found = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert found["customer_id"] == rows["customer_id"].to_pylist()
    assert found["label"] == answer["label"]
    np.testing.assert_allclose(found["probabilities"], answer["probabilities"], atol=1e-6)
    with pytest.raises(shardline.InputError, match="lacks a column that the model needs.*'age'"):
        shardline.predict(model, write_csv(rows.drop("age"), tmp_path / "less.csv"), tmp_path / "o.csv")


def test_a_predict_section_adds_a_cached_step(file, steps):
    write_csv(customers(50, seed=2), file.parent / "today.csv")
    for cached in (False, True):
        result = shardline.run(file, set={"predict": {"uri": "today.csv", "keep": "age"}}).steps["predict"]
        assert result.cached == cached
    assert read_split(result.uri, "predictions").column_names == ["age", "label", "probabilities"]
    assert result.rows == {"predictions": 50}


@pytest.mark.parametrize(
    ("failing", "partition_size", "reused"),
    [
        ("predictions/", "1KB", (1, 0)),
        ("manifest.json", "1KB", (0, 1)),
        ("predictions/", "1MB", (0, 0)),
        ("manifest.json", "1MB", (1, 1)),
    ],
)
def test_a_retry_of_predict_keeps_what_was_finished(file, steps, monkeypatch, failing, partition_size, reused):
    """A row group that is much larger than `partition_size` is landed first. Any other is scored as it is read."""
    rows = customers(50, seed=len(failing))
    replace = os.replace
    batch = file.parent / f"retried-{partition_size}.parquet"
    pq.write_table(rows, batch)
    settings = {"predict": {"uri": str(batch), "keep": "customer_id", "source": {"partition_size": partition_size}}}

    def refuse(source, target):
        if "/predict/" in str(target) and failing in str(target):
            raise OSError("the disk is gone")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        with pytest.raises(Exception, match="the disk is gone"):
            shardline.run(file, set=settings)
    result = shardline.run(file, set=settings).steps["predict"]
    assert (result.manifest.details["reused_partitions"], result.manifest.details["reused_files"]) == reused
    assert read_split(result.uri, "predictions")["customer_id"].equals(rows["customer_id"])
    assert sorted(os.listdir(result.uri)) == ["manifest.json", "predictions"]


@pytest.mark.slow
def test_regression_answers_in_the_labels_own_units(tmp_path):
    features = {"exclude": ["tier", "churned"]}
    file = churn_pipeline(tmp_path, label="spend", features=features, shards={"format": "parquet"}, export="onnx")
    run = shardline.run(file, set={"train.epochs": 8})
    assert run.metrics["r2"] > 0.8
    (outputs,) = Model.open(run.model).score(customers(100, seed=3))
    assert outputs["value"].shape == (100,)
    assert abs(outputs["value"].mean() - customers(100, seed=3)["spend"].to_numpy().mean()) < 10


@pytest.mark.slow
def test_lists_and_tensors_carry_a_multiclass_label_through_both_formats(tmp_path):
    random = np.random.default_rng(0)
    first, second = random.integers(0, 2, (2, 1500))
    grid = random.normal(size=(1500, 2, 3)) + 4 * second[:, None, None]
    table = pa.table(
        {
            "tags": [["x"] * (n % 3) + ["hot"] * int(hot) if n % 50 else None for n, hot in enumerate(first)],
            "grid": pa.array(grid.tolist(), pa.list_(pa.list_(pa.float32(), 3), 2)),
            "class": np.array(["none", "één", "two"])[first + second],
        }
    )
    pq.write_table(table, tmp_path / "t.parquet")
    run = shardline.run(
        churn_pipeline(tmp_path, source="t.parquet", label="class", features={}), set={"train.epochs": 8}
    )
    assert run.metrics["accuracy"] > 0.9
    description = json.loads(Path(run.model, "model.json").read_text())
    assert [input["shape"] for input in description["inputs"]] == [[3], [2, 3]]
    assert description["classes"] == ["none", "two", "één"]
