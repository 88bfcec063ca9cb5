"""Which changes in the data stop a night, and which are in its nature."""

import json
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shardline
from shardline.spec.gates import GateSettings
from shardline.validation.anomalies import Comparison
from shardline.validation.figures import apart, shares_apart, times_apart
from shardline.validation.profile import Profile

ROWS = 4000
PUBLISHED, TONIGHT = 3, 12
# What the first release did not store.
ADDED_TO_PROFILE = {
    "clock": True,
    "periods": True,
    "limits": True,
    "label": True,
    "duplicate_share": True,
    "repeats": True,
    "joins": True,
    "columns": {"__all__": {"sample"}},
}


def orders(night, rows=ROWS):
    random = np.random.default_rng([night, rows])
    table = pd.DataFrame(
        {
            "line": np.arange(rows) + night * rows,
            "risk": random.normal(size=rows).round(3),
            "noise": random.normal(size=rows).round(3),
            "price": random.lognormal(3, 1, rows).round(2),
            "tier": random.choice(["basic", "plus", "gold"], rows, p=[0.58, 0.3, 0.12]),
        }
    )
    signal = 2 * table.risk + 1.5 * np.log(table.price) - 4.5
    return table.assign(paid=np.where(signal + random.logistic(size=rows) > 0, "yes", "no"))


