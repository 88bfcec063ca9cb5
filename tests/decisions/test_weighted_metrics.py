"""Metrics of weighted rows, beside scikit-learn's."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from shardline.evaluation import gates
from shardline.evaluation.criteria import Criteria
from shardline.evaluation.labels import TruthColumns
from shardline.evaluation.results import Evaluation
from shardline.tasks import uncertainty
from shardline.tasks.base import task_of
from shardline.tasks.binary import Binary
from shardline.tasks.label import Label
from shardline.tasks.losses import Loss, objective_of
from shardline.tasks.metrics import AUC, BALANCED_ACCURACY, MCC, Metric
from shardline.tasks.multiclass import Multiclass
from shardline.tasks.regression import Regression
from shardline.tasks.truth import Truth


def classified(classes, rows=400, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    probabilities = softmax((random.normal(size=(rows, classes)) + np.eye(classes)[labels]).round(1), axis=1)
    return Truth(labels.astype(float), random.choice([0, 0.1, 1, 7.5], rows)), probabilities


def measured(metrics, truth, predicted):
    return {name: metric(truth, predicted) for name, metric in metrics.items()}


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_a_binary_labels_metrics(threshold):
    truth, probabilities = classified(2)
    of_positive = probabilities[:, 1]
    chosen = of_positive >= threshold if threshold else probabilities.argmax(axis=1)
    references = {
        "auc": (sk.roc_auc_score, of_positive),
        "average_precision": (sk.average_precision_score, of_positive),
        "log_loss": (sk.log_loss, of_positive),
        "accuracy": (sk.accuracy_score, chosen),
        "precision": (sk.precision_score, chosen),
        "recall": (sk.recall_score, chosen),
        "f1": (sk.f1_score, chosen),
        "mcc": (sk.matthews_corrcoef, chosen),
        "balanced_accuracy": (sk.balanced_accuracy_score, chosen),
    }
    for name, metric in (Binary.metrics | {"mcc": MCC, "balanced_accuracy": BALANCED_ACCURACY}).items():
        function, predicted = references[name]
        expected = function(truth.labels, predicted, sample_weight=truth.weights)
        assert metric.at(threshold)(truth, probabilities) == pytest.approx(expected), name


def test_a_multiclass_labels_metrics():
    truth, probabilities = classified(4)
    chosen = probabilities.argmax(axis=1)
    weighted = {"sample_weight": truth.weights}
    assert measured(Multiclass.metrics, truth, probabilities) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(truth.labels, chosen, **weighted),
            "macro_f1": sk.f1_score(truth.labels, chosen, average="macro", **weighted),
            "auc": sk.roc_auc_score(truth.labels, probabilities, multi_class="ovr", **weighted),
            "log_loss": sk.log_loss(truth.labels, probabilities, **weighted),
        }
    )


def test_a_whole_weight_counts_as_that_many_rows_in_every_metric_of_a_number():
    random = np.random.default_rng(0)
    labels = random.gamma(2, 3, 200)
    predicted = labels * random.lognormal(0, 0.3, 200)
    weights = random.integers(4, size=200)
    repeated = np.repeat(np.arange(200), weights)
    truth = Truth(labels, weights.astype(float))
    losses = [Loss("mape"), Loss("poisson"), Loss("quantile", 0.9), Loss("huber", 1.0), Loss("fair", 1.0)]
    objectives = [objective_of(loss) for loss in losses]
    metrics = Regression.metrics | {objective.name: objective.metric for objective in objectives}
    expected = measured(metrics, labels[repeated], predicted[repeated])
    assert measured(metrics, truth, predicted) == pytest.approx(expected)
    assert objective_of(Loss("poisson")).best_constant(truth) == pytest.approx(labels[repeated].mean())


def test_the_baseline_of_a_number_is_the_weighted_mean_without_wild_values():
    labels = np.append(np.linspace(0, 1, 1000), 1e9)
    weights = np.append(labels[:-1], 1)
    task = task_of(Label(column="y", task="regression"))
    baseline = task_of(task.label_weighted_by(Truth(labels, weights))).baseline(1)
    assert baseline == pytest.approx(np.average(labels[:-1], weights=weights[:-1]))


def test_a_metric_is_undefined_without_weight_in_its_rows_or_in_a_class():
    truth, probabilities = classified(2)
    assert set(measured(Binary.metrics, Truth(truth.labels, truth.weights * 0), probabilities).values()) == {None}
    assert AUC(Truth(truth.labels, truth.labels), probabilities) is None


def test_a_function_that_did_not_ask_for_weights_gets_bare_labels():
    metric = Metric.of_loss(lambda labels, predicted: (labels - predicted).mean())
    assert metric(Truth(np.array([1.0, 3]), np.array([9.0, 1])), np.zeros(2)) == 2
    assert not metric.weighs_rows


def test_an_interval_of_weighted_rows_holds_the_true_value_95_times_in_100():
    true = AUC(*classified(2, 200_000, seed=999))
    intervals = [uncertainty.interval(AUC, *classified(2, seed=seed)) for seed in range(200)]
    assert 0.91 <= np.mean([low <= true <= high for low, high in intervals]) <= 0.985


def test_rows_with_a_missing_negative_or_zero_weight_are_counted_apart():
    columns = TruthColumns(task_of(Label(column="y", task="regression")), "w")
    truth = columns.read(pa.table({"y": [1, 2, 3, 4, 5, None], "w": [2, None, -1, np.inf, 0, None]}))
    counts = {cause: rows.sum() for cause, rows in columns.unusable(truth).items()}
    assert counts == {"unlabelled": 1, "unknown_class": 0, "invalid_weight": 3, "zero_weight": 1}
    assert columns.is_usable(truth).tolist() == [True] + [False] * 5


@pytest.mark.parametrize(("weight_then", "warnings"), [("w", 1), (None, 0)])
def test_stored_metrics_show_a_decline_only_if_they_were_weighted_alike(weight_then, warnings):
    truth, probabilities = classified(2, rows=4000)
    task = task_of(Label(column="y", task="binary", classes=("no", "yes"), counts=(1, 1)))
    criteria = Criteria(task, dict(task.metrics), "auc", objective=None, best_constant=None, weight="w")
    stored = {"metric": "auc", "metrics": {"auc": 0.99}, "baseline": {"auc": 0.5}, "weight": weight_then}
    earlier = Evaluation(task="binary", split="test", rows=4000, format="onnx", **stored)
    compared = gates.Compared(1, truth, probabilities, probabilities)
    assert len(list(gates.published_declined(criteria, compared, earlier))) == warnings
