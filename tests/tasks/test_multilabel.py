"""Multi-label classification, against scikit-learn and plain LightGBM."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer
from support import models, tickets
from support.tasks import fit
from support.tickets import TOPICS

import shardline
from shardline import GateError, InputError, load_trained
from shardline.shards import Shards
from shardline.tasks.truth import Truth

SWAPPED = {"billing": "résumé", "résumé": "billing"}


def with_topics(table, topics):
    return table.set_column(table.schema.get_field_index("topics"), "topics", pa.array(topics))


def nightly(folder, table=None):
    return tickets.pipeline(folder, "multilabel", table, {"weight": "importance"}, publish=str(folder / "models"))


def by_scikit_learn(truth, predicted, weights):
    expected = {}
    for average in ("micro", "macro"):
        options = {"average": average, "sample_weight": weights}
        expected[f"{average}_auc"] = metrics.roc_auc_score(truth, predicted, **options)
        expected[f"{average}_average_precision"] = metrics.average_precision_score(truth, predicted, **options)
        expected[f"{average}_f1"] = metrics.f1_score(truth, predicted >= 0.5, **options)
    columns = zip(truth.T, predicted.T, strict=True)
    expected["log_loss"] = np.mean([metrics.log_loss(*column, sample_weight=weights) for column in columns])
    return expected


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """The folder and the run of a first night, on weighted rows."""
    folder = tmp_path_factory.mktemp("multilabel")
    return folder, shardline.run(nightly(folder))


def test_the_export_gives_what_lightgbm_does_and_is_measured_as_scikit_learn_would(published):
    _, run = published
    rows = tickets.rows_of(run, "test")
    predicted = models.predictions(run.model, rows)
    trained = load_trained(run.model)
    plain = np.stack([booster.predict(trained.inputs(rows)) for booster in trained.model], axis=1)
    np.testing.assert_allclose(predicted, plain, atol=1e-6)

    truth = MultiLabelBinarizer(classes=TOPICS).fit_transform(rows["topics"].to_pylist())
    expected = by_scikit_learn(truth, predicted, rows["importance"].to_numpy())
    assert {name: run.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert expected["macro_auc"] > 0.85
    report = Path(run.report).read_text()
    assert 'id="classes"' in report
    assert "bug &lt;b&gt;" in report
    assert "bug <b>" not in report
    config = Path(run.published).with_name("config.pbtxt").read_text()
    assert 'output { name: "label" data_type: TYPE_STRING dims: [-1, 3] }' in config


@pytest.mark.parametrize("is_weighted", [False, True])
def test_tied_probabilities_and_a_class_that_no_row_has(is_weighted):
    random = np.random.default_rng(0)
    predicted = random.integers(1, 8, (200, 4)) / 8
    truth = (random.random((200, 4)) < predicted * [1, 0.5, 0.1, 0]).astype(np.float32)
    weights = random.integers(0, 4, 200).astype(float) if is_weighted else None
    task, _ = fit(pa.array([["a", "b"], ["c", "d"]]))
    measured = {name: metric(Truth(truth, weights), predicted) for name, metric in task.metrics.items()}

    of_present = by_scikit_learn(truth[:, :3], predicted[:, :3], weights)
    for name in ("macro_auc", "macro_average_precision", "macro_f1"):
        assert measured[name] == pytest.approx(of_present[name])
    options = {"average": "micro", "sample_weight": weights}
    assert measured["micro_auc"] == pytest.approx(metrics.roc_auc_score(truth, predicted, **options))
    assert measured["micro_f1"] == pytest.approx(metrics.f1_score(truth, predicted >= 0.5, **options))
    assert task.metrics["macro_auc"](np.zeros_like(truth), predicted) is None


@pytest.mark.parametrize(
    ("values", "keys", "classes"),
    [
        (pa.array([["b", "a", "b"], [], None, [None, "", "c"]]), {}, ("a", "b", "c")),
        (pa.array([[9, -1], [], None, [10]], pa.large_list(pa.int16())), {}, ("-1", "9", "10")),
        (pa.array([" b |a", "", None, "|c|c"]), {"separator": "|"}, ("a", "b", "c")),
        (pa.array(["2, 9", " ", None, "10"]).dictionary_encode(), {"separator": ","}, ("2", "9", "10")),
    ],
)
def test_an_empty_list_has_no_class_and_a_null_no_label(values, keys, classes):
    task, warnings = fit(values, **keys)
    assert (task.name, task.label.classes, warnings) == ("multilabel", classes, [])
    expected = [[1, 1, 0], [0, 0, 0], [np.nan] * 3, [0, 0, 1]]
    np.testing.assert_array_equal(task.encode(values), expected)
    np.testing.assert_array_equal(task.encode(values[1:]), expected[1:])
    assert task.encode(values[:0]).shape == (0, 3)
    np.testing.assert_allclose(task.baseline(1), 1 / 3)


@pytest.mark.parametrize("other", ["Café", "cafe\u0301"])
def test_classes_that_differ_only_in_spelling_are_told_of(other):
    task, (warning,) = fit(pa.array([["café", "late"], [other]]))
    assert len(task.label.classes) == 3
    assert "has classes that differ only in spelling" in warning
    assert "late" not in warning


def test_a_class_that_the_train_split_lacks_is_told_of_and_one_that_no_split_had_is_unknown():
    task, (warning,) = fit(pa.array([["a"], ["b"]]), test=pa.array([["new"]]))
    assert warning.endswith("that no train row has: 'new'")
    assert task.is_unknown(task.encode(pa.array([["a", "newer"], ["new"], None]))).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("values", "keys", "problem"),
    [
        ([[0.5]], {}, "cannot be a label; a list must be of texts or of integers"),
        ([["a"], ["b"]], {"task": "multiclass"}, "multiclass takes one value in each row; use multilabel"),
        ([["a"], ["b"]], {"separator": "|"}, "label.separator: is for text"),
        (["a|b"], {"task": "multilabel"}, "label.separator: is needed"),
        ([1200], {"separator": ","}, "set `source.types.y` to `string`"),
        ([["a"], []], {}, "has only the class 'a', and multilabel needs two"),
        ([list(range(1001))], {}, "has over 1,000 classes"),
        ([[0, 1, 1], [1, 0, 0]], {}, "holds a 0 or 1 for each class"),
    ],
)
def test_a_column_that_is_no_set_of_classes_is_refused(values, keys, problem):
    with pytest.raises(InputError, match=problem):
        fit(pa.array(values), **keys)


def test_the_remedy_for_lists_of_indicators_works(tmp_path):
    table = tickets.tickets(200)
    indicators = MultiLabelBinarizer(classes=TOPICS).fit_transform(table["topics"].to_pylist())
    settings = tickets.pipeline(tmp_path, "multilabel", with_topics(table, indicators.tolist()))
    with pytest.raises(InputError) as refusal:
        shardline.run(settings, until="transform")
    remedy = str(refusal.value).split("`")[-2]
    run = shardline.run(settings, until="transform", set={"source.derive": {"topics": remedy}})
    assert Shards(run.steps["transform"].uri).schema.label.classes == ("0", "1", "2")


@pytest.mark.parametrize("format", ["tfrecord", "parquet", "npz", "hdf5", "netcdf"])
def test_every_shard_format_carries_each_labelled_rows_classes(tmp_path, format):
    topics = [None if row % 10 == 0 else [TOPICS[row % 3]] * (row % 2) for row in range(200)]
    table = with_topics(tickets.tickets(200), topics).set_column(0, "length", [np.arange(200.0)])
    settings = tickets.pipeline(tmp_path, "multilabel", table, shards={"format": format})
    step = shardline.run(settings, until="transform", set={"features.columns.length": []}).steps["transform"]
    assert step.manifest.dropped["unlabelled"] == 20
    (batch,) = Shards(step.uri).batches("train", 1000)
    expected = MultiLabelBinarizer(classes=TOPICS).fit_transform([topics[int(row)] for row in batch["length"]])
    np.testing.assert_array_equal(batch["topics"], expected)


def test_classes_that_a_split_lacks_get_few_trees_and_are_exported(tmp_path):
    table = tickets.tickets(600)
    parts = ["train", "train", "validation", "test"] * 150
    topics = table["topics"].to_pylist()
    for row in range(0, 40, 4):
        topics[row].append("x: only in train")
    topics[3].append("y: only in test")
    table = with_topics(table, topics).append_column("part", [parts])
    settings = tickets.pipeline(tmp_path, "multilabel", table, split={"column": "part"}, train={"model": "gbdt"})
    run = shardline.run(settings, until="export")
    assert load_trained(run.model).model[3].num_trees() <= 50
    assert models.predictions(run.model, table)[:, 4] == pytest.approx(0, abs=1e-12)


def test_the_target_op_gives_each_classes_share_in_the_category(tmp_path):
    settings = tickets.pipeline(tmp_path, "multilabel")
    run = shardline.run(settings, until="export", set={"features.columns.queue": [{"target": {"smoothing": 1e-9}}]})
    train = tickets.rows_of(run, "train")
    wild = train.filter(pc.equal(train["queue"], "wild"))
    shares = MultiLabelBinarizer(classes=TOPICS).fit_transform(wild["topics"].to_pylist()).mean(axis=0)
    np.testing.assert_allclose(load_trained(run.model).inputs(wild[:1])[0, -3:], shares, rtol=1e-5)


def test_predict_lists_the_classes_of_at_least_even_odds(published, tmp_path):
    _, run = published
    pq.write_table(tickets.tickets(100, seed=5).drop_columns("topics"), tmp_path / "new.parquet")
    shardline.predict(run.published, tmp_path / "new.parquet", tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet").to_pydict()
    likely = [[topic for topic, p in zip(TOPICS, row, strict=True) if p >= 0.5] for row in written["probabilities"]]
    assert written["label"] == likely
    assert {0, 1, 2} <= set(map(len, likely))


@pytest.mark.slow
def test_a_csv_goes_from_init_to_predictions_that_are_spelled_as_it_is(tmp_path):
    table = tickets.tickets(600).drop_columns(["hours", "importance"])
    source = tmp_path / "tickets.csv"
    pa.csv.write_csv(with_topics(table, [";".join(row) or None for row in table["topics"].to_pylist()]), source)
    given = {"label.separator": ";", "train.model": "gbdt", "export": "onnx"}
    file = shardline.init(source, "topics", tmp_path / "pipeline.yaml", set=given)
    assert 'label: {column: topics, task: multilabel, separator: ";"}' in Path(file).read_text()
    (warning,) = shardline.run(file, until="transform").steps["transform"].manifest.warnings
    assert "in which 'topics' is missing. If that means no class" in warning

    run = shardline.run(file, set={"source.derive": {"topics": warning.split("`")[-2]}})
    assert not run.steps["transform"].manifest.dropped.get("unlabelled")
    assert not run.warnings
    pa.csv.write_csv(table.drop_columns("topics"), tmp_path / "new.csv")
    shardline.predict(run.model, tmp_path / "new.csv", tmp_path / "out.csv")
    written = pa.csv.read_csv(tmp_path / "out.csv")
    assert written.column_names == ["label", "probabilities", *(f"probability_{topic}" for topic in TOPICS)]
    assert {"", "billing", "billing;résumé"} <= set(written["label"].to_pylist())


def test_a_class_that_is_new_tonight_is_compared_with_a_constant_for_the_published_model(tmp_path):
    first = shardline.run(nightly(tmp_path))
    second = shardline.run(nightly(tmp_path, tickets.tickets(seed=1, topics=(*TOPICS, "access"))))
    assert Path(second.published).name == "2"
    assert "the classes, and so the columns of `probabilities`, differ" in str(second.steps["publish"].manifest.notices)

    binarizer = MultiLabelBinarizer(classes=("access", *TOPICS))
    train = tickets.rows_of(second, "train")
    share = binarizer.fit_transform(train["topics"].to_pylist())[:, 0].mean()
    test = tickets.rows_of(second, "test")
    aligned = np.insert(models.predictions(first.model, test), 0, share, axis=1)
    expected = by_scikit_learn(binarizer.transform(test["topics"].to_pylist()), aligned, test["importance"].to_numpy())
    measured = json.loads(Path(second.published, "metrics.json").read_text())["published"]["metrics"]
    assert measured == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        (lambda rows: [[] if place % 2 else row for place, row in enumerate(rows)], "classes in a row on average"),
        (lambda rows: [[] for _ in rows[1:]] + [["billing"]], "classes in a row on average"),
        (lambda rows: [[topic.upper() for topic in row] for row in rows], "'topics' has drifted"),
        (
            lambda rows: [[SWAPPED.get(topic, topic) for topic in row] for row in rows],
            "correlation .* with 'topics' = ",
        ),
    ],
)
def test_validate_stops_a_label_that_has_changed(published, changed, problem):
    folder, _ = published
    table = tickets.tickets(seed=1)
    with pytest.raises(GateError, match=problem):
        shardline.run(nightly(folder, with_topics(table, changed(table["topics"].to_pylist()))), until="validate")


def test_init_leaves_out_a_column_that_gives_all_classes_away_and_warns_of_one_that_gives_one(tmp_path):
    table = tickets.tickets().drop_columns(["hours", "importance"])
    topics = table["topics"].to_pylist()
    table = table.append_column("summary", [[f"about {row}" for row in topics]])
    table = table.append_column("refunded", [["billing" in row for row in topics]])
    pq.write_table(table, tmp_path / "tickets.parquet")
    file = shardline.init(tmp_path / "tickets.parquet", "topics", tmp_path / "pipeline.yaml")
    assert shardline.load(file).features.exclude == ("summary",)
    (warning,) = shardline.run(file, until="transform").steps["transform"].manifest.warnings
    assert warning.startswith("'refunded' all but decides which rows have 'billing'")


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"train.class_weight": "balanced"}, "train.class_weight: a multilabel label has no classes of which"),
        ({"export": ["onnx", "lightgbm"]}, "export: a lightgbm file cannot give several"),
        ({"train": {"model": "sklearn.linear_model.Ridge"}}, "train.model: sklearn.linear_model.Ridge cannot give"),
    ],
)
def test_what_a_guessed_task_cannot_have_is_refused_though_the_shards_are_cached(published, changes, problem):
    folder, _ = published
    with pytest.raises(InputError, match=problem):
        shardline.run(nightly(folder), set=changes)
