"""`predict --explain`, through real exports."""

import csv
import json
import shutil
from datetime import date, timedelta
from itertools import combinations
from math import factorial
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from support import cli

import shardline
from shardline.scoring import chunks

COLUMNS = ["size", "count", "plan", "day", "email", "tags", "spare"]
FEW_ROUNDS = {"model": "gbdt", "options": {"num_iterations": 30, "learning_rate": 0.3}}


def orders(rows=600):
    random = np.random.default_rng(0)
    size = random.normal(10, 2, rows)
    count = random.integers(0, 5, rows)
    plan = random.choice(["free", "team", "firm"], rows, p=[0.5, 0.25, 0.25])
    days = random.integers(0, 300, rows)
    amount = size * np.where(plan == "firm", 3, 1) + count * (days % 7) + random.normal(size=rows)
    columns = {
        "size": pa.array(size, mask=random.random(rows) < 0.25),
        "count": count,
        "plan": plan,
        "day": [date(2026, 1, 1) + timedelta(int(day)) for day in days],
        "email": [f"person{number % 200}@example.com" for number in range(rows)],
        "tags": [["red", "big", "new"][: number % 4] for number in range(rows)],
        "spare": (np.arange(rows) < 8) * 1.5,
        "y": amount,
    }
    return pa.table(columns)


def saved(table, path):
    pq.write_table(table, path)
    return path


def contributions(scored):
    return np.array([values for name, values in scored.items() if name.startswith("contribution_")]).T


def totals(scored):
    return np.array(scored["base_value"]) + contributions(scored).sum(axis=1)


