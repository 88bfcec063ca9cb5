"""Whole nights of a job with joins: which are stopped, what the message says, and what is recorded."""

import shutil

import pytest
import yaml
from support.cli import shardline as cli
from support.shop import JOINS, WINDOW_DAYS, Shop, day, tables

import shardline
from shardline.store.repository import Version

TONIGHT = 2
LAST_DAY = day(TONIGHT + WINDOW_DAYS - 1)


@pytest.fixture
def shop(two_shop_nights, tmp_path):
    """A job with an empty root, whose repository holds the first two nights' models."""
    shutil.copytree(two_shop_nights[0].folder / "models", tmp_path / "models")
    return Shop(tmp_path)


def refusal(shop, **settings):
    """The reasons for which tonight is stopped, and the advice."""
    with pytest.raises(shardline.GateError) as caught:
        shop.run(TONIGHT, until="validate", **settings)
    lines = str(caught.value).splitlines()
    return [line.removeprefix("  - ") for line in lines if line.startswith("  - ")], lines[-1]


def statuses(run):
    return {check.subject: check.status for check in run.steps["validate"].manifest.checks}


def without_last_day(name, time):
    table = tables()[name]
    return {name: table[table[time] < LAST_DAY]}


def test_an_ordinary_night_passes_every_join(two_shop_nights):
    _, nights = two_shop_nights
    assert statuses(nights[1]) == {"rows": "passed", "customer": "passed", "weather": "passed", "recent": "passed"}


def test_the_last_two_days_are_counted_apart(two_shop_nights):
    _, nights = two_shop_nights
    orders = tables()["orders"]
    buyers = orders["buyer"][orders["placed"].between(day(WINDOW_DAYS - 2), day(WINDOW_DAYS), inclusive="left")]
    assert nights[0].steps["join"].manifest.details["joins"]["customer"]["last_days"] == {
        "rows": len(buyers),
        "matched": buyers.isin(tables()["customers"]["buyer"]).sum(),
        "without_key": buyers.isna().sum(),
        "ages": None,
    }


@pytest.mark.slow
def test_no_night_of_six_ordinary_ones_is_stopped(shop):
    shop.write()
    for night in range(TONIGHT, 6):
        assert shop.run(night).published.endswith(f"/{night + 1}")


@pytest.mark.parametrize("split", [None, {"train": 0.8}], ids=["by time", "by hash"])
def test_a_feed_that_died_yesterday_stops_the_night(shop, split):
    shop.write(split and {"split": split}, **without_last_day("weather", "observed"))
    [reason], advice = refusal(shop)
    assert reason.startswith("the join 'weather' matched 5")
    assert "of the last two days' rows, down from 100%" in reason
    assert "its table has no recent row" in reason
    assert advice.endswith("--set gates.accept=weather")


def test_a_window_over_a_dead_feed_still_matches_and_is_stopped_for_its_ages(shop):
    shop.write(**without_last_day("deliveries", "done"))
    [reason], _ = refusal(shop)
    assert reason.startswith("the join 'recent' matched old rows")
    assert statuses(shop.run(TONIGHT, "validate", gates__joins__recent__max_age_growth=100))["recent"] == "passed"


@pytest.mark.slow
def test_a_half_empty_lookup_table_gives_one_message_and_can_be_accepted(shop):
    shop.write(customers=tables()["customers"][::2])
    [reason], _ = refusal(shop)
    assert "of all rows" in reason
    assert "it has 195 rows, and had 390" in reason
    assert statuses(shop.run(TONIGHT, gates__accept="customer"))["customer"] == "accepted"
    assert statuses(shop.run(TONIGHT + 1, "validate"))["customer"] == "passed"


def test_a_key_that_is_spelled_otherwise_since_yesterday(shop):
    orders = tables()["orders"]
    orders["buyer"] = orders["buyer"].where(orders["placed"] < LAST_DAY, orders["buyer"].str.lower())
    [reason], _ = refusal(shop.write(orders=orders))
    assert reason.startswith("the join 'customer' matched")
    assert "they have a key, but its table has no row for it" in reason


