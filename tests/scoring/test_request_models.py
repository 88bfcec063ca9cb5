"""Requests equal `predict` for every task, for sources of other spellings, and for the models of earlier releases."""

import datetime as dt
import gc
import json
import shutil
import weakref
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.request_rows import cells_of, predicted, predicted_as_json

from shardline.serving.rows import RowError, RowScorer
from shardline.serving.rows.deriving import Deriver
from shardline.spec.source import SourceSettings
from shardline.tables.expressions import Expressions
from shardline.tables.source import Batch, ReadLog

SAMPLES = sorted((Path(__file__).parents[1] / "compatibility/samples").iterdir())
X = np.random.default_rng(0).integers(0, 12, 400)
TASKS = {
    "booleans": (X > 5, {}),
    "integers": (X // 4, {"task": "multiclass"}),
    "quantile": (X * 1.5, {"task": "quantile"}),
    "multilabel": ([["low"] * int(x < 8) + ["high"] * int(x > 3) for x in X], {}),
    "separated": (["a|b" if x > 5 else "a" if x > 2 else "c" for x in X], {"task": "multilabel", "separator": "|"}),
    "ranking": (X // 4, {"task": "ranking", "group": "query"}),
}


@pytest.mark.parametrize("name", TASKS)
def test_each_task_gives_the_columns_of_predict(train, tmp_path, name):
    labels, settings = TASKS[name]
    table = pa.table({"x": X, "query": np.arange(len(X)) // 5, "y": labels})
    pq.write_table(table, tmp_path / "rows.parquet")
    model = train(tmp_path / "rows.parquet", label={"column": "y", **settings}, features={"exclude": ["query"]}).model
    rows = [{"x": x} for x in range(12)]
    scorer = RowScorer.open(model)
    assert json.loads(json.dumps(scorer.score(rows).predictions)) == predicted_as_json(model, rows, tmp_path)
    assert scorer.score([]).predictions == []


def test_cells_are_read_with_the_decimal_mark_and_date_order_of_training(train, tmp_path):
    lines = ["price;day;plan;y"]
    for row in range(600):
        price = ["1,5", "1.250", "2.000,75"][row % 3]
        day = ["01/02/2026", "02/01/2026", "25/01/2026", "03/03/2026"][row % 4]
        plan = ["free", "pro", "N/A", "pro", "free"][row % 5]
        lines.append(f"{price};{day};{plan};{100 * (row % 3) + 10 * (row % 4) + (plan == 'N/A')},25")
    source = tmp_path / "rows.csv"
    source.write_text("\n".join(lines))
    model = train(source, {"where": "plan is distinct from 'team'"}, label={"column": "y", "task": "regression"}).model
    scorer = RowScorer.open(model)
    rows = cells_of(source, delimiter=";")[:60]
    expected = predicted(model, source)[:60]
    assert [scorer.score([row]).predictions[0] for row in rows] == expected
    assert len({prediction["value"] for prediction in expected}) >= 24

    plain = {"price": 1.5, "day": "2026-01-25", "plan": "team"}
    shown_by_the_values = {"price": "1.5", "day": "01/25/2026", "plan": "team"}
    first, second = scorer.score([plain, shown_by_the_values]).predictions
    assert first == second


def test_nested_objects_are_columns_as_in_a_json_file(train, tmp_path):
    rows = [
        {"user": {"age": int(x), "home": {"city": "ab"[x % 2]}}, "n": int(x) % 3, "y": x + 20.5 * (x % 2)} for x in X
    ]
    (tmp_path / "users.jsonl").write_text("\n".join(map(json.dumps, rows)))
    model = train(tmp_path / "users.jsonl", {"derive": {"n": "n // 2", "one": "1"}}).model
    requested = [*rows[:20], {"user": None, "n": None}, {"user": {"age": 3, "home": None}, "n": 2}]
    scorer = RowScorer.open(model)
    assert scorer.score(requested).predictions == predicted_as_json(model, requested, tmp_path)
    with pytest.raises(RowError, match=r"row 1, column 'user\.home\.city': the row has no such key"):
        scorer.score([rows[0], {"user": {"age": 3}, "n": 2}])


def test_an_operand_whose_type_is_not_recorded_has_the_type_of_each_value(train, tmp_path):
    """The first release listed no columns, and pinned the types of only some."""
    days = [dt.date(2026, 1, 1) + dt.timedelta(days=30 * int(x)) for x in X]
    pq.write_table(pa.table({"Day": days, "n": X % 5, "y": X + X % 5 * 0.3}), tmp_path / "rows.parquet")
    derive = {"month": "month(day)", "half": "n / 2"}
    trained = train(tmp_path / "rows.parquet", {"derive": derive}, features={"exclude": ["Day", "n"]}).model
    model = shutil.copytree(trained, tmp_path / "model")
    described = json.loads((model / "model.json").read_text())
    del described["columns"], described["source"]["types"]
    (model / "model.json").write_text(json.dumps(described))

    rows = [{"Day": "2026-03-02", "n": 1}, {"Day": "2026-09-02 08:00:00", "n": 3.5}, {"Day": None, "n": None}]
    scorer = RowScorer.open(str(model))
    assert scorer.score(rows).predictions == predicted_as_json(model, rows, tmp_path)
    with pytest.raises(RowError, match="row 3, column 'month': its expression does not suit"):
        scorer.score([*rows, {"Day": "soon", "n": 1}])


@pytest.mark.parametrize(
    "derive",
    [
        {"a": "x / x", "b": "a is null", "x": "x + 1", "c": "x * :factor"},
        {"a": "x::float / x::float", "b": "a is null"},
        {"a": "[x / x]", "b": "a[1] is null"},
        {"a": "x::hugeint", "b": "typeof(a)"},
        {"a": "word collate nocase", "b": "a = 'a'"},
        {"X": "x + 1", "b": '"X" * 10 + "x"'},
        {"a": "rows.x -- a comment", 'odd "name"': "null", "b": "t::date"},
    ],
)
def test_one_query_derives_what_one_expression_at_a_time_does(derive):
    table = pa.table({"x": [0, 2, None], "word": ["A", "a", None], "t": pa.array([0, 1, 2], pa.timestamp("us", "UTC"))})
    params = {"factor": 3}
    deriver = Deriver(derive, params)
    expressions = Expressions.check(SourceSettings(uri="rows", derive=derive), params, table.schema)
    for rows in (table, table.slice(1)):
        expected, _, _ = expressions.apply(Batch.counted(rows, 0), ReadLog(limit=0))
        assert deriver.apply(rows) == expected.table


def assert_scores_as_it_did(sample, model, number):
    scored = RowScorer.open(str(model)).score(cells_of(sample / "rows.csv")).predictions
    expected = [json.loads(line) for line in (sample / f"predictions-{number}.jsonl").read_text().splitlines()]
    assert [row["label"] for row in scored] == [row["label"] for row in expected]
    probabilities = [row["probabilities"] for row in scored]
    np.testing.assert_allclose(probabilities, [row["probabilities"] for row in expected], atol=1e-5)


@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_the_models_of_earlier_releases_score_as_they_did(sample, number):
    assert_scores_as_it_did(sample, sample / f"models/churn/{number}", number)


@pytest.mark.slow
def test_a_model_with_only_a_saved_model_scores(tmp_path):
    model = shutil.copytree(SAMPLES[-1] / "models/churn/1", tmp_path / "model")
    described = json.loads((model / "model.json").read_text())
    (model / described["formats"].pop("onnx")).unlink()
    (model / "model.json").write_text(json.dumps(described))
    assert_scores_as_it_did(SAMPLES[-1], model, 1)


def test_a_dropped_scorer_frees_its_runtime():
    scorer = RowScorer.open(str(SAMPLES[-1] / "models/churn/1"))
    runtime = weakref.ref(scorer._runtime)
    del scorer
    gc.collect()
    assert runtime() is None
