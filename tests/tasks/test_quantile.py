"""Quantile regression, against scikit-learn, NumPy and plain LightGBM."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import mean_pinball_loss
from support import models, tickets
from support.tasks import fit

import shardline
from shardline import GateError, InputError, load_trained
from shardline.tasks.truth import Truth

LEVELS = (0.1, 0.5, 0.9)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """The settings and the run of a first night, on weighted rows."""
    folder = tmp_path_factory.mktemp("quantile")
    settings = tickets.pipeline(folder, "quantile", label={"weight": "importance"}, publish=str(folder / "models"))
    return settings, shardline.run(settings)


def test_the_metrics_are_those_of_the_exports_predictions_on_the_weighted_test_rows(published):
    _, run = published
    rows = tickets.rows_of(run, "test")
    hours = rows["hours"].to_numpy()
    weights = rows["importance"].to_numpy()
    low, _, high = predicted = models.predictions(run.model, rows).T

    def pinball(columns):
        pairs = zip(LEVELS, columns, strict=True)
        return np.mean([mean_pinball_loss(hours, column, alpha=q, sample_weight=weights) for q, column in pairs])

    coverage = np.average((low <= hours) & (hours <= high), weights=weights)
    measured = json.loads(Path(run.published, "metrics.json").read_text())
    expected = {
        "pinball_loss": pinball(predicted),
        "coverage": coverage,
        "coverage_error": abs(coverage - 0.8),
        "width": np.average(high - low, weights=weights),
    }
    assert measured["metrics"] == pytest.approx(expected)
    assert 0.7 < coverage < 0.9
    is_wild = rows["queue"].to_numpy() == "wild"
    assert (high - low)[is_wild].mean() > 1.5 * (high - low)[~is_wild].mean()

    train = tickets.rows_of(run, "train")
    repeated = np.repeat(train["hours"].to_numpy(), train["importance"].to_numpy().astype(int))
    constants = np.quantile(repeated, LEVELS, method="inverted_cdf")
    assert measured["baseline"]["pinball_loss"] == pytest.approx(pinball(np.outer(constants, np.ones(len(hours)))))
    shares = [[q, np.average(hours <= column, weights=weights)] for q, column in zip(LEVELS, predicted, strict=True)]
    np.testing.assert_allclose(measured["quantile_shares"], shares)
    assert 'id="quantiles"' in Path(run.report).read_text()


def test_the_export_sorts_what_lightgbms_own_boosters_predict(tmp_path):
    close = [0.45, 0.5, 0.55]
    run = shardline.run(tickets.pipeline(tmp_path, "quantile", label={"quantiles": close}), until="export")
    rows = tickets.tickets(300, seed=1)
    trained = load_trained(run.model)
    assert [booster.params["alpha"] for booster in trained.model] == close
    plain = np.stack([booster.predict(trained.inputs(rows)) for booster in trained.model], axis=1)
    assert (np.diff(plain) < 0).any()
    np.testing.assert_allclose(models.predictions(run.model, rows), np.sort(plain), atol=1e-4)


def test_trees_that_overfit_are_moved_to_leave_the_right_share_of_validation_labels_below(tmp_path):
    options = {"num_iterations": 40, "early_stopping_round": 0, "learning_rate": 0.5, "min_data_in_leaf": 2}
    settings = tickets.pipeline(tmp_path, "quantile", label={"quantiles": 0.9})
    run = shardline.run(settings, until="train", set={"train.options": options})
    trained = load_trained(run.steps["train"].uri)

    def share_below(rows):
        return np.mean(rows["hours"].to_numpy() <= trained.predict(rows)[:, 0])

    assert share_below(tickets.rows_of(run, "validation")) == pytest.approx(0.9, abs=0.005)
    assert share_below(tickets.tickets(seed=1)) == pytest.approx(0.9, abs=0.04)
    assert share_below(tickets.rows_of(run, "train")) > 0.95


def test_one_quantile_of_a_label_far_from_zero_gives_a_lightgbm_file(tmp_path):
    table = tickets.tickets()
    table = table.set_column(table.schema.get_field_index("hours"), "hours", [table["hours"].to_numpy() + 1e10])
    settings = tickets.pipeline(tmp_path, "quantile", table, {"quantiles": 0.9}, export=["onnx", "lightgbm"])
    run = shardline.run(settings)
    assert "width" not in run.metrics
    assert run.metrics["coverage"] == pytest.approx(0.9, abs=0.06)
    booster = lightgbm.Booster(model_file=f"{run.model}/model.lightgbm.txt")
    plain = booster.predict(load_trained(run.model).inputs(table))
    np.testing.assert_allclose(models.predictions(run.model, table)[:, 0], plain, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_predict_writes_a_column_for_each_quantile(published, tmp_path, name):
    settings, run = published
    shardline.predict(run.published, settings["source"], tmp_path / name, keep=["queue"])
    written = (pq.read_table if name.endswith("parquet") else pa.csv.read_csv)(tmp_path / name)
    assert written.column_names == ["queue", "quantile_0.1", "quantile_0.5", "quantile_0.9"]
    np.testing.assert_allclose(written["quantile_0.9"], models.predictions(run.model, tickets.tickets())[:, 2])


def test_triton_is_told_the_shape_of_the_output(published):
    _, run = published
    config = Path(run.published).with_name("config.pbtxt").read_text()
    assert 'output { name: "value" data_type: TYPE_FP64 dims: [-1, 3] }' in config


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"train.options.num_iterations": 8}, "pinball_loss .* is worse than version 1's"),
        ({"label.quantiles": [0.05, 0.95]}, r"version 1 predicts 'hours' \(quantiles 0.1, 0.5, 0.9\), and this model"),
        ({"gates.thresholds": {"coverage": 0.95}}, "coverage is 0.*, and must be at least 0.95"),
        ({"gates.thresholds": {"width": 2}}, "width is .*, and must be at most 2"),
    ],
)
def test_the_gates_stop_a_model(published, changes, problem):
    settings, _ = published
    with pytest.raises(GateError, match=problem):
        shardline.run(settings, set=changes)


def test_a_plan_that_was_fitted_for_other_quantiles_is_refused(published):
    settings, run = published
    changes = {"features": {"plan": run.steps["transform"].uri}, "label.quantiles": 0.5}
    with pytest.raises(InputError, match=r"the plan was fitted with `task: quantile`, `quantiles: \[0.1, 0.5, 0.9\]`"):
        shardline.run(settings, set=changes)


@pytest.mark.parametrize(("rows", "tolerance"), [(3000, 1e-12), (50_000, 2e-3)])
def test_the_baseline_is_the_train_splits_quantiles_however_it_is_cut(rows, tolerance):
    values = np.random.default_rng(0).lognormal(size=rows)
    whole, _ = fit(pa.array(values), test=pa.array([1e3, 2e3]), task="quantile")
    cut, _ = fit(pa.array(values[:700]), pa.nulls(2, pa.float64()), pa.array(values[700:]), task="quantile")
    np.testing.assert_allclose(whole.baseline(1)[0], np.quantile(values, LEVELS), rtol=tolerance)
    assert cut.label.facts == whole.label.facts


def test_a_label_on_the_edge_of_the_interval_is_covered_despite_rounding():
    sales = np.array([0.0] * 6 + [1, 2, 3, 7])
    task, _ = fit(pa.array(sales), task="quantile")
    rounded = task.to_predictions(task.to_scores(np.tile([0.0, 0, 7], (10, 1))).astype(np.float32))
    assert rounded[0, 0] > 0 or rounded[0, 2] < 7
    assert task.metrics["coverage"](Truth(sales), rounded) == 1


def test_text_is_refused():
    with pytest.raises(InputError, match="quantile needs numbers, but 'y' is text"):
        fit(pa.array(["1", "two"]), task="quantile")
