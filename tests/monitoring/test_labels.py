import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from support.data import FAST, customers, replaced, write_csv

import shardline
from shardline.monitoring import late_labels


def probabilities(run, table):
    return np.array(shardline.predict(run, table)["probabilities"].to_pylist())[:, 1]


def test_rows_that_have_a_label_are_measured_as_scikit_learn_does(churn, monitor):
    table = customers(1000, 1)
    findings = monitor(replaced(table, "churned", [*table["churned"].to_pylist()[:600], "maybe", *[None] * 399]))
    assert not findings.drifted
    assert (findings.performance.rows, findings.performance.dropped) == (600, {"unlabelled": 399, "unknown_class": 1})

    truth = np.array(table["churned"][:600]) == "yes"
    predicted = probabilities(churn[1], table[:600])
    assert findings.metrics["auc"] == pytest.approx(roc_auc_score(truth, predicted))
    assert findings.metrics["log_loss"] == pytest.approx(log_loss(truth, predicted), rel=1e-5)


@pytest.mark.parametrize(("wrong", "status"), [(0.05, "warning"), (0.3, "failed")])
def test_only_a_large_fall_is_drift(monitor, wrong, status):
    table = customers(4000, 1)
    is_flipped = np.arange(len(table)) < wrong * len(table)
    findings = monitor(
        replaced(table, "churned", np.where((np.array(table["churned"]) == "yes") ^ is_flipped, "yes", "no"))
    )
    assert [check.status for check in findings.checks["labels"]] == [status]
    assert (findings.drifted, findings.drifted_columns) == (status == "failed", [])


def test_a_few_wrong_labels_show_no_fall(monitor):
    table = customers(200, 1)
    flipped = ["no" if label == "yes" else "yes" for label in table["churned"].to_pylist()[:20]]
    findings = monitor(replaced(table, "churned", flipped + [None] * 180))
    assert not findings.drifted
    assert findings.not_compared == ["the metrics: 20 labelled rows cannot show a fall; it takes 30"]


def test_labels_of_a_second_source_are_matched_by_key_and_the_last_counts(churn, monitor, tmp_path, monkeypatch):
    monkeypatch.setattr(late_labels, "_ROWS_PER_BUCKET", 500)
    table = customers(1000, 1)
    ids = table["customer_id"].to_pylist()
    labels = table["churned"].to_pylist()
    corrected = [(key, "yes") for key in ids[:50]]
    arrived = [*corrected, *reversed(list(zip(ids[:700], labels, strict=False))), ("stranger", "no"), (None, "no")]
    source = write_csv(pa.table(list(zip(*arrived, strict=True)), ["customer_id", "churned"]), tmp_path / "labels.csv")
    rows = pa.concat_tables([table, table[:3], replaced(table[:2], "customer_id", pa.nulls(2, pa.string()))])

    findings = monitor(rows.drop_columns("churned"), labels=source, key="customer_id")
    counts = {"rows": 752, "without_key": 1, "repeated": 50, "unmatched": 1, "rows_without_key": 2, "repeated_rows": 3}
    assert findings.labels.model_dump() == counts
    assert (findings.performance.rows, findings.performance.dropped) == (703, {"unlabelled": 302})
    matched = pa.concat_tables([table[:700], table[:3]])
    expected = roc_auc_score(np.array(matched["churned"]) == "yes", probabilities(churn[1], matched))
    assert findings.metrics["auc"] == pytest.approx(expected)


