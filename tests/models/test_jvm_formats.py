"""PMML and MLeap, read by JPMML-Evaluator and mleap-runtime."""

import itertools
import math
import subprocess
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import jvm, models
from support.manual.pages import files_of

from shardline import api
from shardline.errors import GateError, InputError
from shardline.export import hard_rows, parity
from shardline.export.base import format_named
from shardline.export.formats.mleap import bundle, pipeline
from shardline.export.formats.pmml import document
from shardline.export.formula import Formula, lowered
from shardline.export.model import Model, raw_tensors
from shardline.features.plan import Plan
from shardline.sample.files import write_sample
from shardline.store.artifact import Artifact
from shardline.tasks.base import Output, task_of
from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.inputs import Input

GUIDE = "guides/jvm.md"
PRICE = 'price <"€"> & tax'
LABELS = ["two", "three", "grade", "amount"]
TREES = {"model": "gbdt", "options": {"num_iterations": 15, "learning_rate": 0.3, "min_data_per_group": 5}}
EVERY_OP = {
    "price_rank": [{"column": PRICE}, {"quantile": 8}],
    "price_spread": [{"column": PRICE}, "spread"],
    "price_log": [{"column": PRICE}, {"impute": "median"}, "log1p", "robust"],
    "price_band": [{"column": PRICE}, {"bucketize": [-1, 0, 0.1]}, "one_hot"],
    "ratio": [{"ratio": [PRICE, "2 floors"]}, "minmax"],
    "gap": [{"difference": [PRICE, "score"]}],
    "floor": [{"column": "2 floors"}, "vocabulary"],
    "shop_share": [{"column": "label"}, "frequency"],
    "shop_mean": [{"column": "label"}, "target"],
    "shop_filled": [{"column": "label"}, {"impute": "<&>"}, "vocabulary"],
    "no_shop": [{"column": "label"}, "missing"],
    "shop_gift": [{"cross": ["label", "gift"]}],
    "hour": [{"column": "placed"}, {"calendar": "hour"}, "vocabulary"],
    "season": [{"column": "placed"}, {"cyclical": "year"}],
    "tag": [{"column": "tags"}, "one_hot"],
}
MODELS = {
    "binary": {"label": "two", "decision": {"calibrate": "isotonic", "threshold": 0.3}},
    "calibrated classes": {"label": "three", "decision": {"calibrate": "sigmoid"}},
    "tweedie": {"label": "amount", "train": TREES | {"options": TREES["options"] | {"objective": "tweedie"}}},
    "quantile": {"label": {"column": "amount", "task": "quantile", "quantiles": [0.9]}},
    "ranking": {"label": {"column": "grade", "task": "ranking", "group": "query"}},
}


@pytest.fixture(scope="module", params=["pmml", "mleap"])
def format(request):
    return format_named(request.param)


@pytest.fixture(scope="module")
def in_reader(format):
    """Calls a function in the process whose JVM has this format's reader."""
    with pytest.MonkeyPatch.context() as patch, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        patch.setenv("CLASSPATH", jvm.classpath(format.name))
        yield lambda function, *args: pool.submit(function, *args).result()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    pq.write_table(jvm.orders(), folder / "orders.parquet")
    return folder


def pipeline_file(folder, label="two", add={}, **sections):
    column = label if isinstance(label, str) else label["column"]
    features = {
        "exclude": [name for name in [*LABELS, "query"] if name != column],
        "columns": {PRICE: [{"clip": {"min": -1e6}}]},  # Unscaled, so that a test can put it on a threshold.
        "add": add,
    }
    source = str(folder / "orders.parquet")
    settings = {"name": "orders", "root": str(folder / "root"), "source": source, "label": label, "features": features}
    return settings | {"train": TREES, "export": ["onnx"]} | sections


def prices_on_thresholds(booster):
    """Each threshold of the first column, the float32 values around it, and the doubles at which rounding turns."""
    splits = booster.trees_to_dataframe()
    thresholds = splits[splits.split_feature == booster.feature_name()[0]].threshold.unique().astype(float)[:10]
    nearest = thresholds.astype(np.float32)
    below = np.nextafter(nearest, -np.inf, dtype=np.float32).astype(float)
    above = np.nextafter(nearest, np.inf, dtype=np.float32).astype(float)
    ties = np.concatenate([(below + nearest) / 2, (above + nearest) / 2])
    return np.concatenate([thresholds, nearest, below, above, ties, np.nextafter(ties, 9), np.nextafter(ties, -9)])