def background_of(model):
    return json.loads(Path(model, "background.json").read_text())["inputs"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("explain")


@pytest.fixture(scope="module")
def batch(folder):
    return saved(orders().slice(0, 12), folder / "batch.parquet")


@pytest.fixture(scope="module")
def run(train, folder, batch):
    """A regression on columns of every kind. `spare` differs in too few rows to fill a leaf."""
    features = {"columns": {"email": [{"vocabulary": {"top_k": 1}}]}}
    source = saved(orders(), folder / "orders.parquet")
    return train(source, predict={"uri": str(batch), "explain": True}, features=features, train=FEW_ROUNDS)


@pytest.fixture(scope="module")
def explained(run):
    return pq.read_table(f"{run.steps['predict'].uri}/predictions").to_pydict()


def classifier(train, folder, classes):
    table = orders().select(["size", "count", "plan", "y"])
    edges = np.quantile(table["y"], np.linspace(0, 1, len(classes) + 1)[1:-1])
    labelled = table.set_column(3, "y", pa.array(np.array(classes)[np.digitize(table["y"], edges)]))
    return train(saved(labelled, folder / f"{len(classes)}.parquet"), train=FEW_ROUNDS).model


@pytest.fixture(scope="module")
def binary(train, folder):
    return classifier(train, folder, ["no", "yes"])


@pytest.fixture(scope="module")
def multiclass(train, folder):
    return classifier(train, folder, ["a", "b", "c"])


def test_the_step_gives_a_contribution_for_each_raw_column_and_they_add_up(run, explained, batch, predict):
    assert list(explained) == ["value", "base_value", *(f"contribution_{name}" for name in COLUMNS)]
    assert explained["value"] == predict(run.model, batch)[0]["value"]
    np.testing.assert_allclose(totals(explained), explained["value"], rtol=1e-14)
    assert len(set(explained["base_value"])) == 1

    sizes = run.steps["predict"].manifest.details["contributions"]
    assert sizes == pytest.approx(dict(zip(COLUMNS, np.abs(contributions(explained)).mean(axis=0), strict=True)))
    assert next(iter(sizes)) == "plan"


def test_a_column_that_no_tree_splits_on_gets_exactly_nothing(run, explained):
    trees = shardline.load_trained(run.model).model
    splits = dict(zip(trees.feature_name(), trees.feature_importance(), strict=True))
    assert splits["spare"] == 0
    assert set(explained["contribution_spare"]) == {0}


def test_a_row_gets_the_same_in_any_batch_order_and_partitioning(run, explained, predict, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_EXPLAINED_ROWS_PER_FILE", 2)
    places = [9, 2, 2, 7, 0]
    scored, _ = predict(run.model, saved(orders().take(places), tmp_path / "some.parquet"), explain=True)
    assert scored == {name: [values[place] for place in places] for name, values in explained.items()}


def test_few_columns_have_the_values_of_shapleys_formula(binary, batch, predict):
    session = onnxruntime.InferenceSession(f"{binary}/model.onnx")
    background = background_of(binary)
    row = pq.read_table(batch).to_pylist()[1]

    def worth(own):
        mixed = background | {name: [np.nan if row[name] is None else row[name]] * 32 for name in own}
        tensors = {name: np.array(values, object if name == "plan" else float) for name, values in mixed.items()}
        return session.run(["probabilities"], tensors)[0][:, 1].mean(dtype=float)

    scored, done = predict(binary, batch, explain=True)
    for name in background:
        others = [other for other in background if other != name]
        subsets = [subset for size in range(3) for subset in combinations(others, size)]
        expected = sum(
            factorial(len(subset)) * factorial(2 - len(subset)) / 6 * (worth([*subset, name]) - worth(subset))
            for subset in subsets
        )
        assert scored[f"contribution_{name}"][1] == pytest.approx(expected, abs=1e-6)
    assert scored["base_value"][1] == pytest.approx(worth([]), abs=1e-6)
    assert set(scored["explained"]) == {"yes"}
    assert "contributions are exact, from up to 256 predictions a row" in done.notices


def test_a_linear_model_gives_each_weight_times_the_distance_from_the_mean(train, predict, tmp_path):
    values = np.random.default_rng(0).normal(5, 1, (640, 9))
    weights = np.arange(9) - 4.5
    table = pa.table({f"x{place}": column for place, column in enumerate(values.T)} | {"y": values @ weights})
    features = {"columns": {f"x{place}": ["zscore"] for place in range(9)}}
    source = saved(table, tmp_path / "rows.parquet")
    run = train(source, features=features, train={"model": "sklearn.linear_model.LinearRegression"})
    train_rows = pq.read_table(f"{run.steps['ingest'].uri}/train").drop_columns("y").to_pandas()

    scored, _ = predict(run.model, saved(table.slice(0, 5), tmp_path / "five.parquet"), explain=True)
    expected = weights * (values[:5] - train_rows.mean().to_numpy())
    np.testing.assert_allclose(contributions(scored), expected, atol=0.05)
    means = np.mean(list(background_of(run.model).values()), axis=1)
    np.testing.assert_allclose(contributions(scored), weights * (values[:5] - means), atol=1e-4)


def test_of_several_classes_the_likeliest_is_explained_unless_one_is_named(multiclass, batch, predict):
    scored, _ = predict(multiclass, batch, explain=True)
    assert scored["explained"] == scored["label"]
    assert len(set(scored["explained"])) > 1
    np.testing.assert_allclose(totals(scored), np.max(scored["probabilities"], axis=1), atol=1e-15)

    scored, _ = predict(multiclass, batch, set={"explain.output": "b"})
    assert set(scored["explained"]) == {"b"}
    np.testing.assert_allclose(totals(scored), np.array(scored["probabilities"])[:, 1], atol=1e-15)


def test_the_command_writes_flat_columns_that_no_kept_one_collides_with(binary, tmp_path):
    rows = orders().slice(0, 3).append_column("contribution_plan", pa.array(["a", "b", "c"]))
    source = saved(rows, tmp_path / "rows.parquet")
    done = cli.shardline("predict", binary, source, tmp_path / "out.csv", "--explain", "--keep", "contribution_plan")
    header = next(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    outputs = ["label", "probabilities", "probability_no", "probability_yes"]
    explanations = ["explained", "base_value", "contribution_size", "contribution_count", "contribution_plan"]
    assert header == ["source_contribution_plan", *outputs, *explanations]
    assert "the largest contributions" in done.stderr


@pytest.mark.parametrize("name", ["empty.parquet", "empty.jsonl"])
def test_an_empty_batch_has_the_same_columns(binary, batch, predict, tmp_path, name):
    saved(orders().slice(0, 0), tmp_path / "empty.parquet")
    (tmp_path / "empty.jsonl").touch()
    scored, _ = predict(binary, tmp_path / name, explain=True)
    assert scored == {column: [] for column in predict(binary, batch, explain=True)[0]}


def test_the_background_is_spread_like_the_train_split_and_holds_no_value_of_a_row(run):
    background = background_of(run.model)
    rows = pq.read_table(f"{run.steps['ingest'].uri}/train").to_pandas()
    sizes = [size for size in background["size"] if size < 1e300]
    assert len(sizes) == round(32 * rows["size"].notna().mean())
    assert np.mean(sizes) == pytest.approx(rows["size"].mean(), abs=0.1)
    assert not set(sizes) & set(rows["size"])
    assert background["plan"].count("free") == pytest.approx(32 * (rows["plan"] == "free").mean(), abs=1)
    assert set(background["count"]) == set(range(5))
    assert {seconds % 86_400 for seconds in background["day"]} == {0}
    assert all(tags == sorted(tags, key=lambda tag: not tag) for tags in background["tags"])
    # Of the 200 addresses, the export lists only the one in the vocabulary.
    assert len({email for email in background["email"] if "@" in email}) <= 1


def test_real_rows_as_the_background_give_the_train_splits_mean_prediction(run, batch, predict):
    train_rows = f"{run.steps['ingest'].uri}/train"
    mean = np.mean(predict(run.model, train_rows)[0]["value"])
    scored, _ = predict(run.model, batch, set={"explain.background": "train", "explain.effort": 20})
    assert scored["base_value"][0] == pytest.approx(mean)
    np.testing.assert_allclose(totals(scored), scored["value"], rtol=1e-14)


def test_a_model_with_no_background_takes_its_train_split_or_says_that_it_is_gone(
    run, explained, batch, predict, tmp_path
):
    model = Path(shutil.copytree(run.model, tmp_path / "model"))
    (model / "background.json").unlink()
    assert predict(model, batch, explain=True)[0] == explained

    described = json.loads((model / "model.json").read_text())
    described["lineage"]["ingest"]["uri"] = str(tmp_path / "gone")
    (model / "model.json").write_text(json.dumps(described))
    with pytest.raises(shardline.InputError, match=r"gone or out of reach; run the model's pipeline again"):
        predict(model, batch, explain=True)


@pytest.mark.parametrize("content", ['{"format_version": 1, "inp', '{"format_version": 1, "inputs": {"size": [1]}}'])
def test_a_damaged_background_gives_one_line(binary, batch, predict, tmp_path, content):
    model = Path(shutil.copytree(binary, tmp_path / "model"))
    (model / "background.json").write_text(content)
    with pytest.raises(shardline.InputError, match=r"background\.json (was not written|does not fit)"):
        predict(model, batch, explain=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"explain.output": "yess"}, "explain.output: unknown output 'yess'; did you mean 'yes'"),
        ({"explain.effort": 0}, "explain.effort: must be"),
        ({"explain.effort": 10**9}, "explain.effort: can be at most 27,777"),
        ({"explain.efort": 2}, "did you mean 'effort'"),
        ({"explain": "all"}, "explain: must be true, false, or a mapping"),
    ],
)
def test_wrong_settings_are_refused_before_the_batch_is_read(binary, predict, tmp_path, settings, message):
    with pytest.raises(shardline.InputError, match=message):
        predict(binary, tmp_path / "absent.csv", set=settings)