def moving_columns(night):
    random = np.random.default_rng(night)
    serials = np.arange(ROWS) + night * ROWS
    day = pd.Timestamp("2025-12-24") + pd.Timedelta(days=night)
    seconds = int(day.timestamp()) + random.integers(86_400, size=ROWS)
    return {
        "in steps": random.permutation(serials * 20),
        "repeated": random.permutation(serials // 3),
        "basketId": random.permutation(serials // 20),
        "in order": serials // 20,
        "as text": [f"ORD-{serial:06d}" for serial in random.permutation(serials // 4)],
        "token": [str(uuid.uuid5(uuid.NAMESPACE_OID, str(serial))) for serial in random.permutation(serials // 10)],
        "load_batch": 7 * night + random.integers(7, size=ROWS),
        "run": f"run-{night + 90}",
        "running total": np.cumsum(random.random(ROWS)) + night * ROWS / 2,
        "yyyymmdd": int(day.strftime("%Y%m%d")),
        "yyyymm": int(day.strftime("%Y%m")),
        "epoch": np.where(random.random(ROWS) < 0.02, 0, seconds),
        "epoch in ms": seconds * 1000,
        "month": day.month,
        "day_of_week": day.day_of_week,
        "iso": day.strftime("%Y-%m-%dT00:00:00Z"),
        "billed": day.strftime("%B %Y"),
        "sprint": day.strftime("%G-W%V"),
        "file": day.strftime("dump_%Y%m%d.csv"),
        "weekday": ["Montag", "Mittwoch"][night % 2],
        "time": pd.to_datetime(seconds, unit="s"),
    }


def spoiled_columns(night):
    """Each column as it should be, as a fault leaves it, and what the gate must then say."""
    random = np.random.default_rng(night)
    zones = random.integers(300, size=ROWS)
    many = random.integers(15_000, size=ROWS)
    amounts = random.lognormal(3, 1, ROWS).round(2)
    rare = np.where(random.random(ROWS) < 0.12, amounts, 0)
    sizes = pd.Series(random.choice(["small", "medium", "large"], ROWS, p=[0.6, 0.3, 0.1]))
    some = random.random(ROWS) < 0.15
    plans = pd.Series(np.where(np.arange(ROWS) % 3, "basic", "plus"))
    seconds = 1_770_000_000 + night * 86_400 + random.integers(86_400, size=ROWS)
    return {
        "zip": (np.char.mod("z%d", zones), np.char.mod("z%d", zones + 300), "100% of its values are new"),
        "half new": (np.char.mod("z%d", zones), np.char.mod("z%d", zones + 150), "% of its values are new"),
        "sku": (np.char.mod("s%d", many), np.char.mod("t%d", many), "0% are known ones"),
        "interleaved": (2 * zones, 2 * zones + 1, "0% are known ones"),
        "zone": (zones, zones + 300, "has drifted by 1.00"),
        "renamed": (sizes, sizes.replace("large", "big"), "% of its values; 'big' is new"),
        "commonest renamed": (plans, plans.replace("basic", "free"), "% of its values; 'free' is new"),
        "respelled": (sizes, sizes.mask(some, sizes.str.upper()), "such as 'SMALL' for 'small'"),
        "word for null": (sizes, sizes.mask(some, "unknown"), "is 'unknown' in 1"),
        "number for null": (amounts, np.where(some, -1, amounts), "is -1 in 1"),
        "cents in some": (amounts, np.where(some, 100 * amounts, amounts), "far outside the usual"),
        "mostly zero": (rare, rare / 10, "where it is not 0"),
        "now zero": (rare, 0 * rare, "is always 0"),
        "emptied": (
            np.where(rare > 30, rare, np.nan),
            np.full(ROWS, np.nan),
            "has no value in 100% of rows, up from 96%",
        ),
        "epoch unit": (seconds, seconds * 1000, "its median went from 17703"),
        "time unit": (pd.to_datetime(seconds, unit="s"), pd.to_datetime(seconds, unit="ms"), "to 1970-01-21"),
    }


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    def profile_of(table):
        folder = tmp_path_factory.mktemp("night")
        table.to_parquet(folder / "orders.parquet", index=False)
        pipeline = {"name": "orders", "source": str(folder / "orders.parquet"), "label": "paid"}
        return Profile.open(shardline.run(pipeline, root=folder / "root", until="validate").steps["validate"].uri)

    return profile_of


@pytest.fixture(scope="module")
def published(profiled):
    return profiled(orders(PUBLISHED))


@pytest.fixture(scope="module")
def spoiled(profiled):
    """The published profile, a sound night's and a faulty night's."""

    def night(number, form):
        return profiled(orders(number).assign(**{name: forms[form] for name, forms in spoiled_columns(number).items()}))

    return night(PUBLISHED, 0), night(TONIGHT, 0), night(TONIGHT, 1)


def complaints(old, new, status="failed", unused=(), **gates):
    checks = Comparison(old, new, GateSettings(**gates), unused).checks()
    return {check.subject: check.text for check in checks if check.status == status}


def as_released(profile):
    return Profile.model_validate(profile.model_dump(exclude=ADDED_TO_PROFILE))


def test_ids_and_times_move_on_in_any_spelling_unless_they_have_a_limit(profiled):
    old, new = (profiled(orders(night).assign(**moving_columns(night))) for night in (PUBLISHED, TONIGHT))
    assert complaints(old, new) == complaints(old, new, "warning") == {}
    assert complaints(as_released(old), new) == {}
    limited = complaints(old, new, columns={"yyyymmdd": {"max_drift": 0.5}})
    assert "(`max_drift` is 0.5): its median went from 20251227 to 20260105" in limited["yyyymmdd"]


@pytest.mark.parametrize("column", spoiled_columns(0))
def test_a_gross_change_in_a_column_stops_the_night(spoiled, column):
    old, _, faulty = spoiled
    assert spoiled_columns(0)[column][2] in complaints(old, faulty)[column]


def test_the_same_columns_pass_on_a_sound_night(spoiled):
    old, sound, _ = spoiled
    assert complaints(old, sound) == complaints(as_released(old), sound) == {}


def test_new_categories_are_seen_beside_a_profile_of_the_first_release(spoiled):
    old, _, faulty = spoiled
    assert "0% are known ones" in complaints(as_released(old), faulty)["zip"]


def test_a_limit_that_the_user_raised_is_not_undercut(spoiled):
    old, _, faulty = spoiled
    assert "renamed" in complaints(old, faulty, max_drift=0.15)
    for gates in ({"max_drift": 0.3}, {"columns": {"renamed": {"max_drift": 0.3}}}, {"unused": ["renamed"]}):
        assert "renamed" in complaints(old, faulty, "warning", **gates)
    free = {"max_drift": 1, "max_missing_rise": 1}
    assert complaints(old, faulty, **free) == complaints(old, faulty, "warning", **free) == {}


def test_a_small_sample_of_many_categories_has_not_drifted(profiled):
    table = orders(PUBLISHED, 20_000).assign(
        shop=np.char.mod("s%d", np.random.default_rng(0).integers(3000, size=20_000))
    )
    whole = profiled(table)
    sample = profiled(table.sample(800, random_state=0))
    assert complaints(whole, sample, min_rows=0) == complaints(as_released(whole), sample, min_rows=0) == {}
    assert complaints(sample, whole) == {}


def half_shuffled(values):
    return np.concatenate([values[: ROWS // 2], np.random.default_rng(0).permutation(values[ROWS // 2 :])])


FAULTY_TABLES = {
    "the correlation of 'risk' with 'paid' = '": (lambda t: t.assign(risk=t.noise, noise=t.risk), {"risk", "noise"}),
    "to -0.": (lambda t: t.assign(paid=t.paid.map({"yes": "no", "no": "yes"})), {"paid"}),
    "as if labels were in the wrong rows": (lambda t: t.assign(paid=half_shuffled(t.paid)), {"paid"}),
    "has lost 'gold', which was 1": (lambda t: t[t.tier != "gold"], {"tier"}),
    "20% of the rows are copies of other rows, up from 0%": (lambda t: pd.concat([t, t[:1000]]), {"rows"}),
    "'line' told the rows apart and now repeats": (lambda t: pd.concat([t, t.assign(noise=-t.noise)]), {"rows"}),
    "in all but their identifiers": (lambda t: pd.concat([t, t.assign(line=t.line + ROWS)]), {"rows"}),
    "2,799 rows, 69.97% of": (lambda t: t[:2799], {"rows"}),
}


@pytest.mark.parametrize("complaint", FAULTY_TABLES)
def test_a_fault_that_leaves_each_value_plausible_stops_the_night(profiled, published, complaint):
    fault, subjects = FAULTY_TABLES[complaint]
    said = complaints(published, profiled(fault(orders(TONIGHT))))
    assert said.keys() == subjects
    assert complaint in " ".join(said.values())


def test_rows_that_are_alike_by_chance_may_grow_with_the_table(profiled):
    def coarse(night, rows):
        return profiled(orders(night, rows)[["risk", "tier", "paid"]].round(2))

    old = coarse(PUBLISHED, 500)
    new = coarse(TONIGHT, 5000)
    assert new.duplicate_share > 2 * old.duplicate_share > 0
    assert complaints(old, new) == {}


def test_figures_that_differ_are_written_differently():
    assert apart(20260304, 20260313) == ("20260304", "20260313")
    assert apart(0.1234561, 0.1234564) == ("0.1234561", "0.1234564")
    assert shares_apart(0.001, 0.004) == ("0.1%", "0.4%")
    assert times_apart(0, 3600) == ("1970-01-01 00:00:00", "1970-01-01 01:00:00")


def test_the_first_release_stored_no_more_than_as_released_keeps(published):
    stored = json.loads(
        (Path(__file__).parents[1] / "compatibility/samples/v1/models/churn/1/profile.json").read_text()
    )
    kept = published.model_dump(exclude=ADDED_TO_PROFILE)
    assert stored.keys() == kept.keys()
    assert stored["columns"]["age"].keys() == kept["columns"]["risk"].keys()
