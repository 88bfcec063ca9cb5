"""Each op against something independent, and the inputs that break other tools."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics, preprocessing

from shardline import InputError
from shardline.features.schema import Label
from shardline.tensors.statistics import Bins, Sketch

SKEWED = np.random.default_rng(0).lognormal(3, 1, 1001)


@pytest.mark.parametrize(
    ("op", "scaler"),
    [
        ("zscore", preprocessing.StandardScaler),
        ("minmax", preprocessing.MinMaxScaler),
        ("robust", preprocessing.RobustScaler),
    ],
)
def test_scaling_is_scikit_learns_over_the_finite_values(apply, op, scaler):
    found = apply([op], [*SKEWED, None, np.nan, np.inf, -np.inf])
    np.testing.assert_allclose(found[:-4], scaler().fit_transform(SKEWED[:, None])[:, 0], rtol=1e-6, atol=1e-6)
    assert found[-4:].tolist() == [0] * 4


def test_zscore_keeps_its_digits_far_from_zero_and_near_overflow(apply):
    for values in ([1e11 + 1, 1e11 + 3], [1e200, 3e200]):
        # A partition's mean near 1e11 is rounded to 1.5e-5. A sum of squares would keep no digit at all.
        assert apply(["zscore"], values * 3).tolist() == pytest.approx([-1, 1] * 3, abs=2e-5)


@pytest.mark.parametrize("op", ["zscore", "minmax", "robust", "quantile", {"impute": "mean"}])
@pytest.mark.parametrize("train", [[0.1] * 7, [None] * 7])
def test_a_column_that_was_constant_or_empty_gives_moderate_numbers_later(apply, op, train):
    assert np.abs(apply([op], [0.1, 5.0, None], pa.array(train, pa.float64()))).max() <= 5


def test_robust_scaling_keeps_outer_values_distinct_when_the_middle_is_one_value(apply):
    assert len(set(apply(["robust"], [0.0] * 20 + [-3, 5, 900]))) == 4


def test_quantile_gives_ranks(apply):
    ranks = (SKEWED.argsort().argsort() + 0.5) / len(SKEWED)
    assert np.abs(apply(["quantile"], SKEWED) - ranks).max() < 0.01
    assert apply(["quantile"], [0.0, 0, 0, 1]).tolist() == [0.375] * 3 + [0.875]


@pytest.mark.parametrize(("fill", "expected"), [("mean", 4), ("median", 2), ("mode", 1), (-1, -1)])
def test_impute(apply, fill, expected):
    assert apply([{"impute": fill}], [1, 1, 2, 6, 10, None])[-1] == expected


def test_log1p_mirrors_negative_values(apply):
    np.testing.assert_allclose(apply(["log1p"], [0, 1e-20, 9, -9]), [0, 1e-20, np.log(10), -np.log(10)], rtol=1e-6)


def test_buckets_are_even_and_never_split_a_tie(apply):
    assert np.ptp(np.bincount(apply([{"bucketize": 10}], SKEWED))) <= 1
    assert apply([{"bucketize": 4}], [0] * 9 + [1, None]).tolist() == [0] * 9 + [1, 2]
    assert apply([{"bucketize": [0.1, 18]}], [0, 0.1, 17.9, 18, None]).tolist() == [0, 1, 1, 2, 3]


def test_missing_and_unknown_have_fixed_ids_of_their_own(apply):
    train = [None] * 9 + ["two\nlines"] * 3 + ["漢"] * 2 + ["b"] * 2 + ["rare"]
    found = apply([{"vocabulary": {"top_k": 2}}], [None, "", "new", "rare", "two\nlines", "b", "漢"], train)
    assert found.tolist() == [0, 0, 1, 1, 2, 3, 1]


def test_frequency_one_hot_and_lists(apply):
    assert apply(["frequency"], ["a", "b", "new"], ["a", "a", "a", "b", None]).tolist() == [0.75, 0.25, 0]
    assert apply(["one_hot"], ["a", None, "new"], ["a"]).tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
    lists = [["a", "b", "a", "b"], ["a"], None]
    assert apply(["vocabulary"], lists).tolist() == [[2, 3, 2], [2, 0, 0], [0, 0, 0]]
    assert apply(["one_hot"], lists).tolist() == [[0, 0, 1, 1], [0, 0, 1, 0], [0, 0, 0, 0]]


def test_features_of_several_columns(fit):
    table = pa.table({"a": ["x", "x", "y", "x"], "b": [1, 2, 0, 1], "c": [3.0, None, 1, 5]})
    added = {"cross": [{"cross": ["a", "b"]}], "ratio": [{"ratio": ["c", "b"]}], "gap": [{"difference": ["c", "b"]}]}
    found = fit({"add": added}, table).transform(pa.concat_tables([table, table.set_column(0, "a", [["y"] * 4])]))
    assert found["cross"].tolist() == [2, 3, 4, 2, 1, 1, 4, 1]
    assert (found["ratio"][:4].tolist(), found["gap"][:4].tolist()) == ([3, 0, 0, 5], [2, 0, 1, 4])


def test_calendar_parts_are_pythons(apply):
    seconds = np.random.default_rng(0).integers(-62_135_596_800, 253_402_300_799, 3000)
    seconds = np.concatenate([seconds, np.arange(946_684_800, 1_104_537_600, 86_400), [-1, 0]])
    times = [dt.datetime(1970, 1, 1) + dt.timedelta(seconds=int(second)) for second in seconds]
    expected = [[t.year, t.month, t.day, t.timetuple().tm_yday, t.weekday(), t.hour, t.minute] for t in times]
    parts = ["year", "month", "day", "day_of_year", "weekday", "hour", "minute"]
    assert apply([{"calendar": parts}], pa.array(times)).tolist() == expected


def test_cyclical(apply):
    np.testing.assert_allclose(apply([{"cyclical": 24}], [0, 6, 36]), [[0, 1], [1, 0], [0, -1]], atol=1e-7)


def test_target_encoding_hides_a_rows_own_label_from_it(fit):
    random = np.random.default_rng(0)
    table = pa.table({"x": random.integers(0, 2000, 4000).astype(str), "y": random.integers(0, 2, 4000)})
    plan = fit({"columns": {"x": ["target"]}}, table, cuts=[1000])
    trained_on = dict(plan.training.run(plan.feeds(table)))["x"]
    assert abs(metrics.roc_auc_score(table["y"], trained_on) - 0.5) < 0.03
    assert metrics.roc_auc_score(table["y"], plan.transform(table)["x"]) > 0.8


@pytest.mark.parametrize(("task", "classes"), [("continuous", ()), ("multiclass", ("0", "1", "2"))])
def test_target_encoding_serves_scikit_learns_values(fit, task, classes):
    random = np.random.default_rng(0)
    x, y = random.choice(list("abcde"), 300), random.integers(0, 3, 300)
    label = Label(column="y", task="multiclass" if classes else "regression", classes=classes)
    plan = fit({"columns": {"x": ["target"]}}, pa.table({"x": x, "y": y}), label=label)
    encoder = preprocessing.TargetEncoder(target_type=task, smooth=20).fit(x[:, None], y)
    found = plan.transform(pa.table({"x": list("abz")}))["x"]
    np.testing.assert_allclose(found.reshape(3, -1), encoder.transform([["a"], ["b"], ["z"]]), rtol=1e-6)


@pytest.mark.parametrize("shape", ["normal", "lognormal", "timestamps"])
def test_a_full_sketch_is_within_its_stated_error_and_the_same_however_it_is_merged(shape):
    values = np.random.default_rng(0).normal(size=300_000)
    values = {"normal": values, "lognormal": np.exp(3 * values), "timestamps": np.append(1.7e9 + 1e6 * values, 0)}[
        shape
    ]
    sketch = Sketch([])
    whole = sketch.merge(sketch.summarise(values))
    assert sketch.merge(pa.concat_tables(map(sketch.summarise, np.array_split(np.sort(values), 17)))) == whole
    assert len(whole) <= Sketch.BINS
    shares = np.linspace(0, 1, 101)
    ranks = np.searchsorted(np.sort(values), Bins.of(whole).quantiles(shares)) / len(values)
    assert np.abs(ranks - shares).max() < 0.001


@pytest.mark.parametrize(
    ("chain", "values", "expected"),
    [
        (["zscore"], ["a"], r"features.columns.x\[0\]: zscore takes numbers, not text"),
        (["vocabulary", "log1p"], [1], r"x\[1\]: log1p takes numbers, not ids"),
        (["log1p", "vocabulary"], [1], "`bucketize` first"),
        (["calendar"], [1.5], "needs a date"),
        ([{"impute": "mean"}], ["a"], "cannot take the mean of categories"),
        ([{"impute": "meen"}], [1], "not 'meen'"),
    ],
)
def test_an_op_that_does_not_suit_its_column_is_refused(apply, chain, values, expected):
    with pytest.raises(InputError, match=expected):
        apply(chain, values)
