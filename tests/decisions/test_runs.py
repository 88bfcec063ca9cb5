"""The `decision` section and weighted metrics in whole runs, checked with ONNX Runtime and scikit-learn alone."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import expit
from sklearn import metrics as sk
from support.data import FAST, read_split

import shardline

FILE = {"name": "fraud", "source": "rows.csv", "label": "y"}


def write_rows(folder, rows=12_000):
    """A rare label, whose rows are on average heavier than the others."""
    random = np.random.default_rng(0)
    amount = random.normal(size=rows)
    is_fraud = random.random(rows) < expit(1.5 * amount - 2.5)
    table = {
        "amount": amount,
        "hour": random.normal(size=rows),
        "exposure": random.choice([0, 1, 2.5], rows) * np.where(is_fraud, 2, 1),
        "y": np.where(is_fraud, "yes", "no"),
        "size": np.digitize(amount + random.normal(size=rows), [0.5, 2]),
    }
    pq.write_table(pa.table(table), folder / "rows.parquet")


def run_in(folder, **sections):
    pipeline = {
        "name": "fraud",
        "source": str(folder / "rows.parquet"),
        "label": {"column": "y", "weight": "exposure"},
        "split": {"validation": 0.25, "test": 0.25},
        "features": {"exclude": ["size"]},
        "train": FAST["train"] | {"class_weight": "balanced"},
        "export": ["onnx"],
    }
    return shardline.run(pipeline | sections, root=folder / "root")


def scored(run, split="test"):
    """The rows of a split, their labels, the model's outputs, and scikit-learn's argument for their weights."""
    rows = read_split(run.steps["ingest"].uri, split)
    session = onnxruntime.InferenceSession(f"{run.model}/model.onnx")
    feeds = {input.name: rows[input.name].to_numpy() for input in session.get_inputs()}
    probabilities, label = session.run(["probabilities", "label"], feeds)
    is_fraud = np.array(rows["y"].to_pylist()) == "yes"
    return is_fraud, probabilities[:, 1], label == "yes", {"sample_weight": rows["exposure"].to_numpy()}


def document(uri, name):
    return json.loads(Path(uri, name).read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fraud")
    write_rows(folder)
    return folder


@pytest.fixture(scope="module")
def two_nights(folder):
    """The same trees, published first with a fixed threshold and then calibrated for a precision."""
    publish = {"uri": str(folder / "models")}
    first = run_in(folder, decision={"threshold": 0.3}, publish=publish)
    decision = {"calibrate": True, "threshold": {"min_precision": 0.6}}
    predict = {"uri": str(folder / "rows.parquet"), "keep": ["amount"]}
    return first, run_in(folder, decision=decision, publish=publish, predict=predict)


def test_another_decision_trains_nothing_again(two_nights):
    second = two_nights[1]
    assert second.steps["train"].cached
    assert not second.steps["export"].cached
    assert "sigmoid calibration, threshold 0." in second.steps["export"].manifest.summary


def test_calibration_undoes_class_weights_but_not_row_weights_and_keeps_the_order(two_nights):
    is_fraud, before, _, weighted = scored(two_nights[0])
    _, after, _, _ = scored(two_nights[1])
    weights = weighted["sample_weight"]
    rate = np.average(is_fraud, weights=weights)
    assert rate > is_fraud.mean() + 0.07
    assert np.average(before, weights=weights) > rate + 0.12
    assert np.average(after, weights=weights) == pytest.approx(rate, abs=0.03)
    assert two_nights[1].metrics["auc"] == pytest.approx(two_nights[0].metrics["auc"], abs=1e-6)


def test_the_label_follows_the_threshold_that_model_json_states(two_nights):
    second = two_nights[1]
    decision = document(second.published, "model.json")["decision"]
    is_fraud, probability, chosen, weighted = scored(second, "validation")
    assert (chosen == (probability >= decision["threshold"])).all()
    precision = sk.precision_score(is_fraud, chosen, **weighted)
    assert 0.6 <= precision < 0.62
    assert decision["validation"]["precision"] == pytest.approx(precision)
    assert decision["rule"] == {"min_precision": 0.6}

    predicted = pq.read_table(sorted(Path(second.steps["predict"].uri).rglob("*.parquet"))[0])
    of_positive = np.array(predicted["probabilities"].to_pylist(), np.float32)[:, 1]
    assert ((np.array(predicted["label"].to_pylist()) == "yes") == (of_positive >= decision["threshold"])).all()


def test_evaluate_weighs_the_rows_and_judges_each_model_by_its_own_decision(two_nights):
    first, second = two_nights
    evaluation = document(second.steps["evaluate"].uri, "metrics.json")
    for run, metrics in ((second, evaluation["metrics"]), (first, evaluation["published"]["metrics"])):
        is_fraud, probability, chosen, weighted = scored(run)
        assert metrics["auc"] == pytest.approx(sk.roc_auc_score(is_fraud, probability, **weighted))
        assert metrics["log_loss"] == pytest.approx(sk.log_loss(is_fraud, probability, **weighted), abs=1e-6)
        assert metrics["f1"] == pytest.approx(sk.f1_score(is_fraud, chosen, **weighted))
        assert metrics["accuracy"] == pytest.approx(sk.accuracy_score(is_fraud, chosen, **weighted))

    is_fraud, _, chosen, weighted = scored(second)
    assert evaluation["confusion"]["rows"] == sk.confusion_matrix(is_fraud, chosen, **weighted).tolist()
    train_labels, _, _, train_weighted = scored(second, "train")
    constant = np.full(len(is_fraud), np.average(train_labels, weights=train_weighted["sample_weight"]))
    assert evaluation["baseline"]["log_loss"] == pytest.approx(sk.log_loss(is_fraud, constant, **weighted))
    manifest = second.steps["evaluate"].manifest
    assert manifest.dropped["zero_weight"] == (weighted["sample_weight"] == 0).sum()
    assert manifest.summary.endswith("weighted by 'exposure'")


def test_the_gates_compare_with_the_published_models_own_label(folder, two_nights):
    sections = {"publish": {"uri": str(folder / "models")}, "gates": {"metric": "f1"}}
    published_f1 = two_nights[1].metrics["f1"]
    with pytest.raises(shardline.GateError, match=f"is worse than version 2's {published_f1:.4f}"):
        run_in(folder, decision={"threshold": 0.93}, **sections)


def test_a_low_threshold_does_not_lift_a_useless_model_over_the_baseline(folder):
    sections = {"features": {"exclude": ["size", "amount"]}, "decision": {"threshold": "f1"}, "gates": {"metric": "f1"}}
    with pytest.raises(shardline.GateError, match="beats a constant's 0.0000, but its threshold alone may do that"):
        run_in(folder, **sections)


def test_the_report_marks_the_threshold(two_nights):
    threshold = document(two_nights[1].model, "model.json")["decision"]["threshold"]
    page = Path(two_nights[1].report).read_text()
    assert f"● threshold {threshold}" in page
    assert "sums of weights" in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "exclude", "decision"),
    [("y", "size", {"calibrate": "isotonic", "threshold": "f1"}), ("size", "y", {"calibrate": "isotonic"})],
)
def test_a_networks_saved_model_and_onnx_file_both_hold_the_decision(folder, label, exclude, decision):
    run = run_in(
        folder,
        label=label,
        features={"exclude": [exclude, "exposure"]},
        train={"model": "mlp", "epochs": 2, "hidden": [8], "learning_rate": 0.02, "class_weight": "balanced"},
        export=["savedmodel", "onnx", "safetensors"],
        decision=decision,
    )
    export = run.steps["export"].manifest
    assert export.details["parity"]["largest_difference"].keys() == {"savedmodel", "onnx", "safetensors"}
    assert any("is not in safetensors" in notice for notice in export.notices)
    assert run.metrics["log_loss"] < run.metrics["validation_log_loss"] - 0.1


@pytest.mark.parametrize(
    ("sections", "problem"),
    [
        ({"label": "amount", "decision": {"calibrate": True}}, "decision.calibrate: .* task is regression"),
        ({"label": "size", "features": {}, "decision": {"threshold": 0.4}}, "threshold: .* task is multiclass"),
        ({"split": {"validation": 0.01}, "decision": {"threshold": "f1"}}, "it needs 20 and 3, so hold out more"),
        ({"split": {"validation": 0.0001}, "decision": {"calibrate": True}}, "validation split, which is empty"),
    ],
)
def test_what_only_the_data_shows_is_refused_before_training(tmp_path, sections, problem):
    write_rows(tmp_path, 2000)
    with pytest.raises(shardline.InputError, match=problem):
        run_in(tmp_path, train=FAST["train"], **sections)
    assert not list(tmp_path.glob("root/train/*/committed.json"))


@pytest.mark.parametrize(
    ("decision", "sections", "problem"),
    [
        ({"calibrate": True}, {"label": {"column": "y", "task": "regression"}}, "is for a binary or multiclass label"),
        ({"calibrate": True}, {"label": {"column": "y", "quantiles": [0.5]}}, "this one's task is quantile"),
        ({"threshold": 0.2}, {"label": {"column": "y", "task": "multiclass"}}, "threshold: is for a binary label"),
        ({"calibrate": True}, {"gates": {"metric": "rmse"}}, "which `gates.metric` rules out"),
        ({"threshold": "f1"}, {"gates": {"thresholds": {"macro_f1": 0.5}}}, "`gates.thresholds.macro_f1` rules out"),
        ({"calibrate": True}, {"train": {"model": "gbdt", "options": {"objective": "l1"}}}, "objective` rules out"),
        ({"threshold": "f1"}, {"split": {"validation": 0}}, "decision.threshold: is fitted on the validation split"),
        ({"calibrate": True}, {"split": {"time": "at", "test": "2026-01-01"}}, "gives that no rows"),
        ({"calibrate": "platt"}, {}, "decision.calibrate: must be true, false, sigmoid"),
        ({"threshold": 1.5}, {}, "decision.threshold.*less than 1"),
        ({"threshold": "auc"}, {}, "decision.threshold.*balanced_accuracy"),
        ({"threshold": True}, {}, "give a number, a metric"),
        ({"threshold": {}}, {}, "give one of value, metric"),
        ({"threshold": {"precision": 0.9}}, {}, "did you mean 'min_precision'"),
        ({"threshold": {"min_precision": 0.9, "min_recall": 0.5}}, {}, "a threshold follows one rule"),
        ({"threshold": {"costs": {"false_positive": 1}}}, {}, "false_negative"),
    ],
)
def test_a_decision_that_cannot_work_is_refused_when_the_file_is_loaded(decision, sections, problem):
    with pytest.raises(shardline.InputError, match=problem):
        shardline.load(FILE | sections | {"decision": decision})


@pytest.mark.parametrize("threshold", [0.25, "mcc", {"costs": {"false_positive": 1, "false_negative": 5}}])
def test_a_decision_travels_with_the_pipeline(threshold):
    pipeline = shardline.load(FILE | {"decision": {"calibrate": "isotonic", "threshold": threshold}})
    assert shardline.load(json.loads(pipeline.portable())).decision == pipeline.decision