def test_a_model_that_is_too_wide_is_refused_before_the_batch_is_read(binary, predict, tmp_path):
    model = Path(shutil.copytree(binary, tmp_path / "model"))
    described = json.loads((model / "model.json").read_text())
    described["inputs"][0]["shape"] = [300, 300]
    (model / "model.json").write_text(json.dumps(described))
    with pytest.raises(shardline.InputError, match=r"too wide to explain: its 3 columns times the 90,002 values"):
        predict(model, tmp_path / "absent.csv", explain=True)


def test_a_key_can_be_set_over_the_short_form():
    pipeline = {"name": "n", "label": "y", "source": "/rows.csv", "predict": {"uri": "/new.csv", "explain": True}}
    assert shardline.load(pipeline, set={"predict.explain.effort": 3}).predict.explain.effort == 3
    assert shardline.load(pipeline, set={"predict.explain": False}).predict.explain is None


def test_quantiles_explain_the_median_and_several_labels_the_likeliest(train, batch, tmp_path):
    def explain(table, label):
        model = train(saved(table, tmp_path / "rows.parquet"), label=label, train=FEW_ROUNDS).model
        shardline.predict(model, batch, tmp_path / "out.csv", explain=True)
        return pyarrow.csv.read_csv(tmp_path / "out.csv").to_pydict()

    table = orders().select(["size", "count", "plan", "y"])
    scored = explain(table, {"column": "y", "task": "quantile"})
    assert set(scored["explained"]) == {0.5}
    np.testing.assert_allclose(totals(scored), scored["quantile_0.5"], rtol=1e-12)

    labels = [["large"] * (row["y"] > 25) + ["many"] * (row["count"] > 2) for row in table.to_pylist()]
    scored = explain(table.set_column(3, "y", pa.array(labels)), {"column": "y", "task": "multilabel"})
    assert set(scored["explained"]) == {"large", "many"}
    likeliest = np.maximum(scored["probability_large"], scored["probability_many"])
    np.testing.assert_allclose(totals(scored), likeliest, atol=1e-7)


def test_prose_is_one_column_and_none_of_it_is_stored(train, predict, tmp_path):
    random = np.random.default_rng(0)
    is_late = random.random(400) < 0.5
    remarks = [f"parcel {number} came {'late' if late else 'early'}" for number, late in enumerate(is_late)]
    table = pa.table({"remark": remarks, "size": random.normal(size=400), "y": 10.0 * is_late + random.random(400)})
    source = saved(table, tmp_path / "rows.parquet")
    model = train(source, features={"columns": {"remark": ["text"]}}, train=FEW_ROUNDS).model
    assert "parcel" not in json.dumps(background_of(model))

    batch = saved(pa.table({"remark": ["it came late", "it came early"], "size": [0, 0]}), tmp_path / "two.parquet")
    scored, done = predict(model, batch, explain=True)
    late, early = scored["contribution_remark"]
    assert late - early == pytest.approx(10, abs=0.5)
    assert any("no common value of 'remark'" in notice for notice in done.notices)

    scored, done = predict(model, batch, set={"explain.background": "train", "explain.effort": 8})
    assert scored["contribution_remark"] == pytest.approx([5, -5], abs=1)
    assert not any("no common value" in notice for notice in done.notices)
