"""Calibrations and thresholds on made-up scores, beside scikit-learn and the true probabilities."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from scipy.special import expit, logit, softmax
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

from shardline.errors import GateError, SettingError
from shardline.export import deciding, parity
from shardline.export.formats.onnx_model import add_outputs
from shardline.spec.decision import ThresholdSettings
from shardline.tasks import calibrating, thresholds
from shardline.tasks.base import task_of
from shardline.tasks.decision import Calibrator, Decision
from shardline.tasks.label import Label
from shardline.tasks.truth import Truth
from shardline.tensors.backends.onnx import IR_VERSION, OPSETS, Builder


def both_classes(of_positive):
    return np.stack([1 - of_positive, of_positive], axis=1)


def rare_events(rows, seed=0):
    """Labels, and the true probability of each."""
    random = np.random.default_rng(seed)
    true = expit(random.normal(-2, 1.5, rows))
    return (random.random(rows) < true).astype(float), true


def overconfident(true):
    return both_classes(expit(2 * logit(true) + 2))


def warped(true):
    """Scores that no sigmoid can mend."""
    odds = logit(true) + 2
    return both_classes(expit(np.where(odds > 0, 0.2 * odds, 2 * odds)))


def label_with(decision, classes=("no", "yes")):
    task = "binary" if len(classes) == 2 else "multiclass"
    return Label(column="y", task=task, classes=classes).deciding_by(decision)


def served_by_onnx(label, scores):
    builder = Builder()
    declared = add_outputs(builder, task_of(label), "scores")
    given = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", len(label.classes)])
    graph = helper.make_graph(builder.nodes, "outputs", [given], declared, builder.initializers)
    model = helper.make_model(graph, opset_imports=OPSETS, ir_version=IR_VERSION)
    names = ["probabilities", "label"]
    outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(names, {"scores": scores})
    return dict(zip(names, outputs, strict=True))


def test_the_sigmoid_is_a_weighted_logistic_regression_on_the_log_odds():
    labels, true = rare_events(20_000)
    weights = np.where(labels == 1, 3.0, 1.0) * np.random.default_rng(1).uniform(0.5, 2, len(labels))
    scores = both_classes(expit(0.7 * logit(true) + 1))
    odds = logit(scores[:, 1:])
    expected = LogisticRegression(C=1e9).fit(odds, labels, sample_weight=weights).predict_proba(odds)
    for unit in (1, 1e-9):
        calibrator = calibrating.fit(Truth(labels, weights * unit), scores, "sigmoid")
        assert calibrator(scores) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", None])
def test_several_classes_get_their_true_probabilities_back_after_class_weights(method):
    random = np.random.default_rng(0)
    logits = random.normal([2, 0, -1, -2], 1, (20_000, 4))
    true = softmax(logits, axis=1)
    labels = (random.random((len(true), 1)) > true.cumsum(axis=1)).sum(axis=1).astype(float)
    scores = softmax(1.4 * (logits + np.log([1, 6, 15, 40])), axis=1)
    calibrated = calibrating.fit(Truth(labels), scores, method)(scores)
    assert np.abs(scores - true).mean() > 0.2
    assert np.abs(calibrated - true).mean() < 0.008
    assert calibrated.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("distort", "rows", "method"),
    [(overconfident, 20_000, "sigmoid"), (warped, 20_000, "isotonic"), (warped, 500, "sigmoid")],
)
def test_isotonic_is_chosen_only_where_enough_rows_show_it_to_be_better(distort, rows, method):
    labels, true = rare_events(rows)
    assert calibrating.fit(Truth(labels), distort(true), None).method == method


def test_isotonic_mends_what_a_sigmoid_cannot_and_keeps_the_order_of_new_rows():
    labels, true = rare_events(20_000)
    new_labels, new_true = rare_events(5000, seed=1)
    errors = {}
    for method in ("sigmoid", "isotonic"):
        calibrated = calibrating.fit(Truth(labels), warped(true), method)(warped(new_true))[:, 1]
        errors[method] = np.abs(calibrated - new_true).mean()
        auc = sk.roc_auc_score(new_labels, calibrated.astype(np.float32))
        assert auc == pytest.approx(sk.roc_auc_score(new_labels, new_true), abs=1e-6)
        assert (np.diff(calibrated[np.argsort(new_true)]) > 0).all()
    assert errors["isotonic"] < errors["sigmoid"] / 3


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("kind", ["separated", "backwards", "constant", "absent class"])
def test_degenerate_scores_give_probabilities_that_are_never_0(kind, method):
    labels = np.arange(400) % 2.0
    scores = {
        "separated": both_classes(labels),
        "backwards": both_classes(1 - labels),
        "constant": both_classes(np.full(400, 0.9)),
        "absent class": np.full((400, 3), 1 / 3),
    }[kind]
    calibrated = calibrating.fit(Truth(labels), scores, method)(scores)
    assert (calibrated > 0).all()
    assert calibrated.sum(axis=1) == pytest.approx(1)
    assert calibrated[:, 1].mean() == pytest.approx(0.5, abs=0.01)


def weighted_scores():
    labels, true = rare_events(400)
    weights = np.random.default_rng(1).choice([0.5, 1, 4], len(labels))
    return Truth(labels, weights), true.round(2).clip(0.01).astype(np.float32)


def cost(labels, chosen, sample_weight):
    (_, false_positives), (false_negatives, _) = sk.confusion_matrix(labels, chosen, sample_weight=sample_weight)
    return -(false_positives + 7 * false_negatives)


def recall_if_precise(*rows, **weights):
    return sk.recall_score(*rows, **weights) * (sk.precision_score(*rows, **weights) >= 0.5)


def precision_if_thorough(*rows, **weights):
    return sk.precision_score(*rows, **weights) * (sk.recall_score(*rows, **weights) >= 0.8)


@pytest.mark.parametrize(
    ("rule", "merit"),
    [
        ("f1", sk.f1_score),
        ("accuracy", sk.accuracy_score),
        ("balanced_accuracy", sk.balanced_accuracy_score),
        ("mcc", sk.matthews_corrcoef),
        ({"costs": {"false_positive": 1, "false_negative": 7}}, cost),
        ({"min_precision": 0.5}, recall_if_precise),
        ({"min_recall": 0.8}, precision_if_thorough),
    ],
)
def test_no_other_threshold_is_better_by_scikit_learn_and_none_of_the_rows_is_near_it(rule, merit):
    truth, scores = weighted_scores()
    threshold = thresholds.choose(ThresholdSettings.model_validate(rule), truth, scores)
    best = max(merit(truth.labels, scores >= score, sample_weight=truth.weights) for score in np.unique(scores))
    assert best != 0
    assert merit(truth.labels, scores >= threshold, sample_weight=truth.weights) == pytest.approx(best)
    assert np.abs(scores - threshold).min() > 0.002


def test_scores_that_differ_only_by_rounding_are_not_parted():
    labels = np.repeat([0.0, 0, 1, 1], 10)
    scores = np.repeat(np.float32([0.1, 0.5, np.nextafter(np.float32(0.5), 1), 0.9]), 10)
    threshold = thresholds.choose(ThresholdSettings(metric="f1"), Truth(labels), scores)
    assert threshold == 0.3


def test_a_precision_that_is_out_of_reach_is_refused_with_one_that_is_not():
    labels = np.tile([1.0, 0, 0], 20)
    scores = np.linspace(0.9, 0.1, 60)
    with pytest.raises(SettingError, match=r"precision of 0.95 on 10 or more .* best is 0.4, at a recall of 0.2\."):
        thresholds.choose(ThresholdSettings(min_precision=0.95), Truth(labels), scores)
    threshold = thresholds.choose(ThresholdSettings(min_precision=0.4), Truth(labels), scores)
    assert sk.precision_score(labels, scores >= threshold) == 0.4


def test_a_recall_that_needs_rows_of_probability_0_is_refused():
    with pytest.raises(SettingError, match=r"the best is 0\.5\."):
        thresholds.choose(ThresholdSettings(min_recall=1), Truth(np.array([0.0, 1, 1])), np.array([0, 0, 0.8]))


@pytest.mark.parametrize(("rows", "warning"), [(0, "no validation row"), (12, "may be luck"), (500, "every valid")])
def test_a_threshold_that_rests_on_few_rows_or_parts_none_gets_a_warning(rows, warning):
    def warnings(called_positive):
        validation = {"rows": 500, "rows_called_positive": called_positive}
        decision = Decision(threshold=0.8, rule=ThresholdSettings(min_precision=0.9), validation=validation)
        return deciding.warnings_about(decision)

    assert warning in warnings(rows)[0]
    assert warnings(100) == []


def test_a_probability_that_equals_a_fixed_threshold_is_positive():
    scores = both_classes(np.float32([0.69, 0.7, 0.71]))
    label = label_with(Decision(threshold=0.7))
    outputs = served_by_onnx(label, scores)
    assert outputs["label"].tolist() == ["no", "yes", "yes"]
    assert task_of(label).contradiction(outputs) is None
    assert task_of(label_with(None)).contradiction(outputs) is not None


@pytest.mark.parametrize("rows", [0, 500])
def test_onnx_applies_an_isotonic_calibration_of_several_classes(rows):
    random = np.random.default_rng(0)
    scores = random.dirichlet([0.3] * 3, 3000).astype(np.float32)
    calibrator = calibrating.fit(Truth((scores + random.random(scores.shape)).argmax(axis=1)), scores, "isotonic")
    outputs = served_by_onnx(label_with(Decision(calibration=calibrator), tuple("abc")), scores[:rows])
    assert len(calibrator.bends) > 3
    assert outputs["probabilities"] == pytest.approx(calibrator(scores[:rows]), abs=1e-7)


def test_parity_allows_for_a_rounding_that_calibration_enlarges_but_not_for_a_missing_calibration():
    calibrator = Calibrator(method="sigmoid", scale=0.2, biases=(0, 0))
    label = label_with(Decision(calibration=calibrator))
    trainers = np.array([[1e-7, 1 - 1e-7], [0.3, 0.7]])
    exported = calibrator(np.array([[0, 1], [0.3, 0.7]]))
    assert np.abs(exported - calibrator(trainers)).max() > parity.TOLERANCE
    assert parity.compare("onnx", exported, trainers, {}, label) < 1e-6
    for wrong in (trainers, calibrator(np.array([[0, 1], [0.301, 0.699]]))):
        with pytest.raises(GateError, match="differs from the trainer"):
            parity.compare("onnx", wrong, trainers, {}, label)
