"""Profiles, drift, metrics and intervals, each beside NumPy, SciPy or scikit-learn."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from support.data import SPLITS, customers, read_split

import shardline
from shardline.evaluation import gates
from shardline.evaluation.criteria import Criteria
from shardline.tasks import uncertainty
from shardline.tasks.binary import Binary
from shardline.tasks.label import Label
from shardline.tasks.multiclass import Multiclass
from shardline.tasks.truth import Truth
from shardline.validation import drift
from shardline.validation.summaries import PartialSummary

METRICS = Binary.metrics | Multiclass.metrics


def summary(values, parts=1):
    pieces = [pa.chunked_array([pa.array(piece)]) for piece in np.array_split(values, parts)]
    return PartialSummary.merged(map(PartialSummary.of, pieces)).summary(200)


def profiled(tmp_path, table, label="churned"):
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=700)
    pipeline = {"name": "rows", "source": str(tmp_path / "rows.parquet"), "label": label}
    run = shardline.run(pipeline, root=tmp_path / "root", until="validate")
    return run, json.loads(Path(run.steps["validate"].uri, "profile.json").read_text())["columns"]


def test_the_profile_holds_what_numpy_finds_in_each_split(tmp_path):
    table = customers(3000).append_column("tags", pa.array([["a", "b"], None, ["a"]] * 1000))
    run, columns = profiled(tmp_path, table.append_column("blob", pa.array([b"x", None] * 1500)))
    for split in SPLITS:
        rows = read_split(run.steps["ingest"].uri, split)
        ages, found = rows["age"].drop_null().to_numpy(), columns["age"]["splits"][split]
        assert (found["rows"], found["missing"]) == (len(rows), rows["age"].null_count)
        expected = [ages.mean(), ages.std(), ages.min(), np.median(ages), ages.max()]
        assert [found[name] for name in ("mean", "std", "min", "median", "max")] == pytest.approx(expected)
        counts = {one["values"]: one["counts"] for one in rows["plan"].drop_null().value_counts().to_pylist()}
        assert dict(columns["plan"]["splits"][split]["top"]) == counts
    assert (columns["tags"]["whole"]["top"], columns["tags"]["whole"]["missing"]) == ([["a", 2000], ["b", 1000]], 1000)
    assert columns["blob"]["whole"]["missing"] == 1500


@pytest.mark.parametrize("label", ["churned", "spend"])
def test_identifiers_and_leaks_get_a_warning_even_in_a_file_sorted_by_label(tmp_path, label):
    table = customers(3000).append_column("order", pa.array(np.arange(3000) + 10**6)).sort_by(label)
    churned = np.array(table["churned"]) == "yes"
    if label == "churned":
        table = table.append_column("cancelled", pa.array(table["visits per week"].to_numpy(), mask=~churned))
    checks = profiled(tmp_path, table, label)[0].steps["validate"].manifest.checks
    leaks = {check.subject for check in checks if "decides the label" in check.text}
    assert leaks == ({"spend", "cancelled"} if label == "churned" else set())
    assert {check.subject for check in checks if "identifier" in check.text} == {"customer_id", "order"}


DRAWS = {
    "normal": lambda random, n: random.normal(1e9, 1, n),
    "heavy": lambda random, n: random.lognormal(0, 3, n),
    "few": lambda random, n: random.poisson(2, n).astype(float),
    "spike": lambda random, n: np.where(random.random(n) < 0.5, 100.5, random.uniform(0, 1e4, n)),
}


@given(st.sampled_from(list(DRAWS)), st.integers(0, 99), st.sampled_from([0, 0.3, 2]), st.integers(1, 5))
def test_the_drift_of_numbers_is_kolmogorov_smirnov_less_at_most_three_hundredths(kind, seed, shift, parts):
    random = np.random.default_rng(seed)
    old, new = DRAWS[kind](random, 6000), DRAWS[kind](random, 5000) + shift
    assert summary(old, parts).bins == summary(old).bins
    exact = stats.ks_2samp(old, new, method="asymp").statistic
    assert exact - 0.03 <= drift.between(summary(old, parts), summary(new)).distance <= exact + 1e-9


@pytest.mark.parametrize(("rows", "values"), [(40, 3), (40, 30), (300, 150), (5000, 20), (5000, 3000)])
def test_chance_alone_is_never_drift(rows, values):
    random = np.random.default_rng(0)
    for _ in range(20):
        for kind in (str, float):
            found = drift.between(*(summary(random.integers(values, size=rows).astype(kind)) for _ in "ab"))
            assert found.distance <= found.noise


def scored(seed, rows, classes=2, signal=1.5):
    random = np.random.default_rng(seed)
    truth = random.integers(classes, size=rows)
    odds = np.exp((random.normal(size=(rows, classes)) + signal * np.eye(classes)[truth]).round(1))
    return truth.astype(float), odds / odds.sum(axis=1, keepdims=True)


def test_the_metrics_are_scikit_learns():
    (y, p), (y4, p4) = scored(0, 500), scored(1, 500, 4)
    expected = [
        ("auc", y, p, sk.roc_auc_score(y, p[:, 1])),
        ("auc", y4, p4, sk.roc_auc_score(y4, p4, multi_class="ovr")),
        ("precision", y, p, sk.precision_score(y, p.argmax(1))),
        ("recall", y, p, sk.recall_score(y, p.argmax(1))),
        ("f1", y, p, sk.f1_score(y, p.argmax(1))),
        ("macro_f1", y4, p4, sk.f1_score(y4, p4.argmax(1), average="macro")),
        ("log_loss", y4, p4, sk.log_loss(y4, p4)),
    ]
    for name, truth, predicted, value in expected:
        assert METRICS[name](truth, predicted) == pytest.approx(value), name
    assert METRICS["auc"](y[y == 1], p[y == 1]) is None


@pytest.mark.parametrize("name", ["auc", "accuracy", "log_loss"])
def test_an_interval_holds_the_true_value_95_times_in_100(name):
    true = METRICS[name](*scored(999, 200_000))
    intervals = [uncertainty.interval(METRICS[name], *scored(seed, 400)) for seed in range(200)]
    assert 0.91 <= np.mean([low <= true <= high for low, high in intervals]) <= 0.985


def against_a_constant(name, truth, predicted, strict=False):
    classes = tuple("abc"[: predicted.shape[1]])
    task = Multiclass(Label(column="y", task="multiclass", classes=classes, counts=(1,) * len(classes)))
    criteria = Criteria(task, METRICS, name, objective=None, best_constant=None)
    return gates.beats_baseline(criteria, Truth(truth), predicted, strict).status


@pytest.mark.parametrize(("name", "classes"), [("auc", 2), ("accuracy", 3)])
def test_a_model_that_has_learnt_nothing_hardly_ever_beats_the_baseline(name, classes):
    verdicts = [against_a_constant(name, *scored(seed, 300, classes, signal=0)) for seed in range(200)]
    assert verdicts.count("passed") <= 3
    assert against_a_constant(name, *scored(0, 300, classes)) == "passed"


def test_a_sound_model_passes_on_50_rows_unless_the_user_chose_the_metric():
    nights = [scored(seed, 50, 3) for seed in range(30)]
    assert {against_a_constant("accuracy", *night) for night in nights} == {"passed"}
    assert "failed" in {against_a_constant("accuracy", *night, strict=True) for night in nights}
