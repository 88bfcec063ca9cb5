"""Batches of one day, joins, and the request log."""

import gzip
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.data import FAST, customers
from support.shop import Shop, day, tables

import shardline
from shardline.serving.log_writer import Entry, LogWriter
from shardline.serving.metrics import Metrics
from shardline.serving.settings import LogSettings
from shardline.validation.periods import Periods


def test_a_swing_is_the_deviation_of_the_days_and_chance_gives_none():
    random = np.random.default_rng(0)
    days = np.repeat(np.arange(200), 50)
    periods = Periods(pa.array(days * 86_400, pa.timestamp("s")))
    assert periods.counts()[1] == 200
    assert not periods.swings(pa.array(random.normal(size=len(days))))

    missing_shares = random.uniform(0.1, 0.7, 200)
    values = pa.array(random.normal(size=len(days)), mask=random.random(len(days)) < missing_shares[days])
    assert periods.swings(values)[1].missing == pytest.approx(missing_shares.std(), rel=0.1)
    # Where a day has one value, days differ as much as rows do.
    assert periods.swings(pa.array(random.normal(size=200)[days]))[1].values == pytest.approx(0.5, abs=0.01)


def rentals(days):
    """Each day has its own temperature, and the ids go on counting."""
    frames = []
    for number in days:
        random = np.random.default_rng(number)
        temperature = random.uniform(50, 90) + random.normal(0, 2, 150)
        price = random.lognormal(3, 0.5, 150)
        rows = {"id": number * 150 + np.arange(150), "at": day(number) + pd.to_timedelta(np.arange(150) * 9, "min")}
        is_long = temperature / 5 - price / 5 + random.logistic(size=150) > 9
        frames.append(pd.DataFrame(rows | {"temperature": temperature, "price": price, "long": is_long}))
    return pd.concat(frames, ignore_index=True)


def test_a_day_may_differ_from_all_days_as_the_training_days_did(tmp_path):
    rentals(range(70)).to_csv(tmp_path / "rentals.csv", index=False)
    pipeline = {
        "name": "rentals",
        "source": {"uri": str(tmp_path / "rentals.csv"), "derive": {"slot": 'dayname("at")'}},
        "label": "long",
        "split": {"time": "at", "validation": str(day(42).date()), "test": str(day(49).date())},
        "publish": str(tmp_path / "models"),
    }
    run = shardline.run(pipeline | FAST, root=tmp_path / "root")
    for number in range(70, 74):
        findings = shardline.monitor(run, rentals([number]), report=None)
        assert findings.reasons == []
    drifts = {column.name: column for column in findings.columns}
    assert drifts["temperature"].drift > 0.4
    assert (drifts["slot"].moves_on, drifts["price"].limit < 0.25) == (True, True)

    week = rentals(range(70, 77))
    shuffled = week.assign(long=np.random.default_rng(0).permutation(week["long"]))
    [reason] = shardline.monitor(run, shuffled, report=None).reasons
    assert reason.startswith("auc is 0.")

    in_celsius_and_cents = rentals([70]).eval("temperature = (temperature - 32) / 1.8").eval("price = price * 100")
    assert sorted(shardline.monitor(run, in_celsius_and_cents, report=None).drifted_columns) == ["price", "temperature"]


def test_a_join_that_stops_matching_is_drift(tmp_path):
    shop = Shop(tmp_path).write()
    run = shop.run(0)
    night = {"start": str(day(45).date()), "end": str(day(46).date())}
    orders = tables()["orders"]
    orders = orders[orders["placed"].between(day(45), day(46))]
    assert shardline.monitor(run, orders, report=None).reasons == []
    assert shardline.monitor(run, tmp_path / "orders.csv", params=night, report=None).rows == len(orders)

    weather = tables()["weather"]
    stale = {"joins.weather.source": weather[weather["observed"] < day(44)]}
    findings = shardline.monitor(run, orders, set=stale, report=None)
    assert findings.drifted_columns == ["weather"]
    assert findings.reasons[0].startswith("the join 'weather' matched 0% of all rows")

    without_key = shardline.monitor(run, orders.drop(columns="buyer"), report=None)
    assert without_key.drifted_columns == ["buyer", "customer"]


def requests(rows, seed):
    table = customers(rows, seed).drop_columns("churned")
    return json.loads(json.dumps(table.to_pylist(), default=str))


def test_labels_are_matched_by_a_key_that_only_the_later_requests_have(churn, tmp_path):
    _, run = churn
    earlier = requests(5000, 2)
    later = [row | {"ticket": number} for number, row in enumerate(requests(300, 1))]
    (tmp_path / "_request_log.json").write_text('{"format_version": 1}')
    for date, rows in (("2026-01-01", earlier), ("2026-01-02", later)):
        (tmp_path / f"served_on={date}").mkdir()
        (tmp_path / f"served_on={date}/rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    labels = pa.table({"ticket": range(300), "churned": customers(300, 1)["churned"]})
    findings = shardline.monitor(run, tmp_path, labels=labels, key="ticket", report=None)
    assert (findings.rows, findings.performance.rows) == (5300, 300)


def test_a_request_log_is_read_for_the_time_that_is_asked_for(churn, tmp_path):
    _, run = churn
    log = tmp_path / "log"
    writer = LogWriter(LogSettings(str(log), seconds_between_files=60, buffer_bytes=2**20), Metrics(shared=False))
    assert shardline.monitor(run, log, report=None).verdict == "too few rows to judge"
    writer.add(Entry.of("request", "1", requests(300, 1), [{"label": "no", "probabilities": [0.9, 0.1]}] * 300))
    writer.close()

    then = datetime.now(UTC) - timedelta(days=10)
    lines = [json.dumps(row | {"age": 999, "served_at": then.isoformat()}) for row in requests(200, 2)]
    (log / f"served_on={then.date()}").mkdir()
    (log / f"served_on={then.date()}/old.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))

    labels = customers(300, 1).select(["customer_id", "churned"])
    recent = shardline.monitor(run, log, since="7d", labels=labels, key="customer_id", report=None)
    assert (recent.rows, recent.verdict, recent.performance.rows) == (300, "no drift", 300)
    earlier = shardline.monitor(
        run, log, until="{end} - 1d", params={"end": str(datetime.now(UTC).date())}, report=None
    )
    assert (earlier.rows, earlier.drifted_columns) == (200, ["age"])
    assert shardline.monitor(run, log, until="2001-01-01", report=None).rows == 0
    with pytest.raises(shardline.InputError, match="not after `since`"):
        shardline.monitor(run, log, since="1d", until="2d")