def test_a_key_of_several_columns_may_be_text_on_one_side_and_numbers_on_the_other(churn):
    table = customers(300, 1).append_column("ticket", pa.array(np.arange(300) // 2))
    table = table.append_column("line", pa.array(np.arange(300) % 2))
    labels = pa.table(
        {"ticket": pc.cast(table["ticket"], "string"), "line": table["line"], "churned": table["churned"]}
    )
    findings = shardline.monitor(churn[1], table, labels=labels, key=["ticket", "line"], report=None)
    assert (findings.performance.rows, findings.labels.repeated, findings.source) == (300, 0, "the frame")


@pytest.mark.parametrize("text", ["", "customer_id,churned\n", "customer_id,churned\nstranger,yes\n"])
def test_labels_that_have_not_arrived_are_no_fault(monitor, tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    findings = monitor(customers(100, 1), labels=tmp_path / "labels.csv", key="customer_id")
    assert (findings.verdict, findings.performance) == ("no drift", None)
    assert findings.not_compared[0].endswith(" yet")


@pytest.mark.parametrize("lines", ["", ",yes\n"], ids=["no label", "a label with no key"])
def test_no_key_on_either_side_is_no_fault(monitor, tmp_path, lines):
    (tmp_path / "labels.csv").write_text(f"customer_id,churned\n{lines}")
    rows = replaced(customers(100, 1), "customer_id", pa.nulls(100, pa.string()))
    findings = monitor(rows, labels=tmp_path / "labels.csv", key="customer_id")
    assert (findings.verdict, findings.performance) == ("no drift", None)
    assert findings.not_compared[0].endswith(" yet")


def test_a_key_or_a_label_that_is_not_there_is_refused(monitor):
    table = customers(100, 1)
    with pytest.raises(shardline.InputError, match="monitor.labels.key: .* has no column 'customer_id'"):
        monitor(table.drop_columns("customer_id"), labels=table, key="customer_id")
    with pytest.raises(shardline.InputError, match="unknown column 'churned'"):
        monitor(table, labels=table.drop_columns("churned"), key="customer_id")


def rows_of_every_task(rows, seed):
    table = customers(rows, seed)
    tags = [
        [tier, churned] for tier, churned in zip(*table.select(["tier", "churned"]).to_pydict().values(), strict=True)
    ]
    more = {
        "tags": pa.array(tags),
        "grade": pc.index_in(table["tier"], pa.array(["low", "mid", "high"])),
        "query": pa.array(np.arange(rows) // 8 + seed * rows),
        "weight": pa.array(1.0 + np.arange(rows) % 3),
    }
    return pa.table({name: table[name] for name in table.column_names} | more)


TASKS = {
    "multiclass": {"label": "tier"},
    "weighted regression": {"label": {"column": "spend", "weight": "weight"}, "train.options.objective": "l1"},
    "quantile": {"label": {"column": "spend", "task": "quantile"}},
    "multilabel": {"label": {"column": "tags", "task": "multilabel"}},
    "ranking": {"label": {"column": "grade", "task": "ranking", "group": "query"}},
}


@pytest.mark.slow
@pytest.mark.parametrize("settings", TASKS.values(), ids=TASKS)
def test_every_task_is_measured_as_evaluate_measures_it(settings, monitor, tmp_path):
    label = settings["label"] if isinstance(settings["label"], str) else settings["label"]["column"]
    unused = {"customer_id", "joined", "churned", "tier", "spend", "tags", "grade", "query", "weight"} - {label}
    pq.write_table(rows_of_every_task(4000, 0), tmp_path / "train.parquet")
    pipeline = {"name": "model", "source": str(tmp_path / "train.parquet"), "publish": str(tmp_path / "models"), **FAST}
    run = shardline.run(pipeline | {"features": {"exclude": sorted(unused)}}, root=tmp_path / "root", set=settings)

    own = shardline.monitor(run, f"{run.steps['ingest'].uri}/test", report=tmp_path / "report.html")
    assert own.metrics == pytest.approx(run.steps["evaluate"].as_json()["metrics"], rel=1e-5)
    assert (own.verdict, own.not_compared) == ("no drift", [])
    assert max(prediction.drift for prediction in own.predictions) < 0.02

    table = rows_of_every_task(1600, 1)
    shuffled = table[label].take(np.random.default_rng(0).permutation(len(table)))
    labels = pa.table({"customer_id": table["customer_id"], label: shuffled})
    [reason] = monitor(table, run, labels=labels, key="customer_id").reasons
    assert reason.startswith(f"{own.performance.metric} is ")
