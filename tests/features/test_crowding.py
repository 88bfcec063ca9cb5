"""`spread`, and when a run adds it or warns."""

import numpy as np
import pyarrow as pa
import pytest
from support.awkward import awkward_columns

from shardline.features import crowding, reuse

COLUMNS = awkward_columns(40_000)
NORMAL = np.random.default_rng(0).normal(size=2000)


def with_spread(fit, values):
    table = pa.table({"x": values})
    return crowding.with_spread_features(fit({"columns": {"x": ["zscore"]}}, table), table, ["x"])


@pytest.mark.parametrize("name", [name for name, (values, _) in COLUMNS.items() if isinstance(values, np.ndarray)])
def test_spread_keeps_the_order_and_crowds_nothing(apply, name):
    values = COLUMNS[name][0]
    values = np.unique(values[np.isfinite(values)])
    spread = apply(["spread"], values)
    assert (np.diff(spread) >= 0).all()
    assert len(np.unique(spread)) > 0.95 * len(values)
    # Any twentieth of the values has room that a network can see.
    step = max(1, len(values) // 20)
    assert (spread[step:] - spread[:-step]).min() > 0.005
    assert np.abs(spread).max() < 10


def test_spread_is_linear_beside_a_wild_value(apply):
    spread = apply(["spread"], np.append(NORMAL, 9999999999))
    assert np.corrcoef(spread[:-1], NORMAL)[0, 1] > 0.999999
    assert spread[:-1].std() > 0.95


def test_spread_holds_infinities_at_the_ends_and_keeps_missing_values_missing(apply):
    low, high, *others = apply(["spread"], [1, 3, -np.inf, np.inf, 1e300, None, 1e308], train=[1.0, 2, 3])
    assert others == [low, high, high, 0, 0]


@pytest.mark.parametrize(
    "values",
    [
        NORMAL,
        1e9 + NORMAL,
        1e-60 * NORMAL,
        np.exp(NORMAL),
        NORMAL > 2,
        np.maximum(NORMAL, 1),
        NORMAL.round(),
        NORMAL[:12],
    ],
)
def test_an_ordinary_column_gets_no_second_feature(fit, values):
    plan, notices = with_spread(fit, values)
    assert (list(plan.features), notices) == (["x"], [])


@pytest.mark.parametrize("values", [np.append(NORMAL, 70), np.append(NORMAL > 0, 1e10), np.exp(3 * NORMAL)])
def test_a_listed_zscore_that_crowds_gets_one(fit, values):
    plan, (notice,) = with_spread(fit, values)
    assert list(plan.features) == ["x", "x_spread"]
    assert notice.startswith("added 'x_spread'")


@pytest.mark.parametrize(
    ("chain", "values", "remedied"),
    [
        (["minmax"], np.append(NORMAL, -1e30), ["spread"]),
        ([{"impute": 0}, "zscore"], np.append(NORMAL, 1e10), [{"impute": 0}, "spread"]),
        (["robust"], NORMAL + 1e9 * (np.arange(2000) % 2), ["spread"]),
        (["log1p"], 1.7e12 + 9 * NORMAL, ["spread"]),
        ([], 1e9 + NORMAL, ["spread"]),
        (["bucketize"], 1e9 + NORMAL, ["spread", "bucketize"]),
    ],
)
def test_other_ops_that_merge_values_get_a_warning_whose_remedy_works(fit, chain, values, remedied):
    table = pa.table({"x": values})
    (warning,) = crowding.warnings(fit({"columns": {"x": chain}}, table), table)
    assert "values of 'x'" in warning
    assert "`spread`" in warning
    assert not list(crowding.warnings(fit({"columns": {"x": remedied}}, table), table))


def test_values_that_differ_by_rounding_error_get_no_warning(fit):
    steps = np.arange(2000)
    table = pa.table(
        {"x": steps % 7 * 0.1 + steps % 11 * 0.1, "at": pa.array(1_700_000_000 + steps * 3600, pa.timestamp("s"))}
    )
    assert not list(crowding.warnings(fit({"columns": {"x": ["robust"], "at": ["cyclical"]}}, table), table))


def test_a_calendar_of_one_hour_gets_a_warning_whose_remedy_works(fit):
    table = pa.table({"at": pa.array(1_700_000_000 + np.arange(900), pa.timestamp("s"))})
    features = {"columns": {"at": ["calendar"]}}
    (warning,) = crowding.warnings(fit(features, table), table)
    assert "`at_time: [{column: at}, zscore]`" in warning
    assert not list(crowding.warnings(fit(features | {"add": {"at_time": [{"column": "at"}, "zscore"]}}, table), table))


def test_a_warm_start_does_without_a_times_order_but_not_without_a_needed_spread(fit):
    table = pa.table({"x": NORMAL, "at": pa.array(np.arange(2000) * 3600, pa.timestamp("s"))})
    later = table.set_column(1, "at", pa.array(np.arange(4000, 6000) * 3600, pa.timestamp("s")))
    features = {"columns": {"x": ["zscore"], "at": ["calendar"]}}
    plain = fit(features, table)

    def with_extra(name, chain, rows):
        return fit(features | {"add": {name: chain}}, rows).changed(extras=[name])

    timed, timed_later = (with_extra("at_time", [{"column": "at"}, "zscore"], rows) for rows in (table, later))
    spread = with_extra("x_spread", [{"column": "x"}, "spread"], table)
    assert reuse.obstacle(plain, timed) is None
    assert reuse.obstacle(timed, timed_later) is None
    assert reuse.obstacle(spread, plain) is None
    assert reuse.obstacle(plain, spread) == "the feature 'x_spread' is new"