@pytest.mark.parametrize("model", MODELS)
def test_it_gives_what_the_trainer_gives_for_awkward_rows(format, in_reader, folder, tmp_path, model):
    steps = api.run(pipeline_file(folder, **MODELS[model]), until="export").steps
    plan, predictor = jvm.write(format.name, steps, tmp_path / format.path)
    label = plan.label

    prices = np.append(prices_on_thresholds(predictor.model), [np.inf, -np.inf, -0.0])
    assert len(prices) > 20
    rows = jvm.orders().slice(0, len(prices)).set_column(0, PRICE, pa.array(prices))
    tensors = hard_rows.with_hard_rows(plan, raw_tensors(rows, plan.inputs))
    outputs = in_reader(jvm.score, format.name, tmp_path / format.path, tensors)

    task = task_of(label)
    scores = predictor.predict([values for _, values in plan.serving.run(hard_rows.feeds(tensors))])
    expected = task.to_predictions(label.calibrator(scores) if label.calibrator else scores)
    assert outputs.keys() == {output.name for output in task.outputs}
    np.testing.assert_allclose(outputs[task.predictions_name], expected, rtol=1e-5, atol=1e-6)
    if label.classes:
        places = expected[:, 1] >= label.threshold if label.threshold else expected.argmax(axis=1)
        assert outputs["label"].tolist() == [label.classes[int(place)] for place in places]
        assert set(outputs["label"]) == set(label.classes) <= set(jvm.CLASSES)
    if format.name == "pmml":
        in_reader(jvm.check_against_pmml_schema, tmp_path / format.path)


@pytest.mark.slow
def test_it_gives_what_a_linear_network_gives(format, in_reader, child, folder, tmp_path):
    """Both frameworks give the same `LayerGraph`, as the tests of Core ML and GGUF show."""
    train = {"model": "linear", **models.SMALL_NETWORK}
    path = tmp_path / format.path
    tensors, expected = child(jvm.write_network, pipeline_file(folder, "three", train=train), format.name, path)
    outputs = in_reader(jvm.score, format.name, path, tensors)
    np.testing.assert_allclose(outputs["probabilities"], expected, rtol=1e-5, atol=1e-6)
    if format.name == "pmml":
        in_reader(jvm.check_against_pmml_schema, path)


def primitives(x, y, text):
    """A call of each, including those that only a plug-in's op uses."""
    present = expr.fill_nan(x, 0)
    whole = expr.cast(expr.clip(present, -1e15, 1e15), "int64")
    place = expr.search_sorted(present, [-1, 0, 0, 2.5, math.inf])
    pair = expr.stack([present, expr.fill_nan(y, 1)])
    return {
        "divide": x / y,
        "less": x < y,
        "equal": expr.equal(x, y),
        "where": expr.where(x > 0, y, x),
        "clip": expr.clip(x, -math.inf, 2),
        "floor": expr.floor(x),
        "log1p": expr.log1p(abs(x)),
        "sqrt": expr.sqrt(x),
        "exp": expr.exp(expr.clip(x, -9, 9)),
        "float32": expr.cast(expr.to_float32(x), "float64") / 3,
        "int64": whole,
        "bool": expr.cast(present, "bool"),
        "search_sorted": place,
        "gather": expr.gather([5, 4, 3, math.nan, -1], place),
        "number lookup": expr.lookup(whole, pa.array([0, -1, 2**40]), [7, 8, 9], 1),
        "text lookup": expr.lookup(text, pa.array(["", *jvm.SHOPS]), np.arange(len(jvm.SHOPS) + 1) + 5, 1),
        "affine": expr.take_columns(expr.affine(pair, [[1, 2], [0, 4]], [5, 6]), 1),
    }


def test_each_primitive_gives_what_numpy_gives(format, in_reader, tmp_path):
    ties_of_float32 = [2.0**24 + 1, 2.0**24 + 3, -(2.0**24) - 1, 1 + 2.0**-24]
    numbers = [math.nan, 0, -0.0, 1, -1, 2.5, -0.3, 1e-20, -1e-20, 2.0**40, -4e9 - 0.5, 1e200, *ties_of_float32]
    x, y = np.array(list(itertools.product(numbers, [math.nan, 0, 1, -0.3]))).T
    tensors = {"x": x, "y": y, "text": np.resize(np.array(["", "unknown", *jvm.SHOPS], object), len(x))}
    calls = primitives(expr.finite_or_nan(expr.feed("x")), expr.finite_or_nan(expr.feed("y")), expr.feed("text"))

    dtypes = {"x": "float64", "y": "float64", "text": "string"}
    inputs = [Input(column=name, name=name, dtype=dtype, element="float") for name, dtype in dtypes.items()]
    assert_equal_to_numpy(format, in_reader, tmp_path / format.path, calls, inputs, tensors, rtol=1e-15)


def test_each_op_gives_the_features_that_training_saw(format, in_reader, folder, tmp_path):
    """A model's scores would not show a feature that its trees do not use."""
    steps = api.run(pipeline_file(folder, "three", EVERY_OP), until="transform").steps
    plan = Plan.of(Artifact.open(steps["transform"].uri))
    tensors = hard_rows.with_hard_rows(plan, raw_tensors(jvm.orders(60), plan.inputs))
    path = tmp_path / format.path
    # Centring on the median may leave the last bit of a logarithm in place of 0.
    assert_equal_to_numpy(format, in_reader, path, plan.serving.outputs, plan.inputs, tensors, atol=1e-15)