def test_rows_that_lost_their_key(shop):
    orders = tables()["orders"]
    orders.loc[::3, "buyer"] = None
    [reason], _ = refusal(shop.write(orders=orders))
    assert "of them lack the key, up from" in reason


def test_a_joined_column_is_judged_like_any_and_accepted_with_its_join(shop):
    customers = tables()["customers"]
    [reason], _ = refusal(shop.write(customers=customers.assign(km=customers["km"] * 1000)))
    assert reason.startswith("'customer_km' has drifted")
    assert statuses(shop.run(TONIGHT, "validate", gates__accept="customer"))["customer_km"] == "accepted"


def test_a_renamed_join_is_one_that_is_gone_and_one_that_is_new(shop):
    joins = dict(JOINS)
    joins["sky"] = joins.pop("weather")
    [reason], _ = refusal(shop.write({"joins": joins}))
    assert reason.endswith(
        "'weather' is gone from the pipeline file, and with it 'weather_observed' and 'weather_rain'"
    )
    checks = statuses(shop.run(TONIGHT, "validate", gates__accept="weather"))
    assert checks == {
        "rows": "passed",
        "customer": "passed",
        "recent": "passed",
        "weather": "accepted",
        "sky": "warning",
    }


def test_only_the_column_that_a_table_lost_is_called_missing(shop):
    reasons, _ = refusal(shop.write(orders=tables()["orders"].drop(columns="city")))
    assert reasons == ["'city' is missing"]

    features = {"exclude": ["buyer"], "columns": {"customer_km": ["zscore"]}}
    reasons, _ = refusal(shop.write({"features": features}, customers=tables()["customers"].drop(columns="km")))
    assert reasons == ["'customer_km' is missing"]


def test_limits_for_a_join_that_does_not_exist_are_refused(shop):
    with pytest.raises(shardline.InputError, match="unknown join 'wether'; did you mean 'weather'"):
        shop.write().run(TONIGHT, gates__joins__wether__max_match_fall=1)


def test_a_trained_row_is_recognised_although_its_joined_values_changed(shop):
    """Tonight's test split starts a day before the published one's, and no customer's distance is as it was."""
    customers = tables()["customers"]
    split = {"time": "placed", "validation": "{end} - 21d", "test": "{end} - 16d"}
    shop.write({"split": split}, customers=customers.assign(km=customers["km"] + 0.01))
    details = shop.run(TONIGHT, "evaluate").steps["evaluate"].manifest.details
    trained_on = tables()["orders"]["placed"].between(day(26), day(27), inclusive="left").sum()
    assert details["rows"] - details["published"]["rows"] == trained_on


def test_a_version_and_its_lineage_tell_ingest_from_join(two_shop_nights):
    shop, nights = two_shop_nights
    night = nights[1]
    recorded = Version.open(night.published).artifacts
    for model in (night.published, night.model):
        steps = shardline.lineage(model)["steps"]
        for name in ("ingest", "join"):
            assert steps[name]["uri"] == recorded[name].uri == night.steps[name].uri
    printed = cli("lineage", night.published).stdout
    assert f"{night.steps['ingest'].manifest.dropped['filtered']:,} filtered" in printed
    assert f"customer table  {shop.folder / 'customers.csv'}" in printed


def test_init_writes_the_joins_and_leaves_out_a_joined_leak(tmp_path, monkeypatch):
    orders = tables()["orders"][:1500].rename_axis("number").reset_index()
    refunds = orders[["number"]].assign(paid=orders["late"] * 5)
    Shop(tmp_path).write(orders=orders, refunds=refunds)
    monkeypatch.chdir(tmp_path)
    joins = {"weather": JOINS["weather"], "refund": {"source": "refunds.csv", "key": "number"}}
    file = shardline.init("orders.csv", "late", "jobs/shop.yaml", set={"joins": joins})

    written = yaml.safe_load(file.read_text())
    assert written["joins"]["weather"]["source"] == {"uri": "../weather.csv"}
    assert "weather_rain" in written["features"]["columns"]
    assert "weather_rain" not in written["source"]["types"]
    assert "refund_paid" in written["features"]["exclude"]
    assert "weather_rain" in shardline.run(file, until="transform").steps["transform"].manifest.details["features"]
