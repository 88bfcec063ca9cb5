"""`features.module`, on real tensorflow-transform."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import cli
from support.data import churn_pipeline, read_split

import shardline

# Mixes dense and sparse inputs, passes the label through and leaves a text output, as modules in use do.
CONVERTIBLE = """
import tensorflow as tf
import tensorflow_transform as tft

def dense(x, default):
    return tf.squeeze(tf.sparse.to_dense(tf.SparseTensor(x.indices, x.values, [x.dense_shape[0], 1]), default), 1)

def preprocessing_fn(inputs):
    return {
        "visits_xf": tft.scale_to_z_score(tf.math.log(1 + inputs["visits per week"])),
        "age_xf": tft.scale_to_0_1(dense(inputs["age"], 0)),
        "plan_xf": tft.compute_and_apply_vocabulary(dense(inputs["plan"], ""), top_k=3),
        "churned_xf": tf.cast(inputs["churned"] == "yes", tf.int64),
        "name": inputs["customer_id"],
        "big_spender": tf.cast(inputs["spend"] > 5000, tf.int64),
    }
"""
ORACLE = """
import tensorflow as tf
import tensorflow_transform as tft

def preprocessing_fn(inputs):
    visits = inputs["visits per week"]
    return {
        "tft_zscore": tft.scale_to_z_score(visits),
        "tft_minmax": tft.scale_to_0_1(visits),
        "tft_bucketize": tft.bucketize(visits, 4, epsilon=0.001),
        "tft_hash": tft.hash_strings(inputs["customer_id"], 1000),
        "tft_vocabulary": tft.compute_and_apply_vocabulary(inputs["tier"], num_oov_buckets=1),
        "words": tft.compute_and_apply_vocabulary(tf.strings.split(inputs["customer_id"], "-"), top_k=5),
    }
"""
OPEN = """
import json, sys
import tensorflow as tf, tensorflow_transform as tft
output = tft.TFTransformOutput(sys.argv[1])
found = output.transform_raw_features({"visits per week": tf.constant(json.loads(sys.argv[2]))})
print(json.dumps(found["visits_xf"].numpy().tolist()))
"""


def pipeline(folder, module, **features):
    (folder / "module.py").write_text(module)
    return churn_pipeline(folder, features={"module": "module.py", **features}, shards={"format": "parquet"})


@pytest.mark.slow
def test_init_keeps_the_module_and_proposes_no_key_with_few_values(tmp_path):
    pipeline(tmp_path, "def preprocessing_fn(inputs):\n    return {'visits': inputs['visits per week'] * 2}\n")
    settings = ("--set", "features.module=module.py", "--set", "source.derive={customer_id: region}")
    done = cli.shardline("init", "customers.csv", "--label", "churned", "-o", "new.yaml", *settings, cwd=tmp_path)
    written = shardline.load(tmp_path / "new.yaml")
    assert (written.features.module, written.split.key) == ("module.py", ())
    assert "code:" not in (tmp_path / "new.yaml").read_text()
    assert "cuda" not in done.stderr.lower()


@pytest.mark.slow
def test_a_module_is_analysed_beside_declared_features_and_goes_into_both_exports(tmp_path):
    file = pipeline(tmp_path, CONVERTIBLE, columns={"region": ["vocabulary"]}, exclude=["spend"])
    done = cli.shardline("run", file, "--json")
    steps = json.loads(done.stdout)["steps"]
    assert "left out the module's 'churned_xf': it is computed from the label" in done.stderr
    assert "warning" not in cli.without_our_warnings(done.stderr).lower()
    assert steps["evaluate"]["metrics"]["auc"] > 0.85

    raw, shards = (read_split(steps[name]["uri"], "test") for name in ("ingest", "transform"))
    assert shards.column_names == ["region", "visits_xf", "age_xf", "plan_xf", "churned"]
    assert set(shards["plan_xf"].to_pylist()) == {-1, 0, 1, 2}
    visits = json.dumps(raw["visits per week"].to_pylist())
    opened = subprocess.check_output([sys.executable, "-c", OPEN, steps["transform"]["uri"], visits])
    np.testing.assert_allclose(np.sort(shards["visits_xf"]), np.sort(json.loads(opened)), atol=1e-6)

    model = Path(steps["export"]["uri"])
    description = json.loads((model / "model.json").read_text())
    assert [input["column"] for input in description["inputs"]] == ["age", "visits per week", "plan", "region"]
    assert list(description["parity"]["largest_difference"]) == ["savedmodel", "onnx"]


def test_our_ops_agree_with_those_of_tensorflow_transform(tmp_path):
    ours = {
        "zscore": [{"column": "visits per week"}, "zscore"],
        "minmax": [{"column": "visits per week"}, "minmax"],
        "bucketize": [{"column": "visits per week"}, {"bucketize": 4}],
        "hash": [{"column": "customer_id"}, {"hash": 1000}],
        "vocabulary": [{"column": "tier"}, "vocabulary"],
    }
    run = shardline.run(pipeline(tmp_path, ORACLE, add=ours), until="transform", set={"export": "savedmodel"})
    rows = read_split(run.steps["transform"].uri, "train")
    for name in ("zscore", "minmax"):
        np.testing.assert_allclose(rows[name], rows[f"tft_{name}"], atol=1e-5)
    assert rows["hash"] == rows["tft_hash"]
    assert (rows["vocabulary"].to_numpy() - 2 == rows["tft_vocabulary"].to_numpy()).all()
    # Its edges are values of the data, and ours lie between them, so only rows at an edge may differ.
    assert np.mean(rows["bucketize"].to_numpy() == rows["tft_bucketize"].to_numpy()) > 0.985
    fields = {
        field["name"]: field
        for field in json.loads(Path(run.steps["transform"].uri, "schema.json").read_text())["features"]
    }
    assert (fields["tft_hash"]["size"], fields["words"]["shape"]) == (1000, [2])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tft.hash_strings(inputs['tier'], 9)", "cannot go into ONNX: ONNX has no StringToHashBucketFast"),
        ("tft.no_such_op(inputs['tier'])", "module.py, line 3: AttributeError"),
    ],
)
@pytest.mark.slow
def test_a_module_that_cannot_work_is_refused_before_training(tmp_path, line, expected):
    module = f"import tensorflow_transform as tft\ndef preprocessing_fn(inputs):\n    return {{'x': {line}}}\n"
    with pytest.raises(shardline.InputError, match=f"features.module: {expected}"):
        shardline.run(pipeline(tmp_path, module))
    assert not (tmp_path / ".shardline/train").exists()