def assert_equal_to_numpy(format, in_reader, path, expressions, inputs, tensors, rtol=0, atol=0):
    cells = [cell for tensor in lowered(list(expressions.values()), inputs) for cell in tensor]
    formula = Formula(inputs, {Output("value", "float64", (len(cells),)): cells})
    if format.name == "pmml":
        document.write(formula, (), path)
        in_reader(jvm.check_against_pmml_schema, path)
    else:
        bundle.write(pipeline.stages_of(formula), path)

    remaining = in_reader(jvm.score, format.name, path, tensors)["value"]
    results = arrow.run(list(expressions.values()), hard_rows.feeds(tensors))
    for name, result in zip(expressions, results, strict=True):
        expected = result.astype(float).reshape(len(result), -1)
        actual, remaining = np.hsplit(remaining, [expected.shape[1]])
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, err_msg=name)


@pytest.mark.parametrize(
    ("sections", "reason"),
    [
        ({"train": {"model": "mlp"}}, "comes from gbdt or linear"),
        ({"label": {"column": "amount", "task": "quantile"}}, "cannot give several separate predictions"),
        ({"add": {"hashed": [{"column": "label"}, {"hash": 8}]}}, "the op `hash`"),
        ({"add": {"words": [{"column": "label"}, "text"]}}, "the op `text`"),
    ],
)
def test_what_it_cannot_hold_is_refused_when_the_file_is_loaded(format, folder, sections, reason):
    with pytest.raises(InputError, match=reason):
        api.load(pipeline_file(folder, export=[format.name], **sections))


def test_onnx_is_added_so_that_scoring_needs_no_java(format, folder):
    assert api.load(pipeline_file(folder, export=[format.name])).export == (format.name, "onnx")


def test_the_check_refuses_a_file_with_another_threshold(format, in_reader, folder, tmp_path):
    steps = api.run(pipeline_file(folder, **MODELS["binary"]), until="export").steps
    plan, _ = jvm.write(format.name, steps, tmp_path / format.path)
    outputs = in_reader(jvm.score, format.name, tmp_path / format.path, raw_tensors(jvm.orders(200), plan.inputs))
    parity.as_scores(format.name, outputs, plan.label)
    stricter = plan.label.decision.model_copy(update={"threshold": 0.7})
    with pytest.raises(GateError, match="names other classes than its probabilities do"):
        parity.as_scores(format.name, outputs, plan.label.deciding_by(stricter))


def assert_refused_before_training(settings, reason):
    trained = set(Path(settings["root"]).glob("train/**/manifest.json"))
    with pytest.raises(InputError, match=reason):
        api.run(settings | {"train": {"model": "gbdt", "seed": 99}})
    assert set(Path(settings["root"]).glob("train/**/manifest.json")) == trained


def test_missing_jars_are_told_before_training(folder, monkeypatch):
    jvm.require_java()
    monkeypatch.delenv("CLASSPATH", raising=False)
    assert_refused_before_training(pipeline_file(folder, export=["mleap"]), "needs the jars of mleap-runtime")


def test_missing_java_is_told_before_training(format, folder, tmp_path, monkeypatch):
    broken = tmp_path / "lib/server/libjvm.so"  # With none here, JPype would find the system's.
    broken.parent.mkdir(parents=True)
    broken.touch()
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert_refused_before_training(pipeline_file(folder, export=[format.name]), "needs Java 11 or later")


def test_a_category_that_xml_cannot_hold_is_refused_before_training(tmp_path):
    table = jvm.orders()
    pq.write_table(
        table.set_column(1, "label", pa.array(["a\x1b", "b"] * (len(table) // 2))), tmp_path / "orders.parquet"
    )
    assert_refused_before_training(pipeline_file(tmp_path, export=["pmml"]), r"column 'label' has the value 'a\\x1b'")


@pytest.fixture(scope="module")
def steps_of_the_manual(tmp_path_factory):
    """Its pipeline file, run once for both formats."""
    folder = tmp_path_factory.mktemp("returns")
    write_sample(folder)
    (folder / "returns.yaml").write_text(files_of(GUIDE)["returns.yaml"])
    return api.run(folder / "returns.yaml", set={"export": ["onnx"]}, until="export").steps


@pytest.mark.slow
def test_the_java_in_the_manual_gives_what_predict_does(format, steps_of_the_manual, tmp_path):
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", jvm.classpath(format.name)]
    jvm.write(format.name, steps_of_the_manual, tmp_path / format.path)
    (tmp_path / "Example.java").write_text(files_of(GUIDE)[f"Score{format.name.title()}.java"])
    printed = subprocess.check_output([*java, tmp_path / "Example.java", tmp_path / format.path], text=True)
    label, probability = printed.split()

    missing_texts = dict.fromkeys(["category", "channel"], pa.nulls(1, pa.string()))
    missing_numbers = {"quantity": pa.nulls(1, pa.int64()), "discount": pa.nulls(1, pa.float64())}
    row = pa.table({"price": [120.0], "product_id": ["P05"]} | missing_texts | missing_numbers)
    (expected,) = Model.open(steps_of_the_manual["export"].uri).score(row)
    assert label == expected["label"][0]
    assert float(probability) == pytest.approx(expected["probabilities"][0, 1], abs=1e-6)
