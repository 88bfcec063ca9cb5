"""A model is judged by the loss that it was trained for."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import mean_pinball_loss
from support.data import FAST, read_split, replaced
from support.nightly import new_job, tonight

from shardline.evaluation.criteria import trained_objective
from shardline.export.description import Description
from shardline.tasks.label import Label


def objective_of(model, **options):
    settings = {"train": {"options": options}}
    label = Label(column="y", task="regression")
    return trained_objective(Description.model_construct(task=label.task, label=label, model=model, settings=settings))


def with_waits(seed):
    """The noise is skewed and large, so a high quantile is far from the mean."""
    table = tonight(seed)
    noise = np.random.default_rng(seed).exponential(size=len(table))
    return replaced(table, "spend", noise * np.where(table["visits per week"].to_numpy() > 3, 10, 1))


@pytest.mark.slow
def test_a_quantile_model_is_judged_by_its_loss_beside_the_best_constant_and_the_published_model(tmp_path):
    train = {"model": "gbdt", "options": FAST["train"]["options"] | {"objective": "quantile", "alpha": 0.95}}
    job = new_job(tmp_path, label="spend", train=train, features={"exclude": ["tier", "churned"]})
    first = job.run(with_waits(1))
    details = first.steps["evaluate"].manifest.details
    assert details["metric"] == "quantile_loss"
    assert first.metrics["rmse"] > details["baseline"]["rmse"]
    learnt, held = (read_split(first.steps["ingest"].uri, split)["spend"].to_numpy() for split in ("train", "test"))
    constant = np.full(len(held), np.quantile(learnt, 0.95, method="inverted_cdf"))
    assert details["baseline"]["quantile_loss"] == pytest.approx(mean_pinball_loss(held, constant, alpha=0.95), 0.01)
    assert "quantile_loss" in json.loads(Path(first.published, "metrics.json").read_text())["intervals"]

    blind = job.refusal(with_waits(2), features__exclude=["tier", "churned", "visits per week"])
    assert "quantile_loss" in str(blind)
    assert "is worse than version 1's" in str(blind)
    assert "rmse" in str(job.refusal(gates__metric="rmse"))


OPTIONS = [
    {"objective": "l1"},
    {"loss": "quantile", "alpha": 0.2},
    {"objective": "quantile"},
    {"objective": "huber", "alpha": 2},
    {"objective": "fair", "fair_c": 3},
    {"objective": "mape"},
    {"objective": "poisson"},
    {"objective": "gamma"},
    {"objective": "tweedie", "tweedie_variance_power": 1.2},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_each_loss_follows_lightgbms_own_and_no_constant_beats_its_baseline(options):
    random = np.random.default_rng(0)
    features = random.random((500, 1))
    labels = random.gamma(2, 1 + 9 * features[:, 0]).astype(np.float32).astype(float)
    rows = lightgbm.Dataset(features, labels)
    history = {}
    booster = lightgbm.train(
        options | {"verbosity": -1}, rows, 8, [rows], callbacks=[lightgbm.record_evaluation(history)]
    )
    (theirs,) = history["training"].values()
    objective = objective_of("gbdt", **options)
    ours = [objective.metric(labels, booster.predict(features, num_iteration=rounds)) for rounds in range(1, 9)]
    # For a deviance, LightGBM reports half of it and leaves out a term that does not depend on the prediction.
    factor = 2 if "deviance" in objective.name else 1
    assert np.diff(ours) == pytest.approx(factor * np.diff(theirs), abs=1e-5)

    losses = [objective.metric(labels, np.full(500, value)) for value in np.quantile(labels, np.linspace(0, 1, 50))]
    assert objective.metric(labels, np.full(500, objective.best_constant(labels))) <= min(losses) + 1e-7


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ("sklearn.ensemble:GradientBoostingRegressor", {"loss": "quantile", "alpha": 0.8}, ("quantile_loss", 0.8)),
        ("sklearn.linear_model:QuantileRegressor", {"alpha": 0.01}, ("quantile_loss", 0.5)),
        ("sklearn.ensemble:RandomForestRegressor", {"criterion": "absolute_error"}, ("mae", None)),
        ("sklearn.linear_model:PoissonRegressor", {}, ("poisson_deviance", 1)),
        ("sklearn.linear_model:Ridge", {"alpha": 2}, None),
        ("gbdt", {"objective": "l2"}, None),
        ("mlp", {"objective": "quantile"}, None),  # `auto` chose it, and the options were for the trees.
    ],
)
def test_the_objective_is_that_of_the_model_that_was_trained(model, options, expected):
    objective = objective_of(model, **options)
    assert (objective and (objective.name, objective.parameter)) == expected


def test_a_model_with_class_weights_is_not_refused_for_the_accuracy_that_they_cost(tmp_path):
    table = tonight(1)
    odds = table["spend"].to_numpy() / 40 + np.random.default_rng(0).logistic(size=len(table))
    tiers = np.array(["low", "usual", "high"])[np.searchsorted(np.quantile(odds, [0.05, 0.95]), odds)]
    train = FAST["train"] | {"class_weight": "balanced"}
    job = new_job(tmp_path, label="tier", train=train, features={"exclude": ["spend", "churned"]})
    run = job.run(replaced(table, "tier", pa.array(tiers)))
    assert run.metrics["accuracy"] < run.steps["evaluate"].manifest.details["baseline"]["accuracy"]
    assert run.published.endswith("/1")
