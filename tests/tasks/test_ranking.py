"""Ranking with trees, from the pipeline file to a second night."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support import models
from support.searches import LABEL, searches, sklearn_ndcgs

import shardline
from shardline import InputError
from shardline.compute.dataset import Dataset
from shardline.evaluation import scoring
from shardline.export.model import Model
from shardline.store.artifact import Artifact

TREES = {"model": "gbdt"}


def pipeline(folder, table=None, **sections):
    defaults = {"label": LABEL, "features": {}, "train": TREES, "export": "onnx"}
    return models.pipeline(folder, table=searches() if table is None else table, **defaults | sections)


def scores_of(model, table):
    return np.concatenate([part["score"] for part in Model.open(model).score(table.drop_columns("query"))])


def ndcgs(table, scores, cutoff=10):
    return sklearn_ndcgs(table["relevance"].to_numpy(), scores, np.array(table["query"].to_pylist()), cutoff)


def split_of(run, name):
    return pq.read_table(f"{run.steps['ingest'].uri}/{name}")


def evaluation_of(run):
    return json.loads(Path(run.steps["evaluate"].uri, "metrics.json").read_text())


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranking")
    sections = {"publish": {"uri": str(folder / "models")}, "split": {"test": 0.3}}
    settings = pipeline(folder, searches(800), label=LABEL | {"cutoff": 5}, **sections)
    return settings, shardline.run(settings)


def test_no_group_is_cut_or_becomes_a_feature(night):
    _, run = night
    by_split = [set(split_of(run, name)["query"].to_pylist()) for name in ("train", "validation", "test")]
    assert sum(map(len, by_split)) == len(set.union(*by_split)) == 800
    assert "query" not in [input.column for input in Model.open(run.model).description.inputs]


def test_the_metrics_the_baseline_and_the_loss_are_scikit_learns_at_the_cutoff(night):
    _, run = night
    test = split_of(run, "test")
    expected = ndcgs(test, scores_of(run.model, test), 5)
    evaluation = evaluation_of(run)
    assert evaluation["metrics"]["ndcg"] == pytest.approx(expected.mean())
    assert evaluation["baseline"]["ndcg"] == pytest.approx(ndcgs(test, np.zeros(len(test)), 5).mean())
    assert (evaluation["groups"], evaluation["parameter"]) == (len(expected), 5)
    assert evaluation["rows"] + run.steps["evaluate"].manifest.dropped["unmeasurable_group"] == len(test)

    validation = split_of(run, "validation")
    loss = 1 - ndcgs(validation, scores_of(run.model, validation), 5).mean()
    assert run.steps["train"].manifest.details["candidates"]["gbdt"] == pytest.approx(loss)
    assert 'id="ndcg"' in Path(run.report).read_text()


def test_the_trees_rank_as_well_as_a_plain_lightgbm_ranker(night):
    _, run = night

    def matrix(table):
        numbers = [table[name].to_numpy() for name in ("match", "price", "noise", "hype")]
        return np.stack([*numbers, np.array(table["shopper"].to_pylist()) == "thrifty"], axis=1)

    train = split_of(run, "train")
    queries = np.array(train["query"].to_pylist())
    train = train.take(np.argsort(queries))
    sizes = np.unique(queries, return_counts=True)[1]
    plain = lightgbm.LGBMRanker(verbosity=-1, n_jobs=1).fit(matrix(train), train["relevance"].to_numpy(), group=sizes)
    fresh = searches(600, seed=1)
    ours = ndcgs(fresh, scores_of(run.model, fresh), 5).mean()
    assert ours > ndcgs(fresh, plain.booster_.predict(matrix(fresh)), 5).mean() - 0.01


def test_slices_and_importance_keep_groups_whole(night):
    _, run = night
    evaluation = evaluation_of(run)
    importance = evaluation["importance"]
    assert min(importance["match"], importance["price"], importance["shopper"]) > 0.02
    assert max(abs(importance["noise"]), abs(importance["hype"])) < 0.02

    test = split_of(run, "test")
    thrifty = test.filter(pc.equal(test["shopper"].cast(pa.string()), "thrifty"))
    by_name = {part["slice"]: part["value"] for part in evaluation["slices"]["shopper"]}
    assert by_name["thrifty"] == pytest.approx(ndcgs(thrifty, scores_of(run.model, thrifty), 5).mean())
    # A query whose best result matches badly is a hard one. Slices of single rows would not show that.
    by_match = evaluation["slices"]["match"]
    assert by_match[0]["value"] < by_match[-1]["value"]
    assert sum(part["rows"] for part in by_match) == evaluation["rows"]


def test_a_split_too_large_to_score_is_sampled_by_whole_groups(night, monkeypatch):
    _, run = night
    dataset = Dataset.of(Artifact.open(run.steps["ingest"].uri))

    def group_sizes(truth):
        return set(zip(*np.unique(truth.groups, return_counts=True), strict=True))

    whole = scoring.score(dataset, "test", Model.open(run.model), None, (), ())
    monkeypatch.setattr(scoring, "_MOST_PREDICTIONS", 1000)
    monkeypatch.setattr(scoring, "_SAMPLE_ROWS", 300)
    part = scoring.score(dataset, "test", Model.open(run.model), None, (), ())
    assert set() < group_sizes(part.sample.truth) < group_sizes(part.truth) < group_sizes(whole.truth)


def test_predict_needs_no_group(night, tmp_path):
    _, run = night
    table = searches(20, seed=2)
    pq.write_table(table.drop_columns(["query", "relevance"]), tmp_path / "batch.parquet")
    shardline.predict(run.model, tmp_path / "batch.parquet", tmp_path / "scored.parquet")
    np.testing.assert_allclose(pq.read_table(tmp_path / "scored.parquet")["score"], scores_of(run.model, table))


def test_a_column_may_be_named_like_the_output(tmp_path):
    table = searches(100).rename_columns({"price": "score"})
    model = shardline.run(pipeline(tmp_path, table), until="export").model
    names = {input.column: input.name for input in Model.open(model).description.inputs}
    assert names["score"] == "score_1"


def test_a_worse_model_is_stopped_and_compared_only_on_groups_new_to_the_published_one(night, tmp_path):
    settings, first = night
    table = pa.concat_tables([searches(800), searches(300, seed=3, first=800)])
    pq.write_table(table, tmp_path / "more.parquet")
    second = settings | {"source": str(tmp_path / "more.parquet"), "split": {"test": 0.5}}
    with pytest.raises(shardline.GateError, match="ndcg .* is worse than version 1") as stop:
        shardline.run(second | {"features": {"exclude": ["price"]}})

    test = split_of(shardline.run(second, until="ingest"), "test")
    trained = [query for name in ("train", "validation") for query in split_of(first, name)["query"].to_pylist()]
    new = test.filter(~np.isin(test["query"].to_pylist(), trained))
    published = json.loads(Path(stop.value.uri, "metrics.json").read_text())["published"]
    assert len(new) < len(test)
    assert published["metrics"]["ndcg"] == pytest.approx(ndcgs(new, scores_of(first.model, new), 5).mean())


def test_a_model_that_has_learnt_no_order_is_stopped(tmp_path):
    """`hype` tells much of the relevance, and nothing of the order."""
    features = {"exclude": ["match", "price"]}
    with pytest.raises(shardline.GateError, match="not clearly better than a constant's"):
        shardline.run(pipeline(tmp_path, features=features, gates={}))


def test_a_groups_weight_counts_in_training_and_in_the_metrics(tmp_path):
    """Shoppers want opposite things, and the model cannot tell them apart. So it must serve those who weigh more."""
    table = searches(800)
    weights = np.where(pc.equal(table["shopper"], "lavish"), 50.0, 1.0)
    sections = {"label": LABEL | {"weight": "worth"}, "features": {"exclude": ["shopper"]}}
    run = shardline.run(pipeline(tmp_path, table.append_column("worth", [weights]), **sections))
    test = split_of(run, "test")
    scores = scores_of(run.model, test)
    assert np.corrcoef(scores, test["price"])[0, 1] > 0

    is_lavish = test["worth"].to_numpy() > 1
    lavish = ndcgs(test.filter(is_lavish), scores[is_lavish])
    thrifty = ndcgs(test.filter(~is_lavish), scores[~is_lavish])
    expected = (50 * lavish.sum() + thrifty.sum()) / (50 * len(lavish) + len(thrifty))
    assert run.metrics["ndcg"] == pytest.approx(expected)


def test_a_group_too_large_for_lightgbm_is_trained_on_in_pieces_and_true_is_relevant(tmp_path):
    random = np.random.default_rng(0)
    query = np.repeat([0, 1, 2], [10_001, 300, 300])
    match = random.normal(size=len(query))
    part = np.array(["train", "validation", "test"])[query]
    table = pa.table({"query": query, "match": match, "part": part, "relevance": match > 1.5})
    train = TREES | {"options": {"num_iterations": 5}}
    assert shardline.run(pipeline(tmp_path, table, split={"column": "part"}, train=train)).metrics["ndcg"] == 1


def test_init_writes_a_file_that_keeps_the_groups(tmp_path):
    pq.write_table(searches(), tmp_path / "rows.parquet")
    path = shardline.init(tmp_path / "rows.parquet", "relevance", tmp_path / "p.yaml", set={"label.group": "query"})
    written = shardline.load(path)
    assert (written.label.task, written.label.group, written.split.key) == ("ranking", ("query",), ("query",))
    assert "query" not in written.features.columns


@pytest.mark.parametrize(
    ("sections", "problem"),
    [
        ({"label": {"column": "y", "task": "ranking"}}, "label.group: .*required"),
        ({"label": {"column": "y", "task": "binary", "group": "q"}}, "label.group: is only for `task: ranking`"),
        ({"label": {"column": "y", "group": "y"}}, "label.group: is the label"),
        ({"label": {"column": "y", "group": "q", "cutoff": 0}}, "label.cutoff"),
        ({"split": {"key": ["q", "item"]}}, "split.key.*'item' is not in `label.group`"),
        ({"train": {"class_weight": "balanced"}}, "train.class_weight"),
        ({"train": {"model": "sklearn.linear_model.Ridge"}}, "cannot learn from the order of the rows"),
        ({"train": TREES | {"options": {"objective": "l2"}}}, "train.options.objective: cannot be set"),
        ({"gates": {"metric": "auc"}}, "a ranking model has no auc; choose from ndcg, mrr, map"),
    ],
)
def test_what_cannot_work_is_refused_on_loading(sections, problem):
    with pytest.raises(InputError, match=problem):
        shardline.load({"name": "rows", "source": "rows.csv", "label": {"column": "y", "group": "q"}} | sections)


def test_the_key_may_be_some_of_the_groups_columns_and_survives_travel():
    settings = {"name": "rows", "source": "rows.csv", "label": {"column": "y", "group": ["user", "q"]}}
    assert shardline.load(settings | {"split": {"key": "user"}}).split.key == ("user",)
    assert shardline.load(json.loads(shardline.load(settings).portable())).split.key == ("user", "q")


@pytest.mark.parametrize(
    ("derived", "changes", "problem"),
    [
        ("relevance - 1", {"label.column": "x"}, "whole numbers from 0 to 30.*has the value -1"),
        ("relevance / 2", {"label.column": "x"}, "has the value 0.5"),
        ("match", {"label.column": "x"}, "more than 31 different values"),
        ("shopper", {"label.column": "x"}, "label.column: ranking needs whole numbers.*is text, such as"),
        ("1", {"label.group": "qery"}, "label.group: unknown column 'qery'; did you mean 'query'"),
        ("nullif(query, 'q8')", {"label.group": "x"}, r"label.group: 'x' is missing in \d+ labelled rows"),
        ("match", {"label.group": "x"}, "groups in the train split has one row or no relevant row"),
        ("abs(price)", {"label.weight": "x"}, r"'x' differs between the rows of \d+ groups, such as query 'q"),
        (
            "case when query = 'q8' and price > 0 then 'test' else 'train' end",
            {"split.column": "x"},
            "split: cuts 1 group, such as query 'q8'",
        ),
    ],
)
def test_data_that_cannot_be_ranked_is_refused(tmp_path, derived, changes, problem):
    settings = pipeline(tmp_path, searches(60))
    settings["source"] = {"uri": settings["source"], "derive": {"x": derived}}
    with pytest.raises(InputError, match=problem):
        shardline.run(settings, set=changes, until="transform")


@pytest.mark.slow
@pytest.mark.parametrize(
    "train",
    [{"model": "gbdt", "search": {"options": {"num_leaves": [2, 8]}}}, {"model": "ensemble"}],
    ids=["search", "ensemble"],
)
def test_a_search_and_an_ensemble_rank(tmp_path, train):
    run = shardline.run(pipeline(tmp_path, train=train | {"trials": 2}), until="export")
    fresh = searches(200, seed=1)
    assert ndcgs(fresh, scores_of(run.model, fresh)).mean() > 0.88
